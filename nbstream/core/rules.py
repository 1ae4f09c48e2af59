"""The scoring rules. Each turns the same counts into one weight per word and class."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from nbstream.core.counts import Counts, Floats, Ints


@dataclass(frozen=True)
class Rule(ABC):
    """A class's score is its log prior, plus the weights of the message's known words."""

    alpha: float

    distinct: ClassVar[bool] = False
    """Whether a word counts once, however often the message has it."""

    @abstractmethod
    def weights(self, counts: Counts, rows: Ints) -> Floats:
        """One line per class, one column per word."""

    def _smoothed(self, cells: Ints | Floats, totals: Ints | Floats, counts: Counts) -> Floats:
        """ln P(w|c), with additive smoothing over the whole vocabulary."""
        denominators = totals + self.alpha * len(counts.rows)
        weights: Floats = np.log(cells + self.alpha) - np.log(denominators)[:, None]
        return weights


class Multinomial(Rule):
    def weights(self, counts: Counts, rows: Ints) -> Floats:
        return self._smoothed(counts.occurrences(rows), counts.total_occurrences, counts)


RULES: dict[str, type[Rule]] = {"multinomial": Multinomial}
