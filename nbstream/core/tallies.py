"""Counts of counts, so that a sum over the whole vocabulary need not walk it.

Few words share no count with another: a million messages give a few thousand distinct counts. A
tally holds integers, so no rounding builds up as words come and go.
"""

from collections.abc import Callable

import numpy as np

from nbstream.core.arrays import Ints

Measure = Callable[[Ints, Ints], tuple[Ints, Ints]]
"""From occurrences and presences by class and word, to a value and an amount for each of them.

A word with no counts has no amount.
"""


class Tally:
    def __init__(self, measure: Measure, slots: int) -> None:
        self._measure, self._slots = measure, slots
        self._amounts: dict[int, Ints] = {}

    def add(self, cells: Ints, sign: int) -> None:
        """Add some words, given as their occurrences and their repeats, or take them away."""
        occurrences, repeats = cells
        values, amounts = self._measure(occurrences, occurrences - repeats)
        slots, words = np.nonzero(amounts)
        distinct, places = np.unique(values[slots, words], return_inverse=True)
        sums = np.zeros((len(distinct), self._slots), np.int64)
        np.add.at(sums, (places, slots), sign * amounts[slots, words])
        for value, change in zip(distinct.tolist(), sums, strict=True):
            if (total := change + self._amounts.pop(value, 0)).any():
                self._amounts[value] = total

    def read(self) -> tuple[Ints, Ints]:
        """The values, in order so that every replica rounds alike, and a line of amounts a slot."""
        values = sorted(self._amounts)
        amounts = np.array([self._amounts[value] for value in values], np.int64)
        return np.array(values, np.int64), amounts.reshape(-1, self._slots).T
