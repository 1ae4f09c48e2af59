"""What a record says and who sent it, whatever form its content has."""

from typing import TYPE_CHECKING

from nbstream.core import limits
from nbstream.core.records import Record

if TYPE_CHECKING:
    from nbstream.core.mail import Mail


def mail_of(record: Record) -> "Mail | None":
    """The mail that the record means, parsed once."""
    if record.email is None:
        return None
    if record.parsed is None:
        from nbstream.core.mail import Mail

        record.parsed = Mail(record.email)
    mail: Mail = record.parsed
    return mail


def text_of(record: Record) -> str:
    """The text that is read. Of a mail, that is the subject and the body."""
    mail = mail_of(record)
    text = (record.text or "") if mail is None else f"{mail.subject}\n{mail.body}"
    return text[: limits.TEXT_CHARACTERS]


def sender_of(record: Record) -> str | None:
    """The sender's address, in lower case: the field `sender`, or else a mail's From."""
    sender = (record.fields or {}).get("sender")
    if isinstance(sender, str):
        return sender.lower()
    mail = mail_of(record)
    return None if mail is None else mail.sender
