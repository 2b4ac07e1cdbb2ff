"""What stands at an offset of a page's source: a tag, code, a comment or prose.

The parser keeps no offsets, and a second pass over each page would cost more than all the rules. So this looks
back from the few places where a sign was found.
"""

import re
from enum import Enum, auto


class Context(Enum):
    LIVE = auto()  # a tag, a script or a style
    COMMENT = auto()  # of HTML
    INERT = auto()  # prose, a code sample, a link, or a comment in a script


LIVE, COMMENT, INERT = Context  # in Python 3.11, each look-up in an enum is a call

_LONGEST_TAG, _LONGEST_COMMENT, _LONGEST_SAMPLE = 20_000, 20_000, 1000
# A tag that is still open where the text ends, and the attribute in whose value it ends.
_OPEN_TAG = re.compile(
    rb"""<([a-z][\w:-]*+)(?:[^>=]++|=\s*+(?:"[^"]*+"|'[^']*+'|(?!["'])))*+(=\s*+["'].*)?\Z""",
    re.I | re.DOTALL,
)
_PROSE_ATTRIBUTE = re.compile(rb"\s(?:alt|title|content|placeholder|aria-label|value|(href))\s*\Z", re.I)
_PROSE_SCRIPT = re.compile(rb"[^>]{0,200}ld\+json", re.I)
_END_TAGS = {name: re.compile(b"</" + name, re.I) for name in (b"script", b"style", b"textarea")}
_OPENS_BLOCK = re.compile(rb"[\s;{}>]/\*")
_LINE_COMMENT = re.compile(rb"""[^"'`/]*//""")


def context_at(body: bytes, at: int) -> Context:
    script = _open_element(body, b"script", at)
    start = at if script < 0 else script
    if _is_commented(body, start):
        return COMMENT
    if script >= 0:
        is_inert = _PROSE_SCRIPT.match(body, script) or _in_code_comment(body, script, at)
        return INERT if is_inert or _is_sample(body, script) else LIVE
    tag = _OPEN_TAG.match(body, max(0, body.rfind(b"<", max(0, at - _LONGEST_TAG), at)), at)
    if tag is None:
        return INERT if _open_element(body, b"style", at) < 0 else LIVE
    attribute = tag[2] and _PROSE_ATTRIBUTE.search(body, max(0, tag.start(2) - 20), tag.start(2))
    is_prose = attribute and (not attribute[1] or tag[1].lower() == b"a")
    return INERT if is_prose or _is_sample(body, at) else LIVE


def _is_sample(body: bytes, at: int) -> bool:
    """A snippet that is there to be copied needs no escapes in a text area."""
    return _open_element(body, b"textarea", at, max(0, at - _LONGEST_SAMPLE)) >= 0


def _open_element(body: bytes, name: bytes, at: int, earliest: int = 0) -> int:
    """Where the element of raw text starts that holds this offset, or else -1."""
    start = body.rfind(b"<" + name, earliest, at + len(name))
    start = max(start, body.rfind(b"<" + name.upper(), max(start, earliest), at + len(name)))
    return -1 if start < 0 or _END_TAGS[name].search(body, start, at) else start


def _is_commented(body: bytes, at: int) -> bool:
    """Inside a script, `<!--` opens no comment."""
    start = body.rfind(b"<!--", max(0, at - _LONGEST_COMMENT), at + 3)
    if start < 0 or body.find(b"-->", start + 2, at) >= 0:
        return False
    script = _open_element(body, b"script", start)
    return script < 0 or body.find(b"-->", script, start) >= 0


def _in_code_comment(body: bytes, script: int, at: int) -> bool:
    line = max(body.rfind(b"\n", script, at), body.find(b">", script, at))
    if line < 0:  # in the script's own tag
        return False
    block = body.rfind(b"/*", script, at)
    if block > 0 and _OPENS_BLOCK.match(body, block - 1) and body.find(b"*/", block, at) < 0:
        return True
    return bool(_LINE_COMMENT.match(body, line, min(at, line + 200)))
