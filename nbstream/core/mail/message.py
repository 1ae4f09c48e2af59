"""One mail, and what can be read in it."""

from typing import NamedTuple

from fast_mail_parser import ParseError, parse_email
from selectolax.lexbor import LexborHTMLParser


class Attachment(NamedTuple):
    type: str
    name: str


class Mail:
    def __init__(self, raw: bytes) -> None:
        self.subject = ""
        self.body = ""
        """The text that a reader sees."""
        self.hidden = ""
        """The text that HTML hides."""
        self.sender: str | None = None
        """The From address, in lower case."""
        self.headers: dict[str, list[str]] = {}
        """Decoded values by lower-case name, without other filters' verdicts."""
        self.links: list[str] = []
        """The targets of HTML links. A URL that is written out is in `body`."""
        self.images: list[str] = []
        """The sources of HTML images."""
        self.attachments: list[Attachment] = []
        try:
            mail = parse_email(raw)
        except ParseError:
            self.body = raw.decode(errors="replace")
            return
        trees = [LexborHTMLParser(html) for html in mail.text_html]
        self.subject = mail.subject
        self.body = "\n".join([tree.text() for tree in trees] or mail.text_plain)
        self.sender = mail.from_.address.lower() if mail.from_ else None
        for name, values in mail.headers.items():
            if not name.lower().startswith("x-spam"):
                self.headers.setdefault(name.lower(), []).extend(values)
        self.links = [a.attrs.sget("href") for tree in trees for a in tree.css("a[href]")]
        self.images = [a.attrs.sget("src") for tree in trees for a in tree.css("img[src]")]
        self.attachments = [Attachment(each.mimetype, each.filename) for each in mail.attachments]
