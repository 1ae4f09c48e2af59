"""The fast path gives the bytes that the plain one does."""

import pytest

from nbstream.core.records import Record
from nbstream.model.lessons import Lesson, stamp_now
from nbstream.model.model import Model
from nbstream.model.teaching import Teacher
from nbstream.stores import open_store
from nbstream_worker import wire
from nbstream_worker.clients.base import Fetched, Partition
from tests.library.messages import PROBES, messages


@pytest.mark.parametrize("taught", [1, 9, 400])
@pytest.mark.parametrize("labels", [["ham", "spam"], ["100%", '%b "q" \\', "Ünï,\n"]])
def test_predictions_from_columns_equal_those_from_objects(labels, taught):
    model = Model(open_store(None))
    teacher = Teacher(model)
    with teacher.writing():
        rows = messages(taught, labels=labels)
        list(teacher.teach([Lesson(Record(**row), stamp_now()) for row in rows]))
    asked = [Record(f'%d "é{n}', text) for n, text in enumerate(PROBES)]
    asked[1].meta, asked[2].meta = {"a": ["%s", None]}, 0
    places = list(range(1, 2 * len(asked), 2))
    keys = [None, None, b"", b"", b"k", b"k"] * len(asked)
    fetched = Fetched(Partition("a.b", 3), 0, range(2**40, 2**41), keys=keys)

    assert model.judge(asked) is not None
    outputs, verdicts = wire.predictions("out", model, asked, fetched, places)
    plain = model.predict(asked)
    assert list(outputs) == [
        wire.answer("out", each, fetched, place) for each, place in zip(plain, places, strict=True)
    ]
    assert sorted(verdicts.elements()) == sorted(each.verdict for each in plain)
