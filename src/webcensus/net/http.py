"""One HTTP exchange on libcurl, to a pinned address, behind the guard."""

import errno
import socket
import time
from collections.abc import Callable
from typing import Any

import certifi
import pycurl

from webcensus.net.codings import decoded
from webcensus.net.guard import Guard
from webcensus.net.handshakes import Handshakes
from webcensus.net.messages import MAX_BODY, Origin, Reply, Request, last_head
from webcensus.net.options import NetworkOptions
from webcensus.outcomes import Outcome

_CURL_FAILURES = {
    pycurl.E_PEER_FAILED_VERIFICATION: Outcome.BAD_CERTIFICATE,
    pycurl.E_SSL_CONNECT_ERROR: Outcome.TLS_FAILED,
    pycurl.E_SSL_CIPHER: Outcome.TLS_FAILED,
    pycurl.E_GOT_NOTHING: Outcome.NO_RESPONSE,
    pycurl.E_RECV_ERROR: Outcome.NO_RESPONSE,
    pycurl.E_SEND_ERROR: Outcome.NO_RESPONSE,
    pycurl.E_URL_MALFORMAT: Outcome.BAD_REDIRECT,
    pycurl.E_OUT_OF_MEMORY: Outcome.LOCAL_FAULT,
    pycurl.E_SSL_CACERT_BADFILE: Outcome.LOCAL_FAULT,
}
_CONNECT_FAILURES = {
    errno.ECONNREFUSED: Outcome.REFUSED,
    errno.ECONNRESET: Outcome.NO_RESPONSE,
    errno.ETIMEDOUT: Outcome.CONNECT_TIMEOUT,
    errno.EHOSTUNREACH: Outcome.UNREACHABLE,
    errno.ENETUNREACH: Outcome.UNREACHABLE,
    errno.EHOSTDOWN: Outcome.UNREACHABLE,
    errno.EACCES: Outcome.UNREACHABLE,  # ICMPv6's "administratively prohibited"
}
# OpenSSL's X509_V_ERR codes. libcurl checks the name itself, and reports 1 where it differs.
_CERTIFICATE_FAULTS = {
    1: "wrong_name",
    62: "wrong_name",
    9: "not_yet_valid",
    10: "expired",
    18: "self_signed",
}

ACCEPT = "text/html,application/xhtml+xml,*/*;q=0.8"
ACCEPT_ENCODING = "gzip, deflate"


class Connection:
    """A libcurl handle with at most one open connection, which no other handle can borrow."""

    def __init__(
        self,
        multi: pycurl.AsyncCurlMulti,
        options: NetworkOptions,
        guard: Guard,
        *,
        inspect: bool = False,
        handshakes: Handshakes | None = None,
    ) -> None:
        self._multi, self._guard, self._inspect = multi, guard, inspect
        self.went_stale = False  # whether the server closed the kept connection under the last request
        self._handshakes = handshakes
        self._watch: Handshakes | None = None  # set while the socket's handshake is watched
        self._signature: str | None = None
        self._tls = False
        self._sources = options.source_address
        self._head: list[bytes] = []
        self._body: list[bytes] = []
        self._size = 0
        self._socket: socket.socket | None = None
        self._fault: Outcome | None = None
        self._on_send: Callable[[], None] | None = None
        self._pool: pycurl.CurlShare | None = None
        self._curl = curl = pycurl.Curl()
        settings: dict[int, Any] = {
            pycurl.USERAGENT: options.user_agent,
            pycurl.HTTPHEADER: [f"Accept: {ACCEPT}"],
            pycurl.ACCEPT_ENCODING: ACCEPT_ENCODING,
            pycurl.HTTP_CONTENT_DECODING: False,
            pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1,
            pycurl.HTTP09_ALLOWED: True,
            pycurl.PROXY: "",  # or libcurl takes one from the environment, past the guard
            pycurl.NOSIGNAL: True,
            pycurl.TIMEOUT_MS: max(1, round(options.timeout * 1000)),
            pycurl.CONNECTTIMEOUT_MS: max(1, round(options.timeout * 500)),
            pycurl.DNS_CACHE_TIMEOUT: 0,
            pycurl.BUFFERSIZE: 2**16,
            pycurl.CAINFO: options.ca_file or certifi.where(),
            pycurl.CAPATH: None,  # with a directory set, libcurl parses the CA file for each connection
            pycurl.SSLVERSION: pycurl.SSLVERSION_TLSv1_0,
            pycurl.SSL_CIPHER_LIST: "DEFAULT:@SECLEVEL=0",  # we send no secrets, and old servers count
            # In the order of browsers, whose first choice is the cheapest.
            pycurl.TLS13_CIPHERS: "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256",
            pycurl.SSL_EC_CURVES: "X25519:P-256:P-384:P-521",
            pycurl.SSL_SESSIONID_CACHE: False,
            pycurl.OPT_CERTINFO: inspect,
            pycurl.OPENSOCKETFUNCTION: self._open_socket,
            pycurl.PREREQFUNCTION: self._about_to_send,
            pycurl.HEADERFUNCTION: self._head.append,
            pycurl.WRITEFUNCTION: self._take,
        }
        for option, value in settings.items():
            curl.setopt(option, value)

    async def get(self, request: Request, *, keep_open: bool, on_send: Callable[[], None]) -> Reply:
        """Call `hang_up` before a request to another origin or address."""
        curl = self._curl
        if keep_open and self._pool is None:
            # A pool of its own is the one way to close a kept connection at a time of our choosing.
            self._pool = pycurl.CurlShare()
            self._pool.setopt(pycurl.SH_SHARE, pycurl.LOCK_DATA_CONNECT)
            curl.setopt(pycurl.SHARE, self._pool)
        ip = f"[{request.ip}]" if ":" in request.ip else request.ip
        curl.setopt(pycurl.URL, request.url)
        curl.setopt(pycurl.CONNECT_TO, [f"::{ip}:"])
        curl.setopt(pycurl.COOKIE, request.cookie or None)
        curl.setopt(pycurl.FORBID_REUSE, not keep_open)
        curl.setopt(pycurl.SSL_VERIFYPEER, request.verify)
        curl.setopt(pycurl.SSL_VERIFYHOST, 2 if request.verify else 0)
        self._on_send, self._fault, self._size = on_send, None, 0
        self.went_stale = False
        self._signature, self._tls = None, request.url.startswith("https:")
        began, code = time.time(), pycurl.E_OK
        try:
            await self._multi.add_handle(curl)
        except pycurl.error as error:
            code = int(error.args[0])
        head, body = last_head(b"".join(self._head)), b"".join(self._body)[:MAX_BODY]
        self._head.clear()
        self._body.clear()
        seconds = time.time() - began
        if head is None and body.lstrip().startswith(b"<"):
            head = b""  # HTTP/0.9, and not some other protocol's greeting
        if head is not None:
            reply = Reply(None, head, body, code == pycurl.E_OK, None, began, seconds, self._signature)
            return decoded(reply._replace(certificate=self._certificate()), "content-encoding")
        failure = Outcome.NOT_HTTP if body else self._failure(code, request)
        detail = None
        if failure is Outcome.BAD_CERTIFICATE:
            detail = _CERTIFICATE_FAULTS.get(curl.getinfo(pycurl.SSL_VERIFYRESULT), "untrusted")
        return Reply(failure, None, b"", False, detail, began, seconds, self._signature)

    def hang_up(self) -> None:
        if self._pool is not None:
            self._curl.unsetopt(pycurl.SHARE)
            self._pool.close()
            self._pool = None
        self._close_socket()

    def close(self) -> None:
        self._curl.close()
        self._close_socket()

    def _close_socket(self) -> None:
        if self._socket is not None:
            if self._watch is not None:
                self._watch.abandon(self._socket)
            self._socket.close()
            self._socket = self._watch = None

    def _open_socket(self, _purpose: int, address: Any) -> socket.socket | int:
        """libcurl dials nothing but the sockets that it gets here. It works on a duplicate of ours."""
        self._close_socket()
        self.went_stale = self._on_send is None  # libcurl would send again at once, out of turn
        self._fault = Outcome.NO_RESPONSE if self.went_stale else self._guard.against_address(address.addr[0])
        if self._fault:
            return pycurl.SOCKET_BAD
        try:
            self._socket = socket.socket(address.family, address.socktype, address.protocol)
            for source in self._sources:
                if (":" in source) == (address.family == socket.AF_INET6):
                    self._socket.bind((source, 0))
        except OSError as error:
            self._fault = Outcome.NO_ROUTE if error.errno == errno.EAFNOSUPPORT else Outcome.LOCAL_FAULT
            return pycurl.SOCKET_BAD
        if self._handshakes is not None and self._handshakes.watch(self._socket, *address.addr[:2]):
            self._watch = self._handshakes
        return self._socket

    def _about_to_send(self, ip: str, _local_ip: str, _port: int, _local_port: int) -> int:
        if self._watch is not None and self._socket is not None:
            self._signature = self._watch.finish(self._socket, ip, fresh=not self._tls)
            self._watch = None
        if self._on_send is not None:
            self._on_send()
            self._on_send = None
        return pycurl.PREREQFUNC_OK

    def _take(self, chunk: bytes) -> int | None:
        self._body.append(chunk)
        self._size += len(chunk)
        return 0 if self._size > MAX_BODY else None  # a short count ends the transfer

    def _failure(self, code: int, request: Request) -> Outcome:
        if self._fault:
            return self._fault
        if code == pycurl.E_OPERATION_TIMEDOUT:
            return Outcome.TIMEOUT if self._is_connected() else Outcome.CONNECT_TIMEOUT
        if code == pycurl.E_COULDNT_CONNECT:
            failure = _CONNECT_FAILURES.get(self._curl.getinfo(pycurl.OS_ERRNO), Outcome.LOCAL_FAULT)
            return failure if failure is Outcome.REFUSED or _has_route(request) else Outcome.NO_ROUTE
        return _CURL_FAILURES.get(code, Outcome.NOT_HTTP if self._socket else Outcome.LOCAL_FAULT)

    def _certificate(self) -> str | None:
        chain = self._curl.getinfo(pycurl.INFO_CERTINFO) if self._inspect else None
        return dict(chain[0]).get("Cert") if chain else None

    def _is_connected(self) -> bool:
        try:
            return self._socket is not None and bool(self._socket.getpeername())
        except OSError:
            return False


def _has_route(request: Request) -> bool:
    """Connecting a UDP socket asks the routing table and sends nothing."""
    try:
        with socket.socket(
            socket.AF_INET6 if ":" in request.ip else socket.AF_INET, socket.SOCK_DGRAM
        ) as probe:
            probe.connect((request.ip, Origin.of(request.url).port))
    except OSError as error:
        return error.errno not in (errno.ENETUNREACH, errno.EHOSTUNREACH, errno.EADDRNOTAVAIL)
    return True
