"""The files named on a command line, as one stream of records that can be read more than once."""

import hashlib
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from nbstream.core import records
from nbstream.core.records import Paths, Record
from nbstream.errors import BadFile, BadRecord


@dataclass(frozen=True, slots=True)
class ReadOptions:
    paths: Paths = field(default_factory=Paths)
    label: str | None = None
    """The label of every message, in place of its own."""
    source: str | None = None
    """The source of every label that names none."""
    need: str | None = None
    """What each record must have: "label" (or an action), "content", or None."""


class BadRow(NamedTuple):
    """A row that cannot be used. The rows after it still can."""

    place: str
    reason: str

    def __str__(self) -> str:
        return f"{self.place}: {self.reason}"


class Inputs:
    """A context manager. `-` is standard input, which is kept in a temporary file meanwhile."""

    def __init__(self, names: Sequence[str], options: ReadOptions | None = None) -> None:
        self._options = options or ReadOptions()
        self._stack = ExitStack()
        self._files = [(name, self._locate(name)) for name in names]

    def _locate(self, name: str) -> Path:
        if name != "-":
            return Path(name)
        path = Path(self._stack.enter_context(tempfile.TemporaryDirectory())) / "stdin"
        with path.open("wb") as copy:
            shutil.copyfileobj(sys.stdin.buffer, copy)
        return path

    def read(self, progress: Callable[[float], None] = lambda _: None) -> Iterator[Record | BadRow]:
        """Every row, in order. `progress` is told the share that is done. Raises `BadFile`."""
        for number, (name, path) in enumerate(self._files):
            try:
                for row, done in self._rows(name, path):
                    progress((number + done) / len(self._files))
                    yield row
            except OSError as error:
                raise BadFile(f"cannot read {name}: {error.strerror}") from None

    def _rows(self, name: str, path: Path) -> Iterator[tuple[Record | BadRow, float]]:
        size = path.stat().st_size
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()[:16]
            file.seek(0)
            for number, line in enumerate(file, 1):
                if line.strip():
                    try:
                        yield self._record(line, f"{digest}-{number}"), file.tell() / size
                    except BadRecord as error:
                        yield BadRow(f"{name}, line {number}", str(error)), file.tell() / size

    def _record(self, line: bytes, default_id: str) -> Record:
        options = self._options
        record = records.decode(line, options.paths)
        if record.action is None:
            record.id = record.id or default_id
            record.label = options.label or record.label
            if record.label is not None:
                record.source = record.source or options.source
        if options.need == "label" and not record.teaches:
            raise BadRecord("the message has no label; give it one, or pass --label")
        if options.need == "content" and not record.has_content:
            raise BadRecord("the record has nothing to score")
        return record

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()


def read_records(path: str, options: ReadOptions | None = None) -> Iterator[Record]:
    """One file's records. The first bad row raises `BadFile`."""
    with Inputs([path], options) as inputs:
        for row in inputs.read():
            if isinstance(row, BadRow):
                raise BadFile(str(row))
            yield row
