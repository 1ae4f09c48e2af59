"""Passwords, held so that no log line, error or traceback can show them."""

from dataclasses import dataclass, field
from pathlib import Path

from nbstream.errors import BadSettings

_MOST_BYTES = 2**16


@dataclass(frozen=True, slots=True)
class Secret:
    """Text that only `reveal` shows.

    >>> password = Secret("open sesame")
    >>> f"{password} {[password]}"
    '*** [***]'
    >>> password.reveal()
    'open sesame'
    """

    _value: str = field(repr=False)

    def reveal(self) -> str:
        return self._value

    def __repr__(self) -> str:
        return "***"


def read_secret(path: str | Path, flag: str) -> Secret:
    """A file's text without its trailing newline. Errors name `flag`, the option that gave it.

    They do not name the path, which may be the secret itself in the wrong option.
    """
    try:
        with open(path, "rb") as file:
            content = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise BadSettings(f"cannot read {flag}: {error.strerror}") from None
    if len(content) > _MOST_BYTES:
        raise BadSettings(f"{flag} is larger than {_MOST_BYTES:,} bytes")
    try:
        text = content.decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise BadSettings(f"{flag} is not UTF-8 text") from None
    if not text:
        raise BadSettings(f"{flag} is empty")
    return Secret(text)


def either(flag: str, value: str | None, path: str | Path | None) -> Secret | None:
    """The secret of the option `flag`, or of its twin `flag`-file."""
    if path is None:
        return Secret(value) if value else None
    if value:
        raise BadSettings(f"give {flag} or {flag}-file, not both")
    return read_secret(path, f"{flag}-file")
