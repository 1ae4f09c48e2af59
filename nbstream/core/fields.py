"""Named fields as integer cells, so that they add and subtract exactly, as words do.

A category is the cell `c NAME VALUE`. A number counts 1 in `n NAME`, and its value and its square
are written in base 65,536, digit by digit, into `1 NAME PLACE` and `2 NAME PLACE`. A float is a
binary fraction, so nothing is rounded, and a forgotten number leaves nothing behind. The parts of
a cell's name are joined by NUL.
"""

from collections.abc import Iterator

from nbstream.core.records import Fields

CATEGORY, NUMBER = "c", "n"
DIGIT_BITS = 16


def cells(fields: Fields) -> Iterator[tuple[str, int]]:
    for name, value in fields.items():
        if isinstance(value, str):
            yield f"{CATEGORY}\0{name}\0{value}", 1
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
