import ssl
import time

import pytest

from tests.lab.clients import ask, dial, get, read_to_end
from webcensus.lab import (
    Certificate,
    Delay,
    Drip,
    Endless,
    Hang,
    InTurn,
    Lab,
    Page,
    Port,
    Raw,
    Reset,
    Response,
    Site,
    World,
    redirect,
)

HERE = "127.1.0.1"
GET = b"GET / HTTP/1.1\r\nHost: a.test\r\n\r\n"
both_schemes = pytest.mark.parametrize("scheme", ["http", "https"])


def lab_of(*front, **site):
    world = World()
    world.add("a.test", HERE, Site(*front, **site))
    return Lab(world)


@both_schemes
def test_one_connection_carries_several_requests_and_each_is_logged(scheme):
    with lab_of(Page(1, "Hello"), server="Apache", robots="User-agent: *") as lab:
        before = time.monotonic()
        with dial(lab, HERE, scheme, "a.test") as sock:
            assert ask(sock, "a.test", "/robots.txt").body == b"User-agent: *"
            assert ask(sock, "a.test", method="HEAD").status == 200
            front = ask(sock, "A.test:8080")
        assert get(lab, HERE, "a.test", "/other", scheme).status == 404
    assert front.getheader("Server") == "Apache"
    assert b"<title>Hello</title>" in front.body
    assert [(r.method, r.path, r.connection) for r in lab.log.requests] == [
        ("GET", "/robots.txt", 1),
        ("HEAD", "/", 1),
        ("GET", "/", 1),
        ("GET", "/other", 2),
    ]
    request = lab.log.requests[2]
    assert (request.address, request.scheme, request.host) == (HERE, scheme, "a.test")
    assert request.sni == ("a.test" if scheme == "https" else None)
    assert request.header("host") == "A.test:8080"
    assert before < request.time < time.monotonic()


def test_routes_by_scheme_query_and_catch_all():
    routes = {"/s": Response(201), "/s?q=1": Response(202)}
    with lab_of(
        server=None, routes=routes, http={"/": redirect("https://a.test/")}, catch_all=Response(410)
    ) as lab:
        moved = get(lab, HERE, "a.test")
        assert (moved.status, moved.getheader("Location")) == (301, "https://a.test/")
        assert moved.getheader("Server") is None
        assert get(lab, HERE, "a.test", scheme="https").status == 200
        paths = ["/s?q=2", "/s?q=1", "/else", "/robots.txt"]
        assert [get(lab, HERE, "a.test", path).status for path in paths] == [201, 202, 410, 404]


def test_a_name_is_served_at_its_own_addresses_only():
    world = World()
    world.add("a.test", HERE, Site(server="A"))
    world.add("www.a.test", cname="a.test")
    world.add("own.test", site=Site(server="Own"), cname="a.test")
    world.add("*.b.test", "127.1.0.2", Site(server="B"))
    with Lab(world) as lab:
        assert get(lab, HERE, "www.a.test", scheme="https").getheader("Server") == "A"
        assert get(lab, HERE, "own.test", scheme="https").getheader("Server") == "Own"
        assert get(lab, "127.1.0.2", "x.y.b.test", scheme="https").getheader("Server") == "B"
        assert get(lab, "127.1.0.2", "a.test").status == 421
        with pytest.raises(ssl.SSLCertVerificationError):
            dial(lab, "127.1.0.2", "https", "a.test")


@pytest.mark.parametrize(
    ("kind", "complaint"),
    [
        (Certificate.EXPIRED, "expired"),
        (Certificate.SELF_SIGNED, "self.signed"),
        (Certificate.OTHER_NAME, "mismatch"),
    ],
)
def test_bad_certificates_fail_for_their_own_reason(kind, complaint):
    with lab_of(certificate=kind) as lab:
        with pytest.raises(ssl.SSLCertVerificationError, match=complaint):
            dial(lab, HERE, "https", "a.test")
        assert get(lab, HERE, "a.test", scheme="https", verify=False).status == 200


def test_without_a_certificate_the_handshake_fails():
    with lab_of(certificate=Certificate.NONE) as lab, pytest.raises(ssl.SSLError, match="UNRECOGNIZED_NAME"):
        dial(lab, HERE, "https", "a.test", verify=False)
    assert lab.log.connections[HERE] == 1


def test_a_client_that_sends_no_name_gets_a_strangers_certificate():
    with lab_of() as lab, dial(lab, HERE, "https", verify=False) as sock:
        assert b"someone-else.invalid" in sock.getpeercert(binary_form=True)


@pytest.mark.parametrize("address", [HERE, "127.0.0.1"])
def test_closed_and_silent_ports(address):
    world = World()
    world.add("a.test", address)
    world.set_ports(address, http=Port.CLOSED, https=Port.SILENT)
    with Lab(world) as lab:
        with pytest.raises(ConnectionRefusedError):
            dial(lab, address)
        with pytest.raises(TimeoutError, match=r"^timed out"):  # the connect, not the handshake
            dial(lab, address, "https", "a.test", timeout=0.2)


@both_schemes
def test_raw_bytes_arrive_untouched_and_then_a_clean_close(scheme):
    data = b"HTTP/1.0 200\nServer: \xff\n\n" + b"x" * 3_000_000
    with lab_of(Raw(data)) as lab, dial(lab, HERE, scheme, "a.test") as sock:
        sock.sendall(GET)
        assert read_to_end(sock) == data


@both_schemes
def test_an_endless_body_does_not_starve_other_requests(scheme):
    with lab_of(Endless()) as lab, dial(lab, HERE, scheme, "a.test") as sock, sock.makefile("rb") as stream:
        sock.sendall(GET)
        assert len(stream.read(10_000_000)) == 10_000_000
        assert get(lab, HERE, "a.test", "/other").status == 404


def test_drip_hang_and_reset():
    with lab_of(Drip(0.02, head=b"")) as lab, dial(lab, HERE) as sock, sock.makefile("rb") as stream:
        sock.sendall(GET)
        assert stream.read(5) == b"....."
        assert time.monotonic() - lab.log.requests[0].time > 0.08
    with lab_of(Hang()) as lab, dial(lab, HERE, timeout=0.2) as sock, pytest.raises(TimeoutError):
        ask(sock, "a.test")
    with lab_of(Reset(b"HTTP/1.1 2")) as lab, dial(lab, HERE) as sock:
        sock.sendall(GET)
        assert sock.recv(100) == b"HTTP/1.1 2"
        with pytest.raises(ConnectionResetError):
            sock.recv(100)


def test_handlers_answer_in_order_on_a_kept_connection():
    with lab_of(InTurn(Delay(0.1, Response(429)), Response(200))) as lab, dial(lab, HERE) as sock:
        post = b"POST / HTTP/1.1\r\nHost: a.test\r\nContent-Length: 3\r\n\r\nq=1"
        sock.sendall(post + GET + GET.replace(b"\r\n\r\n", b"\r\nConnection: close\r\n\r\n"))
        replies = read_to_end(sock).split(b"HTTP/1.1 ")[1:]
    assert [reply[:3] for reply in replies] == [b"429", b"200", b"200"]
    assert [request.method for request in lab.log.requests] == ["POST", "GET", "GET"]
    assert lab.log.requests[1].time - lab.log.requests[0].time > 0.09


@pytest.mark.parametrize("garbage", [b"nonsense\r\n\r\n", b"x" * 66_000], ids=["malformed", "too long"])
def test_a_bad_request_gets_400(garbage):
    with lab_of() as lab, dial(lab, HERE) as sock:
        sock.sendall(garbage)
        assert sock.recv(12) == b"HTTP/1.1 400"


def test_a_handler_that_raises_fails_the_block():
    async def broken(request, wire):
        raise KeyError("typo")

    with pytest.raises(KeyError, match="typo"), lab_of(broken) as lab, dial(lab, HERE) as sock:
        sock.sendall(GET)
        read_to_end(sock)


def test_peak_counts_connections_that_overlap_and_no_others():
    with lab_of() as lab:
        for _ in range(200):
            dial(lab, HERE).close()
        get(lab, HERE, "a.test")
        assert (lab.log.connections[HERE], lab.log.peak_connections[HERE]) == (201, 1)
        with dial(lab, HERE) as one, dial(lab, HERE, "https", "a.test") as two, dial(lab, HERE) as three:
            for sock in (one, two, three):
                ask(sock, "a.test")
        assert lab.log.peak_connections[HERE] == 3
