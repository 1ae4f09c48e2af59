"""What a record says and who sent it, whatever form its content has."""

from nbstream.core import limits
from nbstream.core.records import Record


def text_of(record: Record) -> str:
    """The text that is read."""
    return (record.text or "")[: limits.TEXT_CHARACTERS]


def sender_of(record: Record) -> str | None:
    """The sender's address, in lower case."""
    sender = (record.fields or {}).get("sender")
    return sender.lower() if isinstance(sender, str) else None
