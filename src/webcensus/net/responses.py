"""A response as it arrives: where it is held, undoing its codings, and reading one that libcurl refuses.

The codings are not left to libcurl, which gives no body at all for a label such as `Content-Encoding: UTF-8`, and
would hold each transfer's inflated body in memory while it lasts.
"""

import asyncio
import contextlib
import io
import itertools
import re
import socket
import ssl
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import IO

from fastwarc import stream_io
from zlib_ng import zlib_ng as zlib

from webcensus.net.messages import MAX_BODY, MAX_HEAD, Origin, Reply, Request, final_response
from webcensus.outcomes import Outcome
from webcensus.unpacking import Gunzipped

MAX_IN_MEMORY = 96 * 2**20  # of all that is arriving in one process
CIPHERS = "DEFAULT:@SECLEVEL=0"  # we send no secrets, and old servers count
_LEGACY_SERVER_CONNECT = 0x4  # OpenSSL's option, which the ssl module names from Python 3.12
_START = re.compile(rb".{0,4}?(?=HTTP[/ ])", re.IGNORECASE | re.DOTALL)  # Chromium skips as much
_MOST_CODINGS = 4
_STEP = 16384


def _inflate(coded: bytes) -> bytes:
    """Inflate gzip or zlib, as the header says, or else the bare deflate that old servers send."""
    size = len(coded)
    with contextlib.suppress(zlib.error):  # type: ignore[arg-type]  # its stub declares an instance
        inflater = zlib.decompressobj(32 + zlib.MAX_WBITS)
        body: bytes = inflater.decompress(coded, MAX_BODY + 1)
        if inflater.eof:
            return body if inflater.unused_data else Gunzipped.of(body, coded)
    # zlib drops the output of a call that fails. So the checksum, which browsers ignore, gets its own call.
    cuts = [*range(0, size - 8, _STEP), max(size - 8, 0), max(size - 4, 0), size]
    for window in (32 + zlib.MAX_WBITS, -zlib.MAX_WBITS):
        inflater = zlib.decompressobj(window)
        parts, room = [], MAX_BODY + 1
        with contextlib.suppress(zlib.error):  # type: ignore[arg-type]
            for start, end in itertools.pairwise(cuts):
                if room and not inflater.eof:
                    parts.append(inflater.decompress(coded[start:end], room))
                    room -= len(parts[-1])
        if inflater.eof or any(parts):
            return b"".join(parts)
    return coded


def _read(reader: Callable[[io.BytesIO], stream_io.WarcReader], coded: bytes) -> bytes:
    body = bytearray()
    stream = reader(io.BytesIO(coded))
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
    body = reply.body
    head = (reply.head or b"").lower()
    values = [
        value for name in headers if name.encode() in head for key, value in reply.headers if key == name
    ]
    for coding in reversed(",".join(values).lower().split(",")[-_MOST_CODINGS:]):
        body = decode(body, coding.strip())
    if len(body) > MAX_BODY:
        return reply._replace(body=body[:MAX_BODY], complete=False)
    return reply if body is reply.body else reply._replace(body=body)


def decode(coded: bytes, coding: str) -> bytes:
    return _DECODERS[coding](coded) if coding in _DECODERS else coded


@dataclass(slots=True)
class MemoryBudget:
    """The bytes that a process's spools may still hold. A thousand large bodies would fill the memory."""

    left: int = MAX_IN_MEMORY


class Spool:
    """Takes bytes until it has more than `most`, on disk beyond the budget. `drain` readies it for the next."""

    def __init__(self, most: int, budget: MemoryBudget) -> None:
        self._most, self._budget = most, budget
        self._held = bytearray()
        self._size = 0
        self._file: IO[bytes] | None = None
        self._fault: OSError | None = None

    def take(self, chunk: bytes) -> int | None:
        """Store a chunk. Returns 0 if no more is wanted, which makes libcurl end the transfer."""
        self._size += len(chunk)
        if self._file is None and len(chunk) <= self._budget.left:
            self._budget.left -= len(chunk)
            self._held += chunk
        else:
            try:
                self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
                self._file.write(chunk)
            except OSError as error:
                self._fault = error
                return 0
        return 0 if self._size > self._most else None

    def drain(self) -> bytes:
        """What has come, up to `most` bytes. Raises OSError if the disk did not take it all."""
        held, file, fault = self._held, self._file, self._fault
        self._held, self._size, self._file, self._fault = bytearray(), 0, None, None
        self._budget.left += len(held)
        if file:
            with file:
                file.seek(0)
                held += file.read(self._most)
        if fault:
            raise fault
        del held[self._most :]
        return bytes(held)


# The fallback for a response that libcurl refuses but a browser reads: receive all bytes, then parse leniently.


def parse(received: bytes, *, ended: bool) -> Reply:
    """A response from its bytes. `ended` says that the server closed the connection after them."""
    start = _START.match(received)
    if start is None:
        if received.lstrip().startswith(b"<"):  # HTTP/0.9, and not some other protocol's greeting
            return Reply(None, b"", received[:MAX_BODY], ended)
        return Reply(Outcome.NOT_HTTP if received else Outcome.NO_RESPONSE, complete=False)
    head, body = final_response(received[start.end() :])
    if not head:
        return Reply(Outcome.NO_RESPONSE, complete=False)
    if body is None or len(head) > MAX_HEAD:
        return Reply(None, head[:MAX_HEAD], b"", False)
    return decoded(Reply(None, head, body, ended), "content-encoding", "transfer-encoding")


async def exchange(
    ours: socket.socket,
    request: Request,
    message: bytes,
    spool: Spool,
    on_send: Callable[[ssl.SSLObject | None], None],
    ca_file: str,
) -> None:
    """Connect the socket, send `message`, and spool what comes. Returns only when the server closes."""
    origin = Origin.of(request.url)
    ours.setblocking(False)
    await asyncio.get_running_loop().sock_connect(ours, (request.ip, origin.port))
    name = origin.host.strip("[]") if origin.scheme == "https" else None
    tls = _tls(ca_file if request.verify else None) if name else None
    reader, writer = await asyncio.open_connection(sock=ours, ssl=tls, server_hostname=name, limit=2**14)
    with contextlib.ExitStack() as stack:
        stack.callback(writer.transport.abort)
        on_send(writer.get_extra_info("ssl_object"))
        writer.write(message)
        while chunk := await reader.read(2**20):
            if spool.take(chunk) == 0:
                raise ConnectionAbortedError


@cache
def _tls(ca_file: str | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if ca_file:
        context.load_verify_locations(ca_file)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # as libcurl has it
    else:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.minimum_version = ssl.TLSVersion.MINIMUM_SUPPORTED
    context.options |= _LEGACY_SERVER_CONNECT
    context.set_ciphers(CIPHERS)
    return context
