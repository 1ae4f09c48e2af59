"""A model in Redis, shared by any number of writers, each with a local replica of the counts."""

import secrets
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import orjson

from nbstream.core import tables
from nbstream.core.commit import Commit
from nbstream.core.counts import Counts
from nbstream.core.index import Span
from nbstream.core.settings import FORMAT, Settings, Window, check_format
from nbstream.errors import BadModel, ModelMissing
from nbstream.stores.base import LedgerChanged, MarksChanged, Store
from nbstream.stores.redis_link import Argument, Link, Script

_CREATE = Script("create")
_DESCRIBE = Script("describe", "no-writes")
_FOLLOW = Script("follow", "no-writes")
_FIND = Script("find", "no-writes")
_COMMIT_GROWING = Script("commit")
_COMMIT_SHRINKING = Script("commit", "allow-oom")

_ENTRIES_AT_ONCE = 16
_CELLS_AT_ONCE = 5000


class _Position(NamedTuple):
    """A place in a model's history. Versions repeat after a failover; tokens do not."""

    identity: bytes
    version: int
    token: bytes


class _Change(NamedTuple):
    """A change-log entry: the new values, so applying one twice does no harm."""

    cells: bytes
    values: bytes

    def apply(self, counts: Counts) -> None:
        cells, values = orjson.loads(self.cells), orjson.loads(self.values)
        for (name, keys), numbers in zip(cells, values, strict=True):
            counts.assign(name, keys, numbers)


class _LostTrack(Exception):
    """The change log no longer leads from the replica to the model."""


class RedisStore(Store):
    def __init__(self, url: str, name: str = "default") -> None:
        self._link = Link(url)
        super().__init__(name, self._link.address)
        self._position: _Position | None = None

    def _keys(self, *names: str) -> list[str]:
        """The braces put all of a model's keys into one slot of a cluster."""
        return [f"nbstream:{{{self.name}}}:{name}" for name in names]

    def refresh(self) -> None:
        self._link.drop_if_stale()
        while True:
            try:
                if self._position is None:
                    self._load()
                else:
                    self._catch_up(self._position)
                return
            except _LostTrack:
                self._position = None

    def _catch_up(self, position: _Position) -> None:
        changes: list[_Change] = []
        position, marks = self._follow(position, changes)
        for change in changes:
            change.apply(self.counts)
        self._position, self.version, self.marks = position, position.version, marks

    def _follow(
        self, position: _Position, changes: list[_Change]
    ) -> tuple[_Position, dict[str, str]]:
        """Collect the changes since a position. Returns the model's position and its marks."""
        keys = self._keys("model", "marks", "log")
        while True:
            state, marks, entries = self._link.run(
                _FOLLOW, keys, (position.version, _ENTRIES_AT_ONCE)
            )
            if state[0] != position.identity:
                raise _LostTrack
            for _, fields in entries:
                entry = _pairs(fields)
                if entry[b"after"] != position.token:
                    raise _LostTrack
                changes.append(_Change(entry[b"cells"], entry[b"values"]))
                position = _Position(position.identity, position.version + 1, entry[b"token"])
            if position.token == state[2]:
                return position, _pairs([mark.decode() for mark in marks])
            if not entries:
                raise _LostTrack

    def _load(self) -> None:
        """Scan the tables while others write, then replay what they wrote meanwhile."""
        fields, labels = self._link.run(_DESCRIBE, self._keys("model", tables.DOCUMENTS))
        header = _pairs(fields)
        where = f"the model {self.name!r} in Redis at {self.address}"
        if not header:
            if self.settings is not None:
                raise ModelMissing(f"{where} is gone")
            return
        stated = header.get(b"format", b"")
        check_format(int(stated) if stated.isdigit() else None, where)
        try:
            settings = Settings.decode(header[b"settings"].decode())
            position = _Position(header[b"identity"], int(header[b"version"]), header[b"token"])
        except (KeyError, ValueError):
            raise BadModel(f"{where} has a damaged header") from None

        counts = Counts()
        changes: list[_Change] = []
        for name in tables.names(label.decode() for label in labels):
            for page in self._pages(name, _CELLS_AT_ONCE):
                counts.assign(name, [key.decode() for key in page], map(int, page.values()))
                # Collected as we go, or a busy log could outrun a long load.
                position, _ = self._follow(position, changes)
        position, marks = self._follow(position, changes)
        for change in changes:
            change.apply(counts)
        self.settings, self.counts, self.marks = settings, counts, marks
        self._position, self.version = position, position.version

    def _pages(self, name: str, size: int) -> Iterator[dict[bytes, bytes]]:
        cursor = b"0"
        while True:
            cursor, flat = self._link.call("HSCAN", *self._keys(name), cursor, "COUNT", size)
            if flat:
                yield _pairs(flat)
            if cursor == b"0":
                return

    def create(self, settings: Settings, window: Window) -> None:
        keys = self._keys("model", "marks", "log", "ledger", tables.DOCUMENTS)
        arguments = (FORMAT, settings.encode(), secrets.token_hex(8), window.encode())
        if self._link.run(_CREATE, keys, arguments) == b"remains":
            raise BadModel(
                f"Redis at {self.address} holds parts of the model {self.name!r} without its "
                f"header; restore a backup, or delete the keys {self._keys('*')[0]}"
            )
        self.refresh()

    def read(self, keys: Sequence[str]) -> list[bytes | None]:
        return list(self._link.call("HMGET", *self._keys("ledger"), *keys)) if keys else []

    def scan(self) -> Iterator[tuple[str, bytes]]:
        for page in self._pages("ledger", 500):
            yield from ((key.decode(), stored) for key, stored in page.items())

    def find(self, span: Span, limit: int, spare: int = 0) -> list[str]:
        arguments = (f"({span[0]}", f"({span[1]}", limit, spare)
        return [member.decode() for member in self._link.run(_FIND, self._keys("index"), arguments)]

    def commit(self, commit: Commit) -> None:
        if self._position is None:
            self.refresh()
        if self._position is None:
            raise ModelMissing(f"there is no model {self.name!r} in Redis at {self.address}")
        plan = {
            "marks": list(commit.marks),
            "marks_expected": [expected for expected, _ in commit.marks.values()],
            "marks_wanted": [wanted for _, wanted in commit.marks.values()],
            "ledger": list(commit.ledger),
            "amounts": [list(table.values()) for table in commit.counts.values()],
            "index_add": commit.index_add,
            "index_remove": commit.index_remove,
        }
        arguments: list[Argument] = [
            self._position.identity,
            secrets.token_hex(8),
            orjson.dumps(plan),
            orjson.dumps([(name, list(table)) for name, table in commit.counts.items()]),
        ]
        for expected, wanted in commit.ledger.values():
            arguments += (expected or b"", wanted or b"")
        keys = self._keys("model", "marks", "log", "ledger", "index", tables.DOCUMENTS)
        script = _COMMIT_GROWING if commit.grows else _COMMIT_SHRINKING
        reply = self._link.run(script, keys + self._keys(*commit.counts), arguments)

        if reply == b"ledger":
            raise LedgerChanged
        if reply == b"negative":
            raise BadModel(
                f"the counts of the model {self.name!r} do not match its ledger; "
                "run `nbstream verify`"
            )
        # A label that changed no count may have just been counted by another writer, and the
        # replica has to show it. Only a commit of marks alone can do without a refresh.
        if reply == b"ok" and not commit.counts and not commit.ledger:
            marks = self.marks | {name: wanted for name, (_, wanted) in commit.marks.items()}
            self.marks = {name: value for name, value in marks.items() if value}
            return
        self.refresh()
        if reply != b"ok":
            raise MarksChanged

    def close(self) -> None:
        self._link.close()


def _pairs(flat: list[Any]) -> dict[Any, Any]:
    return dict(zip(flat[::2], flat[1::2], strict=True))
