"""The tables of integers that make a model, and what one ledger entry adds to them."""

from collections.abc import Iterable

from nbstream.core import fields
from nbstream.core.ledger import Entry

DOCUMENTS = "documents"
"""Messages per class."""
SOURCES = "sources"
"""Per source, the messages that it has a label on."""
DISAGREEMENTS = "disagreements"
"""Per source, those of its labels that differ from the model's answer before learning."""

# Each class has one of each of these, named KIND:LABEL.
WORDS = "words"
"""Occurrences of each word."""
REPEATS = "repeats"
"""Occurrences after the first in a message. Words minus repeats is the messages with the word."""
FIELDS = "fields"
"""Categories, and exact sums of numbers."""
SCORES = "scores"
"""The scores that this class's messages got before they were learned."""

Delta = dict[str, dict[str, int]]


def names(labels: Iterable[str]) -> list[str]:
    """Every table that a model with these classes can have."""
    kinds = (WORDS, REPEATS, FIELDS, SCORES)
    return [DOCUMENTS, SOURCES, DISAGREEMENTS] + [f"{k}:{c}" for c in labels for k in kinds]


def add_entry(delta: Delta, entry: Entry, sign: int) -> None:
    """Add an entry's counts to a default dictionary of tables, or with -1 take them away."""
    label, content = entry.label, entry.content
    if label is not None and content is not None:
        _add(delta[DOCUMENTS], label, sign)
        words, repeats = delta[f"{WORDS}:{label}"], delta[f"{REPEATS}:{label}"]
        for word, count in content.words.items():
            words[word] = words.get(word, 0) + sign * count
            if count > 1:
                _add(repeats, word, sign * (count - 1))
        if content.fields:
            for cell, count in fields.cells(content.fields):
                _add(delta[f"{FIELDS}:{label}"], cell, sign * count)
        if entry.answer and entry.answer.observation:
            _add(delta[f"{SCORES}:{label}"], entry.answer.observation, sign)

    seen: set[str] = set()
    for claim in entry.claims:
        if claim.source is not None and not claim.withdrawn and claim.source not in seen:
            seen.add(claim.source)
            _add(delta[SOURCES], claim.source, sign)
            if entry.answer and entry.answer.label != claim.label:
                _add(delta[DISAGREEMENTS], claim.source, sign)


def _add(table: dict[str, int], key: str, amount: int) -> None:
    table[key] = table.get(key, 0) + amount


def without_zeros(delta: Delta) -> Delta:
    cleaned = {
        name: table if all(table.values()) else {key: n for key, n in table.items() if n}
        for name, table in delta.items()
    }
    return {name: table for name, table in cleaned.items() if table}
