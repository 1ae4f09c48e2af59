"""What `nbstream info` says about a model."""

from dataclasses import asdict
from typing import Any

from nbstream.core import tables
from nbstream.core.settings import FORMAT
from nbstream.model.model import Model


def summary(model: Model) -> dict[str, Any]:
    store, counts = model.store, model.store.counts
    disagreements = counts.table(tables.DISAGREEMENTS)
    sources = sorted(counts.table(tables.SOURCES).items(), key=lambda item: (-item[1], item[0]))
    return {
        "model": store.name,
        "model_version": store.version,
        "format": FORMAT,
        "settings": asdict(model.settings),
        "window": asdict(store.window),
        "documents": dict(zip(counts.labels, counts.documents.tolist(), strict=True)),
        "words": dict(zip(counts.labels, counts.total_occurrences.tolist(), strict=True)),
        "vocabulary": len(counts.rows),
        "sources": {
            source: {"labels": labels, "disagreements": disagreements.get(source, 0)}
            for source, labels in sources
        },
    }
