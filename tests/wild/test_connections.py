"""Old and careless TLS, odd addresses, and a machine that runs short."""

import asyncio
import errno
import socket
import subprocess
import tempfile

import pytest

import webcensus
from tests.scenarios import Result, addresses, command, exactly, write_list
from tests.wild.cases import OK, PAGE, SHOWN, Cases
from webcensus.lab import Certificate, Delay, Lab, Page, Port, Raw, Response, Site, World
from webcensus.net.addresses import outgoing_socket
from webcensus.net.client import Requester, open_client
from webcensus.net.messages import IN_HANDSHAKE, Request
from webcensus.net.options import NetworkOptions
from webcensus.net.responses import MemoryBudget

CASES, THERE = Cases(), Response(200, PAGE)
SLOPPY = Raw(OK + b"stray\r\n\r\n" + PAGE)

for label, site, certificate in (
    ("old-tls", Site(THERE), "valid"),
    ("old-sloppy", Site(SLOPPY), "valid"),
    ("old-expired", Site(THERE, certificate=Certificate.EXPIRED), "expired"),
):
    ip = CASES.add(label, site, certificate=certificate, **SHOWN)
    CASES.world.old_tls.add(ip)
    CASES.world.set_ports(ip, http=Port.CLOSED)
CASES.add("no-close-notify", Raw(OK + b"\r\n" + PAGE, abrupt=True), certificate="valid", **SHOWN)


async def wants_language(request, wire):
    return THERE if (request.header("accept-language") or "")[:2].isalpha() else Response(500)


async def picks_language(request, wire):
    title = "Welcome" if "en" in (request.header("accept-language") or "") else "Welkom"
    return Response(200, f"<title>{title}</title>".encode() + PAGE)


CASES.add("wants-language", wants_language)
CASES.add("picks-language", picks_language, title="Welkom")
DEFAULT = {"/": Response(200, "<title>Default</title>It works!")}
for label, certificate, facts in (
    ("no-intermediate", Certificate.NO_INTERMEDIATE, {"certificate": "incomplete_chain", **SHOWN}),
    ("private-issuer", Certificate.PRIVATE_ISSUER, {"certificate": "untrusted", "title": "Default"}),
):
    CASES.add(label, Site(THERE, http=DEFAULT, certificate=certificate), **facts)
SILENT = next(CASES.free)
CASES.add("first-silent", THERE, [SILENT, next(CASES.free)])
CASES.world.set_ports(SILENT, http=Port.SILENT, https=Port.SILENT)
CASES.add("ipv6-only", THERE, "2001:db8::1", outcome="out_of_range", could_not_tell=True)
CASES.world.add("*.wild.test", next(CASES.free), Site(THERE))
CASES.expected |= {f"n{n}.wild.test": SHOWN for n in range(9)}


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return CASES.run(tmp_path_factory, timeout=2)


@pytest.mark.parametrize("name", CASES.expected)
def test_case(result, name):
    CASES.check(result, name)


def test_an_incomplete_chain_costs_no_further_request(result):
    asked = [(it.scheme, it.path) for it in result.requests if it.host == "no-intermediate.test"]
    assert asked == [("https", "/robots.txt"), ("https", "/")]


def test_a_wildcard_inflates_sites_and_not_domains(result):
    summary = result.survey.summary("wild.test")
    assert (summary["sites"], summary["domains"]) == (exactly(9), exactly(1))


async def ask(url, ip, connect_within=60, **options):
    async with open_client(NetworkOptions(within=("127.0.0.0/8", "::1/128"), timeout=3, **options)) as client:
        requester = Requester(client, connect_within=connect_within)
        reply = await requester.get(Request(url, ip))
        requester.hang_up()
        return reply


async def ask_own_server(scheme, ip, serve, **options):
    async with await asyncio.start_server(serve, ip, 0) as server:
        return await ask(f"{scheme}://a.test:{server.sockets[0].getsockname()[1]}/", ip, **options)


@pytest.mark.parametrize(("connect_within", "failure"), [(0.1, "timeout"), (60, "tls_failed")])
def test_a_line_may_wait_less_for_a_connection_than_the_run_does(connect_within, failure):
    async def close_late(_reader, writer):
        await asyncio.sleep(0.7)
        writer.close()

    reply = asyncio.run(ask_own_server("https", "127.0.0.1", close_late, connect_within=connect_within))
    assert reply.failure == failure


def sends(data):
    async def serve(reader, writer):
        await reader.read(4096)
        writer.write(data)
        writer.close()

    return serve


@pytest.mark.parametrize("data", [OK + b"\r\n" + PAGE, SLOPPY.data])
def test_a_page_comes_over_ipv6(data):
    assert asyncio.run(ask_own_server("http", "::1", sends(data))).body == PAGE


@pytest.mark.parametrize(("ip", "source"), [("127.0.0.1", "127.0.0.9"), ("::1", "::1")])
def test_a_source_address_takes_no_port_until_it_connects(ip, source):
    peers = []

    async def serve(reader, writer):
        peers.append(writer.get_extra_info("peername")[0])
        await sends(OK + b"\r\n" + PAGE)(reader, writer)

    sources = ("127.0.0.9", "::1")
    with outgoing_socket(ip, sources) as ours:
        assert ours.getsockname()[:2] == (source, 0)
    assert asyncio.run(ask_own_server("http", ip, serve, source_address=sources)).body == PAGE
    assert peers == [source]


def test_both_ways_to_ask_send_what_the_archive_records_and_a_cookie_s_own_bytes():
    heard, options = [], NetworkOptions(within=("127.0.0.0/8",))

    async def serve(reader, writer):
        heard.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(SLOPPY.data)
        writer.close()

    async def ask_with_cookie():
        async with (
            await asyncio.start_server(serve, "127.0.0.1", 0) as server,
            open_client(options) as client,
        ):
            url = f"http://a.test:{server.sockets[0].getsockname()[1]}/"
            request = Request(url, "127.0.0.1", cookie="a=\xe9; b=\xc3\xa9")
            await Requester(client).get(request)
            return request.head(options.user_agent)

    recorded = asyncio.run(ask_with_cookie())
    assert heard == [recorded, recorded.replace(b"keep-alive", b"close")]
    assert b"\r\nCookie: a=\xe9; b=\xc3\xa9\r\n" in recorded


def test_a_handshake_that_hangs_is_told_from_a_request_that_does():
    options = NetworkOptions(within=("127.0.0.0/8",), timeout=0.3)

    async def ask_both(port):
        async with open_client(options) as client:
            asked = (Request(f"{it}://a.test:{port}/", "127.0.0.1") for it in ("https", "http"))
            return await asyncio.gather(*(Requester(client).get(request) for request in asked))

    with socket.create_server(("127.0.0.1", 0)) as server:
        replies = asyncio.run(ask_both(server.getsockname()[1]))
    assert [(it.failure, it.detail) for it in replies] == [("timeout", IN_HANDSHAKE), ("timeout", None)]


def test_without_ipv6_we_could_not_tell(monkeypatch):
    class Ipv4Only(socket.socket):
        def __init__(self, family=socket.AF_INET, *more, **named):
            if family == socket.AF_INET6:
                raise OSError(errno.EAFNOSUPPORT, "not supported")
            super().__init__(family, *more, **named)

    with socket.create_server(("::1", 0), family=socket.AF_INET6) as server:
        monkeypatch.setattr(socket, "socket", Ipv4Only)
        failure = asyncio.run(ask(f"http://a.test:{server.getsockname()[1]}/", "::1")).failure
    assert (failure, failure.could_not_tell) == ("no_route", True)


def test_a_full_disk_under_a_large_body_is_our_fault(monkeypatch):
    monkeypatch.setattr("webcensus.net.client.MemoryBudget", lambda: MemoryBudget(len(PAGE) * 1000))
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: open("/dev/full", "wb"))  # noqa: SIM115, PTH123
    reply = asyncio.run(ask_own_server("http", "127.0.0.1", sends(OK + b"\r\n" + PAGE * 3000)))
    assert (reply.failure, reply.may_pass) == ("local_fault", True)


def test_a_server_without_secure_renegotiation_is_asked_again_and_not_turned_down():
    alerts = []

    async def serve(reader, writer):
        await reader.read(4096)
        hello = b"\2\0\0\x26\3\3" + bytes(32) + b"\0\xc0\x2f\0"  # TLS 1.2, and no extension at all
        writer.write(b"\x16\3\3\0\x2a" + hello)
        alerts.append(False)
        alerts[-1] = await reader.read(1) == b"\x15"
        writer.close()

    asyncio.run(ask_own_server("https", "127.0.0.1", serve))
    assert (alerts[0], any(alerts[1:]), len(alerts)) == (True, False, 2)


@pytest.mark.parametrize(
    ("certificate", "verify", "found"),
    [
        (Certificate.VALID, True, (None, None)),
        (Certificate.EXPIRED, True, ("bad_certificate", "expired")),
        (Certificate.OTHER_NAME, True, ("bad_certificate", "wrong_name")),
        (Certificate.SELF_SIGNED, False, (None, None)),
    ],
)
def test_the_second_way_to_ask_judges_certificates_too(certificate, verify, found):
    async def ask_verbatim(endpoints):
        options = NetworkOptions(within=("127.0.0.0/8",), ca_file=str(endpoints.ca_file))
        async with open_client(options) as client:
            client.idle.append(client.connection())
            request = Request(f"https://a.test:{endpoints.https_port}/", "127.1.0.1", verify)
            return await client.idle[0].get_verbatim(request, on_send=lambda: None)

    world = World()
    world.add("a.test", "127.1.0.1", Site(THERE, certificate=certificate))
    with Lab(world) as lab:
        reply = asyncio.run(ask_verbatim(lab.endpoints))
    assert (reply.failure, reply.detail) == found
    assert bool(reply.certificate) == (certificate is Certificate.VALID)


@pytest.mark.long
def test_few_descriptors_slow_a_run_and_change_nothing(tmp_path):
    world, names = World(), [f"n{n}.test" for n in range(95)]
    for name, ip in zip(names, addresses(), strict=False):
        world.add(name, ip, Site(Delay(0.1, Page())))
    with Lab(world) as lab:
        run = command("run", write_list(tmp_path, names), "--out", tmp_path / "survey", *lab.arguments)
        subprocess.run(
            ["sh", "-c", 'ulimit -n 160; exec "$@"', "-", *run, "--per-ip-rate=500"], check=True, timeout=100
        )
    result = Result(webcensus.open_survey(tmp_path / "survey"), lab.log)
    assert result.total("active_sites") == exactly(95)
    assert result.survey.query("FROM requests WHERE failure NOTNULL").num_rows == 0
