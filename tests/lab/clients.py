"""Plain clients for the lab's own sockets, independent of the product's network layer."""

import asyncio
import http.client
import socket
import ssl
from functools import cache

import aiodns
import pycares


@cache
def trusting(ca_file):
    context = ssl.create_default_context(cafile=ca_file)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    return context


@cache
def unverified():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context


def dial(lab, address, scheme="http", name=None, *, verify=True, timeout=5):
    port = lab.endpoints.https_port if scheme == "https" else lab.endpoints.http_port
    sock = socket.create_connection((address, port), timeout)
    # Else the first request waits 40 ms for the acknowledgement of the handshake's last message.
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if scheme == "http":
        return sock
    context = trusting(lab.endpoints.ca_file) if verify else unverified()
    return context.wrap_socket(sock, server_hostname=name, suppress_ragged_eofs=False)


def ask(sock, name, path="/", method="GET"):
    sock.sendall(f"{method} {path} HTTP/1.1\r\nHost: {name}\r\n\r\n".encode())
    response = http.client.HTTPResponse(sock, method=method)
    response.begin()
    response.body = response.read()
    return response


def get(lab, address, name, path="/", scheme="http", *, verify=True):
    with dial(lab, address, scheme, name, verify=verify) as sock:
        return ask(sock, name, path)


def read_to_end(sock):
    return b"".join(iter(lambda: sock.recv(65536), b""))


def look_up(lab, name, kind="A", *, timeout=2):
    """The answer's addresses and CNAME targets in order, or the name of c-ares's error."""

    async def query():
        async with aiodns.DNSResolver([lab.endpoints.resolver], timeout=timeout, tries=1) as resolver:
            try:
                result = await resolver.query_dns(name, kind)
            except aiodns.error.DNSError as error:
                return pycares.errno.errorcode[error.args[0]]
        return [getattr(record.data, "addr", None) or record.data.cname for record in result.answer]

    return asyncio.run(query())
