"""HTML to the text that a reader sees, the text that it hides, and the addresses in it."""

import re
from collections import Counter
from dataclasses import dataclass, field

from nbstream.core import limits
from nbstream.core.mail.budget import Budget
from nbstream.core.mail.styles import Look, Sheet, look

_BLOCK_NAMES = (
    "address|article|aside|blockquote|body|br|button|caption|center|dd|details|dialog|dir|div|dl|dt"
    "|fieldset|figcaption|figure|footer|form|h1|h2|h3|h4|h5|h6|header|hr|img|input|legend|li"
    "|listing|main|marquee|menu|nav|ol|optgroup|option|p|plaintext|pre|section|select|summary"
    "|table|td|textarea|th|tr|ul|xmp"
)
_BLOCKS = frozenset(_BLOCK_NAMES.split("|"))
_NOT_TEXT = frozenset(("script", "style", "title", "iframe", "noembed", "noframes", "template"))
_STYLED = frozenset(("a", "x-a", "table", "button", "select", "textarea", "mark", "svg"))
_TARGETS = {"a": "href", "x-a": "href", "area": "href", "form": "action", "img": "src"}

_FLAGS = re.I | re.A | re.S
_SPACE = r"\t\n\f\r "
_FORMATTING = rf"(?:a|b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u)(?=[{_SPACE}/>])"
_FORMATTING_TAG = re.compile(rf"<{_FORMATTING}[^<]*+", _FLAGS)
_FORMATTING_START = re.compile(rf"(</?)(?={_FORMATTING})", _FLAGS)


def _attributes(barred: str, most: str) -> str:
    """The rest of a tag after its name, as the HTML standard reads it."""
    quoted = rf"\"[^\"{barred}]*+\"|'[^'{barred}]*+'"
    value = rf"[{_SPACE}]*+=[{_SPACE}]*+(?:{quoted}|(?![\"'])[^{_SPACE}>{barred}]*+)"
    name = rf"[^{_SPACE}/>{barred}][^{_SPACE}/>={barred}]*+"
    return rf"(?:[{_SPACE}/]*+{name}(?:{value}|(?![{_SPACE}]*+=))){most}+[{_SPACE}/]*+>"


_PLAIN_REST = rf"[^{_SPACE}/><]*+" + _attributes("<", f"{{0,{limits.MAIL_ATTRIBUTES}}}")
_ODD_TAG = re.compile(rf"<[a-z](?![^<>\"']{{0,200}}+>|{_PLAIN_REST})", _FLAGS)
_ROOT_TAG = re.compile("<(?:html|body)", _FLAGS)
_ANY_REST = rf"(?:[^{_SPACE}/><]*+{_attributes('<', '*')}|[^<>]*+>)"
_UNSEEN = re.compile(
    rf"<!--(?:-?>|.*?(?:--!?>|\Z))|<(script|style|title)(?=[{_SPACE}/>]).*?(?:</\1[^<>]*+>|\Z)"
    rf"|(<(xmp|textarea)(?=[{_SPACE}/>]).*?(?:</\3|\Z)|<plaintext.*|<[a-z]{_ANY_REST})",
    _FLAGS,
)
_BLOCK_TAG = re.compile(rf"</?(?:{_BLOCK_NAMES})(?=[{_SPACE}/>]){_ANY_REST}", _FLAGS)
_TAG = re.compile(rf"<[a-z/!?]{_ANY_REST}", _FLAGS)
_HREF = re.compile(r"href\s?=\s?[\"']?([^\s\"'<>]+)", _FLAGS)


@dataclass(slots=True)
class Page:
    text: str = ""
    hidden: str = ""
    links: list[str] = field(default_factory=list)
    images: list[str] = field(default_factory=list)


def render(html: str, budget: Budget) -> Page:
    """The parser's time is quadratic in depth and in attributes, so those are bounded first."""
    tags = html.count("<")
    if tags > budget.tags:
        return stripped(html, budget)
    odd = bool(_ODD_TAG.search(html)) or len(_ROOT_TAG.findall(html)) > 20
    if odd and len(html) > budget.odd_bytes:
        return stripped(html, budget)
    budget.tags -= tags
    budget.odd_bytes -= odd * len(html)
    copied = tags * (len(html) if odd or tags * len(html) < 20_000 else _repeatable(html))
    if copied > budget.copied_bytes:
        # Under another name, a formatting tag ends with its block and is never repeated.
        html = _FORMATTING_START.sub(r"\1x-", html)
    else:
        budget.copied_bytes -= copied
    return _walk(html, budget)


def _repeatable(html: str) -> int:
    """The bytes that a parser may repeat in each block: one link, and three of each other tag."""
    tags = Counter(tag[: tag.rfind(">")] for tag in _FORMATTING_TAG.findall(html))
    links = [len(tag) for tag in tags if tag[1] in "aA"]
    others = (len(tag) * min(count, 3) for tag, count in tags.items() if tag[1] not in "aA")
    return max(links, default=0) + sum(others)


def _walk(html: str, budget: Budget) -> Page:
    from selectolax.lexbor import LexborHTMLParser, LexborNode

    tree, page = LexborHTMLParser(html), Page()
    css = "\n".join(style.text() for style in tree.tags("style"))
    budget.css_bytes -= len(css)
    sheet = Sheet(css if budget.css_bytes >= 0 else "")
    ruled = bool(sheet)
    seen: list[str] = []
    unseen: list[str] = []
    # The page is white, unless a style sheet from elsewhere may have painted it.
    current = Look(background=None if tree.tags("link") or "@import" in css else (255, 255, 255))
    stack: list[tuple[LexborNode, Look, bool]] = []
    node = tree.root
    while node is not None or stack:
        if node is None:
            node, current, block = stack.pop()
            if block:
                seen.append("\n")
            node = node.next
            continue
        tag = node.tag or "-"
        if tag == "-text":
            (unseen if current.hidden else seen).append(node.text_content or "")
        elif tag[0] != "-" and tag not in _NOT_TEXT:
            inner, block = current, tag in _BLOCKS
            attributes = node.attributes
            if attributes or ruled or tag in _STYLED:
                if tag in _TARGETS and (target := attributes.get(_TARGETS[tag])):
                    (page.images if tag == "img" else page.links).append(target.strip())
                budget.css_bytes -= (
                    len(attributes.get("style") or "") + len(attributes.get("class") or "")
                ) // 4
                if budget.css_bytes < 0:
                    budget.defects.add("limit")
                    inner = Look()
                elif found := sheet.applied(tag, attributes):
                    inner = look(current, found)
                    if display := found.get("display", "").removesuffix("!"):
                        block = _is_block(display, block)
                    if inner.hidden and tag.startswith("x-"):
                        inner = current  # It may reach further than the tag that it stands for.
            block = block and not inner.gone
            if block:
                seen.append("\n")
            if inner.hidden:
                unseen.append(" ")
            stack.append((node, current, block))
            node, current = node.first_child, inner
            continue
        node = node.next
    page.text, page.hidden = "".join(seen), "".join(unseen)
    return page


def _is_block(display: str, by_default: bool) -> bool:
    if display in ("inline", "contents"):
        return False
    return by_default or display.startswith(("block", "table", "flex", "grid", "list-item"))


def stripped(html: str, budget: Budget, trusted: bool = True) -> Page:
    """Past a limit, tags are taken out one by one, and styles hide nothing.

    Several parts in one are not `trusted`: a comment that opens in one must not hide the next.
    """
    from selectolax.lexbor import LexborHTMLParser

    budget.defects.add("limit")
    if trusted:
        pieces = _UNSEEN.split(html)
        del pieces[1::2]  # Of each match's three groups, only the second stays.
        html = "".join(filter(None, pieces))
    links = _HREF.findall(html)
    text = _TAG.sub("", _BLOCK_TAG.sub("\n", html)).replace("<", "&lt;")
    return Page(LexborHTMLParser(text).text() if "&" in text else text, links=links)
