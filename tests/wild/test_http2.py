"""Servers that speak HTTP/2 alone, each with its own way to turn HTTP/1.1 down, and one that speaks it badly."""

import contextlib
import socket
import socketserver
import ssl
import threading
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
import warcio
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

import webcensus
from tests.scenarios import Result, addresses, run_in
from tests.wild.cases import PAGE
from webcensus.lab import Lab, Port, World

DATA, HEADERS, RST_STREAM, SETTINGS, GOAWAY = 0, 1, 3, 4, 7
HTTP_1_1_REQUIRED = (13).to_bytes(4)
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"


def frame(kind, flags, stream, payload=b""):
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload


REFUSALS = {
    "alert.test": None,
    "closes.test": b"",
    "frames.test": frame(SETTINGS, 0, 0),
    "505.test": b"HTTP/1.1 505 No\r\nContent-Length: 0\r\n\r\n",
    "node.test": b"HTTP/1.0 403 Forbidden\r\n\r\nUnknown ALPN Protocol, expected `h2` to be available.",
    "plain.test": frame(SETTINGS, 0, 0),
}
SLOPPY = "sloppy.test"
DEMANDS = {
    "reset": lambda stream: frame(RST_STREAM, 0, stream, HTTP_1_1_REQUIRED),
    "away-before": lambda stream: frame(GOAWAY, 0, 0, max(0, stream - 2).to_bytes(4) + HTTP_1_1_REQUIRED),
    "away-after": lambda stream: frame(GOAWAY, 0, 0, stream.to_bytes(4) + HTTP_1_1_REQUIRED),
    "demand-lost": lambda _: b"",
}
# Each demands HTTP/1.1 in one way, for all paths or for the page alone.
DEMANDING = {f"{way}-{paths}.test": (way, paths) for way in DEMANDS for paths in ("all", "page")}
ROBOTS_TXT = bytes.fromhex("62c3c674a174f94f")  # its path, in the Huffman code of HPACK
HOMES = dict(zip([*REFUSALS, SLOPPY, *DEMANDING], addresses(), strict=False))


def speak_http2(connection, name):
    """Answer each request with the page, which as a robots.txt forbids nothing."""
    more_fields = b"\0\x0aconnection\x05close" * (name == SLOPPY)
    way, paths = DEMANDING.get(name, (None, None))
    connection.sendall(frame(SETTINGS, 0, 0))
    with connection.makefile("rb") as incoming:
        while head := incoming.read(9):
            payload = incoming.read(int.from_bytes(head[:3]))
            if head[3] == HEADERS:
                stream = int.from_bytes(head[5:])
                if paths == "all" or (way and ROBOTS_TXT not in payload):
                    connection.sendall(DEMANDS[way](stream))
                    if way in ("away-after", "demand-lost"):
                        return
                    continue
                fields = b"\x88\0\x06server\x05Caddy"  # HPACK: status 200, and one literal
                connection.sendall(
                    frame(HEADERS, 4, stream, fields + more_fields) + frame(DATA, 1, stream, PAGE)
                )


def handler(name, tls, connections):
    def handle(connection, *_):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            connections[name] += 1
            if name == "alert.test" and b"\2h2\x08http" not in connection.recv(4096, socket.MSG_PEEK):
                connection.recv(4096)
                connection.sendall(b"\x15\3\3\0\2\2\x78")  # no_application_protocol
                return
            if name != "plain.test":
                connection = stack.enter_context(tls.wrap_socket(connection, server_side=True))
            if connection.recv(len(PREFACE)) == PREFACE:
                speak_http2(connection, name)
            elif name not in REFUSALS:
                while connection.recv(4096):
                    connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(PAGE), PAGE))
            else:
                connection.recv(4096)
                connection.sendall(REFUSALS[name])

    return handle


def write_certificate(path):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.now(UTC), timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName(map(x509.DNSName, HOMES)), critical=False)
        .sign(key, hashes.SHA256())
    )
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    path.write_bytes(certificate.public_bytes(Encoding.PEM) + secret)


@pytest.fixture(scope="module")
def surveyed(tmp_path_factory):
    folder, world, connections = tmp_path_factory.mktemp("http2"), World(), Counter()
    write_certificate(pem := folder / "own.pem")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    tls.set_alpn_protocols(["h2"])
    for name, ip in HOMES.items():
        world.add(name, ip)
        world.set_ports(ip, http=Port.CLOSED, https=Port.CLOSED)
    with Lab(world) as lab, contextlib.ExitStack() as stack:
        for name, ip in HOMES.items():
            port = lab.endpoints.http_port if name == "plain.test" else lab.endpoints.https_port
            server = socketserver.TCPServer((ip, port), handler(name, tls, connections), False)
            server.allow_reuse_address = True
            stack.enter_context(server)
            server.server_bind()
            server.server_activate()
            threading.Thread(target=server.serve_forever, args=(0.02,)).start()
            stack.callback(server.shutdown)
        return run_in(lab, folder, HOMES, ca_file=str(pem), warc=True, workers=1), connections


def controls(result, name):
    return result.survey.query(f"FROM requests WHERE purpose = 'control' AND url LIKE '%//{name}%'").num_rows


@pytest.mark.parametrize("name", REFUSALS)
def test_the_page_comes_in_http2(surveyed, name):
    result, connections = surveyed
    assert result.facts(name, "outcome", "status", "title", "vendor") == ("ok", 200, "Shown", "Caddy")
    assert result.facts(name, "certificate", "complete") == (None if name == "plain.test" else "valid", True)
    assert result.hosts[name]["http_version"] == "HTTP/2"
    assert connections[name] - controls(result, name) == 1 + (name == "plain.test")


def test_a_response_that_http2_forbids_is_asked_for_again_in_the_older_version(surveyed):
    result, connections = surveyed
    assert result.facts(SLOPPY, "title", "http_version") == ("Shown", "HTTP/1.1")
    assert connections[SLOPPY] > 1


@pytest.mark.parametrize("name", DEMANDING)
def test_a_server_that_requires_the_older_version_is_asked_in_it(surveyed, name):
    result, connections = surveyed
    assert result.facts(name, "outcome", "title", "http_version") == ("ok", "Shown", "HTTP/1.1")
    assert connections[name] - controls(result, name) <= 3


def test_the_archive_holds_the_pages_for_us_and_for_others(surveyed, tmp_path):
    archive = surveyed[0].survey.path / "responses.warc.gz"
    with archive.open("rb") as stream:
        responses = (it for it in warcio.ArchiveIterator(stream) if it.rec_type == "response")
        read = Counter((it.http_headers.get_statuscode(), it.content_stream().read()) for it in responses)
    assert read == {("200", PAGE): 2 * len(HOMES)}
    imported = Result(webcensus.import_archives(archive, tmp_path / "in", workers=1, report=False), None)
    assert {imported.facts(name, "title", "vendor") for name in REFUSALS} == {("Shown", "Caddy")}
