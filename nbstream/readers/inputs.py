"""The files named on a command line, as one stream of records that can be read more than once."""

import hashlib
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

from nbstream.core import limits, records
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
    """A context manager. `-` is standard input. Pipes are kept in temporary files meanwhile."""

    def __init__(self, names: Sequence[str], options: ReadOptions | None = None) -> None:
        self._options = options or ReadOptions()
        self._files: list[tuple[str, Path]] = []
        with ExitStack() as self._stack:
            for name in names:
                with _reading(name):
                    self._files.append((name, self._locate(name)))
            self._stack = self._stack.pop_all()

    def _locate(self, name: str) -> Path:
        if name == "-":
            return self._keep(sys.stdin.buffer)
        if Path(name).is_file():
            return Path(name)
        with open(name, "rb") as pipe:
            return self._keep(pipe)

    def _keep(self, pipe: BinaryIO) -> Path:
        path = Path(self._stack.enter_context(tempfile.TemporaryDirectory())) / "input"
        with path.open("wb") as copy:
            shutil.copyfileobj(pipe, copy)
        return path

    def read(self, progress: Callable[[float], None] = lambda _: None) -> Iterator[Record | BadRow]:
        """Every row, in order. `progress` is told the share that is done. Raises `BadFile`."""
        for number, (name, path) in enumerate(self._files):
            with _reading(name):
                for row, done in self._rows(name, path):
                    progress((number + done) / len(self._files))
                    yield row

    def _rows(self, name: str, path: Path) -> Iterator[tuple[Record | BadRow, float]]:
        # A digest of the rows, so that a BOM, other line ends or blank lines change no id.
        digest, size, done = hashlib.sha256(), 0, 0
        for _, line in _lines(path):
            digest.update(line + b"\n")
            size += len(line)
        prefix = digest.hexdigest()[:16]
        for count, (number, line) in enumerate(_lines(path), 1):
            row: Record | BadRow
            try:
                row = self._record(line, f"{prefix}-{count}")
            except BadRecord as error:
                row = BadRow(f"{name}, line {number}", str(error))
            done += len(line)
            yield row, done / max(size, done)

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


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadFile(f"cannot read {name}: {error.strerror}") from None


def _lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """The lines that are not blank, with their numbers. One too long for a record is cut."""
    # Bytes that are not UTF-8 pass through, so that they cost one row and not the file.
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        pieces = iter(lambda: file.readline(limits.RECORD_BYTES + 1), "")
        for number, line in enumerate(pieces, 1):
            rest = line
            while rest and not rest.endswith("\n"):
                rest = next(pieces, "")
            if not line.isspace():
                yield number, line.removesuffix("\n").encode(errors="surrogateescape")


def read_records(path: str, options: ReadOptions | None = None) -> Iterator[Record]:
    """One file's records. The first bad row raises `BadFile`."""
    with Inputs([path], options) as inputs:
        for row in inputs.read():
            if isinstance(row, BadRow):
                raise BadFile(str(row))
            yield row
