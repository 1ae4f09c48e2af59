"""Scores for a batch of messages, from local counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from nbstream.core.counts import UNKNOWN, Counts, Floats
from nbstream.core.records import Record
from nbstream.core.results import Prediction
from nbstream.core.rules import RULES, Rule
from nbstream.core.settings import Settings
from nbstream.errors import BadModel, BadSettings

_CELLS_AT_ONCE = 2**20


@dataclass(frozen=True, slots=True)
class Scoring:
    """How counts become answers. None of it is stored, so it can change without learning again."""

    rule: str | None = None
    """None is the rule of the model's preset."""
    alpha: float = 1.0

    def __post_init__(self) -> None:
        if self.rule is not None and self.rule not in RULES:
            raise BadSettings(f"unknown rule {self.rule!r}; choose from {', '.join(RULES)}")
        if not 1e-10 <= self.alpha <= 1e10:
            raise BadSettings("alpha must be between 1e-10 and 1e10")


class Scorer:
    def __init__(self, settings: Settings, scoring: Scoring) -> None:
        if (name := scoring.rule or settings.rule) not in RULES:
            raise BadModel("the model's rule comes from a newer release; upgrade nbstream")
        self.rule: Rule = RULES[name](scoring.alpha)

    def log_scores(
        self, counts: Counts, records: Sequence[Record], tokens: Sequence[list[str]]
    ) -> Floats:
        """One line per class, one column per message."""
        documents = counts.documents
        scores = np.zeros((len(documents), len(tokens)))
        if not scores.size:
            return scores
        sizes = np.fromiter(map(len, tokens), np.int64, len(tokens))
        rows = counts.look_up(chain.from_iterable(tokens), int(sizes.sum()))
        known = rows != UNKNOWN
        rows, owners = rows[known], np.repeat(np.arange(len(tokens)), sizes)[known]

        step = _CELLS_AT_ONCE // len(documents)
        for start in range(0, len(rows), step):
            part = owners[start : start + step]
            firsts = np.flatnonzero(np.diff(part, prepend=-1))
            weights = self.rule.weights(counts, rows[start : start + step])
            scores[:, part[firsts]] += np.add.reduceat(weights, firsts, axis=1)
        scores += (np.log(documents) - np.log(documents.sum()))[:, None]
        return scores

    def predict(
        self,
        counts: Counts,
        records: Sequence[Record],
        tokens: Sequence[list[str]],
        model: str,
        version: int,
    ) -> list[Prediction]:
        labels = counts.labels
        if not labels or not records:
            return [Prediction(r.id, None, {}, {}, model, version, r.meta) for r in records]
        scores = self.log_scores(counts, records, tokens)
        odds = np.exp(scores - scores.max(axis=0))
        columns = zip(
            records,
            scores.argmax(axis=0).tolist(),
            scores.T.tolist(),
            (odds / odds.sum(axis=0)).T.tolist(),
            strict=True,
        )
        return [
            Prediction(
                record.id,
                labels[best],
                dict(zip(labels, logs, strict=True)),
                dict(zip(labels, probabilities, strict=True)),
                model,
                version,
                record.meta,
            )
            for record, best, logs, probabilities in columns
        ]
