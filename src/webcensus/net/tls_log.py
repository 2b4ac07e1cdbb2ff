"""What libcurl tells only in its log: what a handshake agreed on, and the certificates that the server sent.

Its own account of a chain, CERTINFO, spells out every key in hexadecimal, at an eighth of the cost of a connection.
"""

import re
import ssl
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from pycurl import INFOTYPE_SSL_DATA_IN, INFOTYPE_TEXT

from webcensus.net.responses import decode

_AGREED, _HTTP2_AGREED = b"SSL connection using ", b"ALPN: server accepted h2"
_OF_INTEREST = (_AGREED, _HTTP2_AGREED)
_VERSION = re.compile(r"TLSv?1(?:\.(\d))?")

# The types of handshake messages, and RFC 8879's ways to compress the first.
_CERTIFICATE, _COMPRESSED_CERTIFICATE = b"\x0b", b"\x19"
_CODINGS = {1: "deflate", 2: "br", 3: "zstd"}


class TlsLog:
    """Of one connection."""

    def __init__(self) -> None:
        self.chose_http2 = False  # it outlasts the connection, which libcurl may replace within a request
        self.clear()

    def clear(self) -> None:
        self.version: str | None = None
        self._message = b""

    def read(self, kind: int, line: bytes) -> None:
        """libcurl's debug function. It is called some ninety times for each connection."""
        if kind == INFOTYPE_TEXT:
            if line.startswith(_OF_INTEREST):
                self.chose_http2 |= line.startswith(_HTTP2_AGREED)
                if line.startswith(_AGREED):
                    self.version = version_name(line[len(_AGREED) :].decode("latin-1"))
        elif kind == INFOTYPE_SSL_DATA_IN and line[:1] in (_CERTIFICATE, _COMPRESSED_CERTIFICATE):
            self._message = self._message or line

    def take_certificates(self, *, with_chain: bool) -> str | None:
        """In PEM, the server's own first. They are given once, also where they were refused."""
        message, self._message = self._message, b""
        if not message:
            return None
        listed = message[4:]
        if message.startswith(_COMPRESSED_CERTIFICATE):
            listed = decode(listed[8:], _CODINGS.get(int.from_bytes(listed[:2]), ""))
        certificates = _certificates(listed)
        return "".join(map(pem, certificates if with_chain else islice(certificates, 1))) or None


def _certificates(listed: bytes) -> Iterator[bytes]:
    """TLS 1.3 has an empty context before the list's length, and extensions after each certificate."""
    is_tls_13 = int.from_bytes(listed[:3]) != len(listed) - 3
    at = 3 + is_tls_13
    while at + 3 < len(listed):
        start, at = at + 3, at + 3 + int.from_bytes(listed[at : at + 3])
        yield listed[start:at]
        if is_tls_13:
            at += 2 + int.from_bytes(listed[at : at + 2])


@lru_cache(maxsize=64)  # the names of an address often share theirs
def pem(certificate: bytes) -> str:
    return ssl.DER_cert_to_PEM_cert(certificate)


@lru_cache(maxsize=16)
def version_name(text: str) -> str | None:
    """OpenSSL calls the first version TLSv1."""
    return f"TLS 1.{found[1] or 0}" if (found := _VERSION.match(text)) else None
