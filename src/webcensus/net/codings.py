"""Undoing a body's transfer and content codings, up to a cap.

Not left to libcurl, which gives no body at all for a label such as `Content-Encoding: UTF-8`, and would hold
each transfer's inflated body in memory while it lasts.
"""

import contextlib
import io
import zlib
from collections.abc import Callable
from functools import partial

from fastwarc import stream_io

from webcensus.net.messages import MAX_BODY, Reply

_MOST_CODINGS = 4
_STEP = 16384


def _inflate(coded: bytes) -> bytes:
    """gzip or zlib by its header, else the bare deflate that old servers send."""
    body = bytearray()
    for window in (32 + zlib.MAX_WBITS, -zlib.MAX_WBITS):
        inflater = zlib.decompressobj(window)
        with contextlib.suppress(zlib.error):  # in steps, so that a bad checksum at the end costs little
            for at in range(0, len(coded), _STEP):
                if len(body) <= MAX_BODY:
                    body += inflater.decompress(coded[at : at + _STEP], MAX_BODY + 1 - len(body))
        if body or inflater.eof:
            return bytes(body)
    return coded


def _read(reader: Callable[[io.BytesIO], stream_io.WarcReader], coded: bytes) -> bytes:
    body, stream = bytearray(), reader(io.BytesIO(coded))
    with contextlib.suppress(OSError, ValueError):
        while len(body) <= MAX_BODY and (chunk := stream.read(_STEP)):
            body += chunk
    return bytes(body) or coded


_DECODERS: dict[str, Callable[[bytes], bytes]] = {
    "gzip": _inflate,
    "x-gzip": _inflate,
    "deflate": _inflate,
    "br": partial(_read, stream_io.BrotliReader),
    "zstd": partial(_read, stream_io.ZstdReader),
    "chunked": partial(_read, stream_io.ChunkedReader),
}


def decoded(reply: Reply, *headers: str) -> Reply:
    """The reply with the codings in these headers undone, the last first. A body not so coded stays as it is."""
    body, head = reply.body, (reply.head or b"").lower()
    values = [reply.header(name) or "" for name in headers if name.encode() in head]
    for coding in reversed(",".join(values).lower().split(",")[-_MOST_CODINGS:]):
        if decoder := _DECODERS.get(coding.strip()):
            body = decoder(body)
    return reply._replace(body=body[:MAX_BODY], complete=reply.complete and len(body) <= MAX_BODY)
