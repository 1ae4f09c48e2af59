"""Named fields as integer cells, so that they add and subtract exactly, as words do.

A category is the cell `c NAME VALUE`. A number counts 1 in `n NAME`, and its value and its square
are written in base 65,536, digit by digit, into `1 NAME PLACE` and `2 NAME PLACE`. A float is a
binary fraction, so nothing is rounded, and a forgotten number leaves nothing behind. The parts of
a cell's name are joined by NUL.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from nbstream.core.records import Fields

CATEGORY, NUMBER = "c", "n"
DIGIT_BITS = 16
_PLACES = 68
"""The smallest float has so many digits after the point. Sums are kept that far to the left."""


def category_cell(name: str, value: str) -> str:
    return f"{CATEGORY}\0{name}\0{value}"


def cells(fields: Fields) -> Iterator[tuple[str, int]]:
    for name, value in fields.items():
        if isinstance(value, str):
            yield category_cell(name, value), 1
            continue
        yield f"{NUMBER}\0{name}", 1
        numerator, denominator = value.as_integer_ratio()
        exponent = 1 - denominator.bit_length()
        for power in (1, 2):
            for place, digit in _digits(numerator**power, exponent * power):
                yield f"{power}\0{name}\0{place}", digit


def _digits(mantissa: int, exponent: int) -> Iterator[tuple[int, int]]:
    """The digits of mantissa × 2**exponent that are not zero, with their places and its sign."""
    place, shift = divmod(exponent, DIGIT_BITS)
    rest = abs(mantissa) << shift
    while rest:
        rest, digit = divmod(rest, 1 << DIGIT_BITS)
        if digit:
            yield place, digit if mantissa > 0 else -digit
        place += 1


class Moments(NamedTuple):
    """How many numbers there are, with their exact sum and sum of squares as scaled integers."""

    size: int = 0
    total: int = 0
    squares: int = 0

    def plus(self, other: "Moments") -> "Moments":
        return Moments(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))

    @property
    def mean(self) -> float:
        return self.total / (self.size << DIGIT_BITS * _PLACES)

    @property
    def variance(self) -> float:
        spread = self.size * self.squares - self.total**2
        return spread / (self.size**2 << 2 * DIGIT_BITS * _PLACES)


class FieldCounts:
    """Sums over the classes' field tables, kept current cell by cell."""

    def __init__(self) -> None:
        self.numbers: dict[str, dict[str, Moments]] = {}
        """By field, then by class."""
        self.categories: dict[str, Counter[str]] = {}
        """By field, how often each of its categories occurs."""
        self.with_category: dict[str, Counter[str]] = {}
        """By field, the messages of each class that have a category in it."""

    @property
    def kinds(self) -> dict[str, str]:
        """Each field's kind: number, category, or mixed where it has had both."""
        kinds = dict.fromkeys(self.numbers, "number")
        kinds |= {name: "mixed" if name in kinds else "category" for name in self.categories}
        return dict(sorted(kinds.items()))

    def change(self, label: str, cell: str, before: int, after: int) -> None:
        kind, name, *rest = cell.split("\0")
        amount = after - before
        if kind == CATEGORY:
            _add(self.categories, name, rest[0], amount)
            _add(self.with_category, name, label, amount)
            return
        power = 0 if kind == NUMBER else int(kind)
        parts = [0, 0, 0]
        parts[power] = amount << DIGIT_BITS * (int(rest[0]) + power * _PLACES) if rest else amount
        classes = self.numbers.setdefault(name, {})
        if any(moments := classes.pop(label, Moments()).plus(Moments(*parts))):
            classes[label] = moments
        elif not classes:
            del self.numbers[name]


def _add(tables: dict[str, Counter[str]], name: str, key: str, amount: int) -> None:
    table = tables.setdefault(name, Counter())
    table[key] += amount
    if not table[key]:
        del table[key]
    if not table:
        del tables[name]
