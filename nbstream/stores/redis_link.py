"""One connection to the Redis server that holds a model, with its failures in our own words."""

import hashlib
import os
from collections.abc import Sequence
from importlib.resources import files
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry

from nbstream.errors import BadModel, BadSettings, StoreFull, StoreUnavailable

Argument = str | bytes | int

_DEFAULTS: dict[str, Any] = {"socket_connect_timeout": 2, "socket_timeout": 5}
# A URL that is shared with other programs may ask for replies in other shapes.
_FIXED = {
    "protocol": 2,
    "decode_responses": False,
    "encoding": "utf-8",
    "retry": Retry(NoBackoff(), 0),
}


class Script:
    """A Lua script from the package. Its flags say what it may do at `maxmemory`."""

    def __init__(self, name: str, flags: str = "") -> None:
        body = (files("nbstream.stores") / "lua" / f"{name}.lua").read_text()
        self.source = f"#!lua flags={flags}\n{body}"
        self.digest = hashlib.sha1(self.source.encode(), usedforsecurity=False).hexdigest()


class Link:
    """A call is never retried: it may have run, and a scan's cursor belongs to one server."""

    def __init__(self, url: str) -> None:
        self._client: redis.Redis | None = None
        self._owner = os.getpid()
        try:
            parts = urlsplit(url)
            self.address = parts.path if parts.scheme == "unix" else parts.netloc.split("@")[-1]
            self._options = _DEFAULTS | parse_url(url) | _FIXED  # type: ignore[no-untyped-call]
            redis.ConnectionPool(**self._options).make_connection()  # Checks, without connecting.
        except (ValueError, TypeError, redis.RedisError):
            # The library's message may quote a password.
            raise BadSettings("the store's URL is not like redis://HOST:PORT/DB") from None

    def call(self, *command: Argument) -> Any:
        try:
            if self._client is None:
                self._client = self._connect()
            return self._client.execute_command(*command)  # type: ignore[no-untyped-call]
        except redis.exceptions.NoScriptError:
            raise
        except redis.exceptions.OutOfMemoryError:
            raise StoreFull(
                f"Redis at {self.address} is full: raise maxmemory, or shrink the model with "
                "`nbstream window` or `nbstream forget`"
            ) from None
        except (redis.RedisError, OSError) as error:
            self.close()
            if str(error).startswith("WRONGTYPE"):
                raise BadModel(f"a key of the model at {self.address} has another type") from None
            raise StoreUnavailable(f"cannot use Redis at {self.address}: {error}") from None

    def run(self, script: Script, keys: Sequence[str], arguments: Sequence[Argument] = ()) -> Any:
        try:
            return self.call("EVALSHA", script.digest, len(keys), *keys, *arguments)
        except redis.exceptions.NoScriptError:
            return self.call("EVAL", script.source, len(keys), *keys, *arguments)

    def drop_if_stale(self) -> None:
        """Between calls, let go of a connection that the server closed or that a fork shares."""
        if self._client is None or self._client.connection is None:
            return
        try:
            stale = self._owner != os.getpid() or self._client.connection.can_read()
        except (redis.RedisError, OSError):
            stale = True
        if stale:
            self.close()

    def close(self) -> None:
        if self._client is not None:
            self._client.close()
            self._client = None

    def _connect(self) -> redis.Redis:
        pool = redis.ConnectionPool(**self._options)
        client = redis.Redis(connection_pool=pool, single_connection_client=True)
        client.auto_close_connection_pool = True
        self._owner = os.getpid()
        client.response_callbacks.clear()  # Replies keep the protocol's own shapes.
        return client
