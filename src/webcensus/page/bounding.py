"""Cutting a page short where its tree would not fit in memory. The parser has no such limit of its own."""

import re
from collections import Counter, defaultdict
from itertools import islice

import numpy as np
from numpy.typing import NDArray

MAX_TAGS = 200_000
# The standard has each paragraph open anew all the <b>, <font> and the like that were left unclosed.
MAX_REOPENED = 1_000_000
_HARMLESS_TAGS = 2000  # half of them unclosed and half paragraphs make MAX_REOPENED
_ALIKE = 3  # of tags that are the same in name and attributes, the standard opens this many anew

_TAG = re.compile(rb"<")
_NAMES = rb"b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u"
_FORMATTING = re.compile(rb"<(/?)(%b)(?=[\s/>])([^<>]*+)" % _NAMES, re.IGNORECASE)
# By the two bytes after a "<", each with the bit set that makes a letter lower case.
_MAY_BE_FORMATTING = np.zeros((256, 256), bool)
for _name in _NAMES.split(b"|"):
    _MAY_BE_FORMATTING[_name[0], [byte | 0x20 for byte in _name[1:2] or b"\t\n\v\f\r />"]] = True


def bounded(body: bytes) -> bytes:
    data = np.frombuffer(body, np.uint8)
    opens = data == ord("<")
    tags = int(np.count_nonzero(opens))  # a fifth of the cost of body.count()
    if tags <= _HARMLESS_TAGS:
        return body
    if tags <= MAX_TAGS and _formatting_at_most(data, opens) * tags <= MAX_REOPENED:
        return body
    body = _first_tags(body, MAX_TAGS) if tags > MAX_TAGS else body
    most = max(_HARMLESS_TAGS, MAX_REOPENED // max(_most_unclosed(body), 1))
    return _first_tags(body, most) if min(tags, MAX_TAGS) > most else body


def _formatting_at_most(data: NDArray[np.uint8], opens: NDArray[np.bool_]) -> int:
    """A quick upper bound of `_most_unclosed`."""
    at = np.flatnonzero(opens[:-2])
    return int(np.count_nonzero(_MAY_BE_FORMATTING[data[at + 1] | 0x20, data[at + 2] | 0x20]))


def _first_tags(body: bytes, number: int) -> bytes:
    return body[: next(islice(_TAG.finditer(body), number, None)).start()]


def _most_unclosed(body: bytes) -> int:
    """An estimate from the tags alone: it knows nothing of comments, scripts or table cells."""
    open_tags: defaultdict[bytes, list[bytes]] = defaultdict(list)
    alike: Counter[bytes] = Counter()
    unclosed = most = 0
    for closing, name, attributes in _FORMATTING.findall(body):
        stack = open_tags[name.lower()]
        if not closing:
            stack.append(name + attributes)
            alike[stack[-1]] += 1
            unclosed += alike[stack[-1]] <= _ALIKE
            most = max(most, unclosed)
        elif stack:
            unclosed -= alike[stack[-1]] <= _ALIKE
            alike[stack.pop()] -= 1
    return most
