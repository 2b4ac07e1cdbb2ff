"""Text from strangers, made safe to show in a terminal."""

import re

# C0 and C1 controls drive the terminal; the marks, embeddings and isolates reorder what is around them; the
# line and paragraph separators break a row; and a lone surrogate cannot be encoded at all.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    r"""`text` with each control or direction character spelled out, as in `\x1b` or `\u202e`."""
    return _UNSAFE.sub(lambda unsafe: unsafe[0].encode("unicode_escape").decode("ascii"), text)
