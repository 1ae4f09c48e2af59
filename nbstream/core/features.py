"""From a record's content to the words and fields that are counted."""

import re
from collections import Counter
from itertools import islice
from typing import NamedTuple

from nbstream.core import limits
from nbstream.core.content import text_of
from nbstream.core.records import Fields, Record
from nbstream.core.settings import TOKENIZERS, Settings
from nbstream.errors import BadModel

_WORDS = re.compile(r"\w\w+")


class Features(NamedTuple):
    """What one message adds to its class."""

    words: dict[str, int]
    fields: Fields

    @property
    def size(self) -> int:
        """About how many cells it touches. A number takes a dozen."""
        return len(self.words) + 12 * len(self.fields)


class Featurizer:
    """Applies a model's feature settings."""

    def __init__(self, settings: Settings) -> None:
        if settings.tokenizer not in TOKENIZERS:
            raise BadModel("the model's tokenizer comes from a newer release; upgrade nbstream")
        self._lowercase = settings.lowercase

    def tokens(self, record: Record) -> list[str]:
        """The record's words, with their repeats."""
        text = text_of(record)
        return _WORDS.findall(text.lower() if self._lowercase else text)


def features(tokens: list[str], fields: Fields | None) -> Features:
    """What is learned of a message: its first distinct words, without absurdly long ones."""
    words: dict[str, int] = Counter(tokens)
    if len(words) > limits.DISTINCT_WORDS or (
        max(map(len, words), default=0) > limits.WORD_CHARACTERS
    ):
        kept = (item for item in words.items() if len(item[0]) <= limits.WORD_CHARACTERS)
        words = dict(islice(kept, limits.DISTINCT_WORDS))
    return Features(words, fields or {})
