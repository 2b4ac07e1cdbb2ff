"""One HTTP exchange on libcurl, to a pinned address, behind the guard."""

import asyncio
import errno
import math
import re
import socket
import ssl
import time
from collections.abc import Callable
from typing import Any

import certifi
import pycurl

from webcensus.net import responses
from webcensus.net.addresses import outgoing_socket
from webcensus.net.guard import Guard
from webcensus.net.handshakes import Handshakes
from webcensus.net.messages import (
    ACCEPT_ENCODING,
    ANY_LANGUAGE,
    IN_HANDSHAKE,
    KEEP_ALIVE,
    MAX_BODY,
    UNKNOWN_ISSUER,
    UNTRUSTED,
    Origin,
    Reply,
    Request,
    final_response,
)
from webcensus.net.options import NetworkOptions
from webcensus.net.responses import MemoryBudget, Spool, decoded
from webcensus.net.tls_log import TlsLog, pem, version_name
from webcensus.outcomes import Outcome

_E_HTTP2, _E_HTTP2_STREAM, _E_TOO_LARGE = 16, 92, 100
_CURL_FAILURES = {
    pycurl.E_PEER_FAILED_VERIFICATION: Outcome.BAD_CERTIFICATE,
    pycurl.E_SSL_CONNECT_ERROR: Outcome.TLS_FAILED,
    pycurl.E_SSL_CIPHER: Outcome.TLS_FAILED,
    pycurl.E_OK: Outcome.NO_RESPONSE,  # a 1xx response, and no other
    pycurl.E_GOT_NOTHING: Outcome.NO_RESPONSE,
    pycurl.E_RECV_ERROR: Outcome.NO_RESPONSE,
    pycurl.E_SEND_ERROR: Outcome.NO_RESPONSE,
    _E_HTTP2: Outcome.NO_RESPONSE,
    _E_HTTP2_STREAM: Outcome.NO_RESPONSE,
    pycurl.E_URL_MALFORMAT: Outcome.BAD_REDIRECT,
    pycurl.E_OUT_OF_MEMORY: Outcome.LOCAL_FAULT,
    pycurl.E_SSL_CACERT_BADFILE: Outcome.LOCAL_FAULT,
}
# A status line, a header or a transfer coding that libcurl will not take.
_REFUSALS = frozenset(
    {
        pycurl.E_UNSUPPORTED_PROTOCOL,
        pycurl.E_FTP_WEIRD_SERVER_REPLY,
        pycurl.E_BAD_CONTENT_ENCODING,
        _E_TOO_LARGE,
    }
)
# Browsers talk to a server without RFC 5746. libcurl has no option for that, and no code of its own for it.
_OLD_RENEGOTIATION = "unsafe legacy renegotiation"
# They also take a close without TLS's close_notify for the end of a body that has no length.
_NO_CLOSE_NOTIFY = re.compile("unexpected (TLS )?EOF", re.IGNORECASE)
_HTTP2_GREETING = re.compile(rb"\0\0.\x04\0\0\0\0\0", re.DOTALL)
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
    20: UNKNOWN_ISSUER,
    21: UNKNOWN_ISSUER,
}


class HttpConnection:
    """A libcurl handle with at most one open connection, which no other handle can borrow."""

    def __init__(
        self,
        multi: pycurl.AsyncCurlMulti,
        options: NetworkOptions,
        guard: Guard,
        budget: MemoryBudget,
        *,
        handshakes: Handshakes | None = None,
    ) -> None:
        self._multi, self._guard = multi, guard
        self.went_stale = False  # whether the server closed the kept connection under the last request
        self.refused_response = False  # whether libcurl gave up where `get_verbatim` may not
        self.wants_other_version = False  # whether the server may answer the last request in another HTTP
        self._handshakes = handshakes
        self._watch: Handshakes | None = None  # set while the socket's handshake is watched
        self._signature: str | None = None
        self._tls = False
        self._log = TlsLog()
        self._language = ANY_LANGUAGE
        self._options = options
        self._ca_file = options.ca_file or certifi.where()
        self._head = bytearray()
        self._body = Spool(MAX_BODY, budget)
        self._socket: socket.socket | None = None
        self._fault: Outcome | None = None
        self._on_send: Callable[[], None] | None = None
        self._pool: pycurl.CurlShare | None = None
        self._curl = curl = pycurl.Curl()
        settings: dict[int, Any] = {
            pycurl.USERAGENT: options.user_agent,
            pycurl.ACCEPT_ENCODING: ACCEPT_ENCODING,
            pycurl.HTTP_CONTENT_DECODING: False,
            pycurl.HTTP09_ALLOWED: True,
            pycurl.PROXY: "",  # or libcurl takes one from the environment, past the guard
            pycurl.NOSIGNAL: True,
            pycurl.TIMEOUT_MS: max(1, round(options.timeout * 1000)),
            pycurl.DNS_CACHE_TIMEOUT: 0,
            pycurl.BUFFERSIZE: 2**16,
            pycurl.CAINFO: self._ca_file,
            pycurl.CAPATH: None,  # with a directory set, libcurl parses the CA file for each connection
            pycurl.SSLVERSION: pycurl.SSLVERSION_TLSv1_0,
            pycurl.SSL_CIPHER_LIST: responses.CIPHERS,
            # In the order of browsers, whose first choice is the cheapest.
            pycurl.TLS13_CIPHERS: "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256",
            pycurl.SSL_EC_CURVES: "X25519:P-256:P-384:P-521",
            pycurl.SSL_SESSIONID_CACHE: False,
            pycurl.DEBUGFUNCTION: self._log.read,
            pycurl.OPENSOCKETFUNCTION: self._open_socket,
            pycurl.PREREQFUNCTION: self._about_to_send,
            pycurl.HEADERFUNCTION: self._head.extend,
            pycurl.WRITEFUNCTION: self._body.take,
        }
        for option, value in settings.items():
            curl.setopt(option, value)

    def ask_in(self, language: str) -> None:
        """Set the Accept-Language line of the requests that follow."""
        self._language = language

    async def get(
        self,
        request: Request,
        *,
        keep_open: bool,
        on_send: Callable[[], None],
        other_version: bool = False,
        connect_within: float = math.inf,
    ) -> Reply:
        """Call `hang_up` before a request to another origin or address.

        Like a browser, it offers HTTP/2 over TLS alone. `other_version` turns that around. A connection
        may take half of the time-out, or `connect_within` seconds if that is less.
        """
        curl = self._curl
        if keep_open and self._pool is None:
            # A pool of its own is the one way to close a kept connection at a time of our choosing.
            self._pool = pycurl.CurlShare()
            self._pool.setopt(pycurl.SH_SHARE, pycurl.LOCK_DATA_CONNECT)
            curl.setopt(pycurl.SHARE, self._pool)
        ip = f"[{request.ip}]" if ":" in request.ip else request.ip
        curl.setopt(pycurl.URL, request.url)
        curl.setopt(pycurl.CONNECT_TO, [f"::{ip}:"])
        curl.setopt(pycurl.HTTPHEADER, [*request.own_lines(), self._language, KEEP_ALIVE])
        curl.setopt(pycurl.COOKIE, request.cookie.encode("latin-1") or None)
        curl.setopt(pycurl.FORBID_REUSE, not keep_open)
        curl.setopt(
            pycurl.CONNECTTIMEOUT_MS, math.ceil(1000 * min(self._options.timeout / 2, connect_within))
        )
        curl.setopt(pycurl.SSL_VERIFYPEER, request.verify)
        curl.setopt(pycurl.SSL_VERIFYHOST, 2 if request.verify else 0)
        self._on_send = on_send
        self._fault = None
        self.went_stale = self.refused_response = self.wants_other_version = False
        self._signature = None
        self._tls = request.url.startswith("https:")
        offer_http2 = self._tls != other_version
        is_kept = self._socket is not None
        self._log.chose_http2 &= is_kept
        curl.setopt(pycurl.VERBOSE, self._tls and not is_kept)
        newer = pycurl.CURL_HTTP_VERSION_2TLS if self._tls else pycurl.CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE
        curl.setopt(pycurl.HTTP_VERSION, newer if offer_http2 else pycurl.CURL_HTTP_VERSION_1_1)
        # In the common pool, libcurl would add a stream to another handle's connection.
        curl.setopt(pycurl.FRESH_CONNECT, offer_http2 and self._pool is None)
        began = time.time()
        code, message = pycurl.E_OK, ""
        try:
            await self._multi.add_handle(curl)
        except pycurl.error as error:
            code, message = int(error.args[0]), str(error)
        self.refused_response = _OLD_RENEGOTIATION in message
        reply = self._reply(code, message, request)
        is_http2 = self._log.chose_http2 if self._tls else offer_http2
        # HTTP/2 forbids much that sloppy servers send. A server may also demand HTTP/1.1, and close so quickly that
        # the demand is lost.
        was_dropped = reply.failure is Outcome.NO_RESPONSE and not (is_kept and self.went_stale)
        if is_http2 and (was_dropped or code in (_E_HTTP2, _E_HTTP2_STREAM, *_REFUSALS)):
            self.wants_other_version = self._tls
            self.refused_response = False
        return reply._replace(
            time=began,
            seconds=time.time() - began,
            signature=self._signature,
            certificate=self._log.take_certificates(with_chain=not request.verify),
            tls=self._log.version,
        )

    async def get_verbatim(self, request: Request, *, on_send: Callable[[], None]) -> Reply:
        """Like `get`, on a connection of its own and without libcurl."""
        self.hang_up()
        self.went_stale = self.refused_response = self.wants_other_version = False
        began = time.time()
        failure = self._new_socket(request.ip)
        shown = version = None

        def sending(tls: ssl.SSLObject | None) -> None:
            nonlocal shown, version
            version = version_name(tls.version() or "") if tls else None
            # An unverified one is judged by the rest of its chain, which Python gives only from 3.13.
            if tls and request.verify and (own := tls.getpeercert(binary_form=True)):
                shown = pem(own)
            on_send()

        if failure is None and self._socket is not None:
            try:
                async with asyncio.timeout(self._options.timeout):
                    message = request.head(self._options.user_agent, "Connection: close", self._language)
                    await responses.exchange(
                        self._socket, request, message, self._body, sending, self._ca_file
                    )
            except ssl.SSLCertVerificationError as error:
                detail = _CERTIFICATE_FAULTS.get(error.verify_code, UNTRUSTED)
                return Reply(Outcome.BAD_CERTIFICATE, complete=False, detail=detail, time=began)
            except OSError as error:
                failure = Outcome.TIMEOUT if isinstance(error, TimeoutError) else Outcome.NO_RESPONSE
        try:
            received = self._body.drain()
        except OSError:
            received, failure = b"", Outcome.LOCAL_FAULT
        reply = Reply(failure) if failure and not received else responses.parse(received, ended=not failure)
        return reply._replace(time=began, seconds=time.time() - began, certificate=shown, tls=version)

    def _reply(self, code: int, message: str, request: Request) -> Reply:
        head, after_head = final_response(bytes(self._head))
        self._head.clear()
        try:
            body = self._body.drain()
        except OSError:
            return Reply(Outcome.LOCAL_FAULT)
        if code != pycurl.E_OK and not body:
            bad_chunks = code == pycurl.E_RECV_ERROR and b"chunked" in head.lower()
            self.refused_response |= bad_chunks or code in _REFUSALS
        ended = code == pycurl.E_OK or (
            bool(_NO_CLOSE_NOTIFY.search(message)) and Reply(None, head).ends_at_close
        )
        if head:
            return decoded(Reply(None, head, body, ended and after_head is not None), "content-encoding")
        if body:  # libcurl took it for HTTP/0.9
            self.wants_other_version = not self._tls and bool(_HTTP2_GREETING.match(body))
            return responses.parse(body, ended=ended)
        failure = self._failure(code, request)
        detail = None
        if failure is Outcome.BAD_CERTIFICATE:
            detail = _CERTIFICATE_FAULTS.get(self._curl.getinfo(pycurl.SSL_VERIFYRESULT), UNTRUSTED)
        elif self._tls and self._on_send and failure in (Outcome.TIMEOUT, Outcome.NO_RESPONSE):
            detail = IN_HANDSHAKE
        return Reply(failure, complete=False, detail=detail)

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
        self._log.clear()
        if self._socket is not None:
            if self._watch is not None:
                self._watch.release(self._socket)
            self._socket.close()
            self._socket = self._watch = None

    def _open_socket(self, _purpose: int, address: Any) -> socket.socket | int:
        """libcurl dials nothing but the sockets that it gets here. It works on a duplicate of ours."""
        self._close_socket()
        self.went_stale = self._on_send is None  # libcurl would send again at once, out of turn
        self._fault = Outcome.NO_RESPONSE if self.went_stale else self._new_socket(address.addr[0])
        if self._fault or self._socket is None:
            return pycurl.SOCKET_BAD
        if self._handshakes is not None and self._handshakes.watch(self._socket, *address.addr[:2]):
            self._watch = self._handshakes
        return self._socket

    def _new_socket(self, ip: str) -> Outcome | None:
        """Make the socket with which to dial an address, or give the reason not to."""
        if refusal := self._guard.against_address(ip):
            return refusal
        try:
            self._socket = outgoing_socket(ip, self._options.source_address)
        except OSError as error:
            return Outcome.NO_ROUTE if error.errno == errno.EAFNOSUPPORT else Outcome.LOCAL_FAULT
        return None

    def _about_to_send(self, ip: str, _local_ip: str, _port: int, _local_port: int) -> int:
        if self._watch is not None and self._socket is not None:
            self._signature = self._watch.finish(self._socket, ip, fresh=not self._tls)
            self._watch = None
        if self._on_send is not None:
            self._on_send()
            self._on_send = None
        return pycurl.PREREQFUNC_OK

    def _failure(self, code: int, request: Request) -> Outcome:
        if self._fault:
            return self._fault
        if code == pycurl.E_OPERATION_TIMEDOUT:
            return Outcome.TIMEOUT if self._is_connected() else Outcome.CONNECT_TIMEOUT
        if code == pycurl.E_COULDNT_CONNECT:
            failure = _CONNECT_FAILURES.get(self._curl.getinfo(pycurl.OS_ERRNO), Outcome.LOCAL_FAULT)
            return failure if failure is Outcome.REFUSED or _has_route(request) else Outcome.NO_ROUTE
        return _CURL_FAILURES.get(code, Outcome.NOT_HTTP if self._socket else Outcome.LOCAL_FAULT)

    def _is_connected(self) -> bool:
        try:
            return self._socket is not None and bool(self._socket.getpeername())
        except OSError:
            return False


def _has_route(request: Request) -> bool:
    """Connecting a UDP socket asks the routing table and sends nothing."""
    family = socket.AF_INET6 if ":" in request.ip else socket.AF_INET
    try:
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect((request.ip, Origin.of(request.url).port))
    except OSError as error:
        return error.errno not in (errno.ENETUNREACH, errno.EHOSTUNREACH, errno.EADDRNOTAVAIL)
    return True
