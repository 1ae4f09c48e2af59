"""The spam tokenizer: a record's features, each once."""

import re
from typing import TYPE_CHECKING

from nbstream.core.content import mail_of, text_of
from nbstream.core.records import Record
from nbstream.core.spam.text import opening, pairs, split, text_features

if TYPE_CHECKING:
    from nbstream.core.mail import Mail

_TEXT_CHARACTERS = 2000
_HEADER_CHARACTERS = 200
_HEADERS = (
    "from",
    "reply-to",
    "to",
    "message-id",
    "content-type",
    "content-transfer-encoding",
    "x-mailer",
    "user-agent",
)
_WORD = re.compile(r"\w{1,40}")


def tokens(record: Record) -> list[str]:
    mail = mail_of(record)
    if mail is None:
        found = text_features(opening(text_of(record), _TEXT_CHARACTERS))
    else:
        found = text_features(opening(mail.body, _TEXT_CHARACTERS)) + _mail_features(mail)
    return list(dict.fromkeys(found))


def _mail_features(mail: "Mail") -> list[str]:
    subject = split(opening(mail.subject, _HEADER_CHARACTERS).lower())
    found = ["subject:" + each for each in (*subject, *pairs(subject))]
    for name in _HEADERS:
        if values := mail.headers.get(name):
            words = _WORD.findall(opening(values[0], _HEADER_CHARACTERS).lower())
            found += [f"{name}:{word}" for word in words]
    found += ["link:" + word for word in _WORD.findall(" ".join(mail.links)[:1000].lower())]
    return found
