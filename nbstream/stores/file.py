"""A model in one file, which is replaced as a whole and never changed in place.

The file is a ZIP archive, so each part has a checksum and a cut file does not open:

    model.json   the format version, settings, version and marks
    counts.json  every table, so that scoring need not read the ledger
    ledger.bin   for each entry: two big-endian 32-bit lengths, the key in UTF-8, the entry
"""

import io
import os
import shutil
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import orjson

from nbstream.core.commit import Commit
from nbstream.core.counts import Counts
from nbstream.core.settings import FORMAT, Settings, Window, check_format
from nbstream.errors import BadModel, ModelMissing, StoreUnavailable
from nbstream.stores.memory import MemoryStore

_LENGTHS = struct.Struct(">II")
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


class FileStore(MemoryStore):
    """Writers take turns through a lock file beside the model. Readers never wait."""

    def __init__(self, path: Path, name: str = "default") -> None:
        super().__init__(name, str(path))
        self._path = path.expanduser().resolve()
        self._signature: tuple[int, bytes] | None = None
        self._unread: zipfile.ZipFile | None = None
        self._writing = False
        self._changed = False

    @property
    def _ledger(self) -> dict[str, bytes]:
        if self._unread is not None:
            with self._refusing_damage():
                self._entries = dict(_split(self._unread.read("ledger.bin")))
            self._unread = None
        return self._entries

    def refresh(self) -> None:
        if self._changed:
            return
        try:
            with self._path.open("rb") as file:
                signature = _signature(file)
                if signature != self._signature:
                    file.seek(0)
                    self._load(file.read())
                    self._signature = signature
        except FileNotFoundError:
            if self.settings is not None:
                raise ModelMissing(f"the model file {self.address} is gone") from None
        except OSError as error:
            raise StoreUnavailable(f"cannot read {self.address}: {error.strerror}") from None

    def create(self, settings: Settings, window: Window) -> None:
        with self.writing():
            self._changed |= self.settings is None
            super().create(settings, window)

    def commit(self, commit: Commit) -> None:
        with self.writing():
            super().commit(commit)
            self._changed = True

    @contextmanager
    def writing(self) -> Iterator[None]:
        if self._writing:
            yield
            return
        from filelock import FileLock  # Slow to import, and scoring does without.

        lock = FileLock(f"{self._path}.lock")
        with self._reporting_failure():
            lock.acquire()
        self._writing = True
        try:
            self.refresh()
            yield
            if self._changed:
                with self._reporting_failure():
                    self._save()
        except BaseException:
            if self._changed:
                self._discard()
            raise
        finally:
            self._writing = self._changed = False
            lock.release()

    def _discard(self) -> None:
        """Drop what was not saved: the next refresh reads the file again."""
        self.settings = self._signature = self._unread = self._index = None
        self.version, self.counts, self.marks, self._entries = 0, Counts(), {}, {}

    def _load(self, data: bytes) -> None:
        with self._refusing_damage():
            archive = zipfile.ZipFile(io.BytesIO(data))
            header = orjson.loads(archive.read("model.json"))
            check_format(header["format"], self.address)
            counts = Counts()
            counts.add(orjson.loads(archive.read("counts.json")))
            settings = Settings.decode(orjson.dumps(header["settings"]).decode())
            version, marks = int(header["version"]), dict(header["marks"])
        self.settings, self.version, self.marks, self.counts = settings, version, marks, counts
        self._unread, self._index = archive, None

    def _save(self) -> None:
        assert self.settings is not None
        header = {
            "format": FORMAT,
            "settings": orjson.Fragment(self.settings.encode()),
            "version": self.version,
            "marks": self.marks,
        }
        ledger = b"".join(_join(key.encode(), stored) for key, stored in self._ledger.items())
        draft = self._path.with_name(f"{self._path.name}.tmp")
        try:
            with draft.open("w+b") as file:
                if self._path.exists():
                    shutil.copymode(self._path, draft)
                with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                    archive.writestr("model.json", orjson.dumps(header))
                    archive.writestr("counts.json", orjson.dumps(dict(self.counts.dump())))
                    archive.writestr("ledger.bin", ledger)
                file.flush()
                os.fsync(file.fileno())
                signature = _signature(file)
            draft.replace(self._path)
        finally:
            draft.unlink(missing_ok=True)
        self._signature = signature
        _sync_folder(self._path.parent)

    @contextmanager
    def _refusing_damage(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE:
            raise BadModel(f"{self.address} is damaged, or is not an nbstream model") from None

    @contextmanager
    def _reporting_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreUnavailable(f"cannot write {self.address}: {error.strerror}") from None


def _signature(file: BinaryIO) -> tuple[int, bytes]:
    """The archive's end lists each part's checksum. Inodes are reused, and file times coarse."""
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - 512))
    return size, file.read()


def _sync_folder(folder: Path) -> None:
    """Make a rename survive a power cut, on systems that can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _join(key: bytes, stored: bytes) -> bytes:
    return _LENGTHS.pack(len(key), len(stored)) + key + stored


def _split(data: bytes) -> Iterator[tuple[str, bytes]]:
    end = 0
    while end < len(data):
        key_size, size = _LENGTHS.unpack_from(data, end)
        start = end + _LENGTHS.size + key_size
        end = start + size
        yield data[start - key_size : start].decode(), data[start:end]
