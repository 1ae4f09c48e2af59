"""The features of a piece of text. `docs/spam.md` gives their spelling."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise

_LONGEST_WORD = 40
_STEM = 5
_ASCII_TOKEN = re.compile(rf"\w{{1,{_LONGEST_WORD}}}|[^\w ]", re.ASCII)
_CONTROLS = dict.fromkeys(code for code in [*range(32), 127] if not chr(code).isspace())
_NINES = str.maketrans("012345678", "9" * 9)


def opening(text: str, size: int) -> str:
    """The first characters that a reader sees, without disguises and with single spaces.

    Neither blank space nor invisible characters use up the allowance.
    """
    end = 2 * size
    while len(seen := " ".join(_visible(text[:end]).split())) < size and end < len(text):
        end *= 4
    if seen.isascii():
        return seen[:size]
    from nbstream.core.spam.disguises import plain

    return " ".join(plain(seen[:size]).split())[:size]


def _visible(text: str) -> str:
    if text.isascii():
        return text.translate(_CONTROLS)
    from nbstream.core.spam.disguises import visible

    return visible(text)


def split(text: str) -> list[str]:
    """Words and marks. In a script that has no spaces, each character is a word.

    >>> split("win £5, now"), split("中奖ok")
    (['win', '£', '5', ',', 'now'], ['中', '奖', 'ok'])
    """
    return (_ASCII_TOKEN.findall if text.isascii() else _unicode_split())(text)


@cache
def _unicode_split() -> Callable[[str], list[str]]:
    import regex

    unspaced = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=Complex_Context}"
    word = rf"[\w--[{unspaced}]]{{1,{_LONGEST_WORD}}}"
    return regex.compile(rf"(?V1){word}|[^ ]\p{{M}}{{0,3}}").findall


def pairs(tokens: list[str]) -> Iterator[str]:
    return map(" ".join, pairwise(tokens))


def text_features(text: str) -> list[str]:
    """The features of what `opening` gave, with repeats."""
    if not (tokens := split(text.lower())):
        return []
    words = dict.fromkeys(tokens)
    shapes = " ".join(words).translate(_NINES).split()
    return [
        *words,
        *pairs(tokens),
        *["stem:" + word[:_STEM] for word in words if len(word) >= _STEM],
        *["shape:" + shape for shape in shapes if "9" in shape],
        "first:" + tokens[0],
        "last:" + tokens[-1],
        f"length:{int(2 ** ((len(text) ** 2).bit_length() / 2 - 0.5))}",
    ]
