"""Where a model lives: in memory, in a file or in Redis."""

import os
import re
from pathlib import Path

from nbstream.errors import BadSettings
from nbstream.stores.base import Store
from nbstream.stores.file import FileStore
from nbstream.stores.memory import MemoryStore


def is_url(location: object) -> bool:
    return isinstance(location, str) and "://" in location


def open_store(location: str | os.PathLike[str] | None, name: str = "default") -> Store:
    """The store at a Redis URL or a path, or a new one in memory. This reads nothing yet."""
    if not re.fullmatch(r"[A-Za-z0-9_.-]{1,100}", name):
        raise BadSettings("a model's name is 1 to 100 letters, digits, dots, dashes or underscores")
    if location is None:
        return MemoryStore(name)
    if is_url(location):
        from nbstream.stores.redis import RedisStore  # Slow to import, and files do without.

        return RedisStore(str(location), name)
    if re.fullmatch(r"[\w.-]+:\d{2,5}(/\d+)?", str(location)):
        raise BadSettings(f"{location} looks like a server's address; write redis://{location}")
    return FileStore(Path(location), name)
