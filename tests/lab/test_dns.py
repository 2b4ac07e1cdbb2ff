import socket

import pytest

from tests.lab.clients import look_up
from webcensus.lab import DnsFault, Lab, World


def test_addresses_cnames_and_wildcards():
    world = World()
    world.add("a.test", ["127.1.0.2", "127.1.0.1", "2001:db8::1"])
    world.add("WWW.a.test.", cname="A.test.")
    world.add("*.a.test", "127.1.0.3")
    world.add("dangling.test", cname="gone.test")
    world.add("ping.test", cname="pong.test")
    world.add("pong.test", cname="ping.test")
    with Lab(world) as lab:
        assert look_up(lab, "A.Test") == ["127.1.0.2", "127.1.0.1"]
        assert look_up(lab, "www.a.test", "AAAA") == ["a.test", "2001:db8::1"]
        assert look_up(lab, "any.thing.a.test") == ["127.1.0.3"]
        assert look_up(lab, "any.a.test", "AAAA") == "ARES_ENODATA"
        assert look_up(lab, "unknown.test") == "ARES_ENOTFOUND"
        assert look_up(lab, "dangling.test") == "ARES_ENOTFOUND"
        assert look_up(lab, "ping.test") == ["pong.test", "ping.test"]


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (DnsFault.NXDOMAIN, "ARES_ENOTFOUND"),
        (DnsFault.NO_DATA, "ARES_ENODATA"),
        (DnsFault.SERVFAIL, "ARES_ESERVFAIL"),
        (DnsFault.REFUSED, "ARES_EREFUSED"),
        (DnsFault.DROPPED, "ARES_ETIMEOUT"),
    ],
)
def test_faults(fault, error):
    world = World()
    world.add("a.test", "127.1.0.1", fault=fault)
    with Lab(world) as lab:
        assert look_up(lab, "a.test", timeout=0.3) == error


def test_a_name_recovers_for_each_record_type_apart():
    world = World()
    world.add("a.test", "127.1.0.1", fault=DnsFault.SERVFAIL, recovers_after=2)
    with Lab(world) as lab:
        assert [look_up(lab, "a.test") for _ in range(3)] == [
            "ARES_ESERVFAIL",
            "ARES_ESERVFAIL",
            ["127.1.0.1"],
        ]
        assert look_up(lab, "a.test", "AAAA") == "ARES_ESERVFAIL"


@pytest.mark.parametrize(("count", "truncated"), [(1, True), (40, False)])
def test_a_truncated_or_long_answer_comes_over_tcp(count, truncated):
    addresses = [f"127.1.0.{n + 1}" for n in range(count)]
    world = World()
    world.add("a.test", addresses, truncated=truncated)
    with Lab(world) as lab:
        assert look_up(lab, "a.test") == addresses
    assert [(q.name, q.type, q.tcp) for q in lab.log.queries] == [
        ("a.test", "A", False),
        ("a.test", "A", True),
    ]


def test_an_outage_begins_and_ends_while_running():
    world = World()
    world.add("a.test", "127.1.0.1")
    with Lab(world) as lab:
        lab.dns.outage = True
        assert look_up(lab, "a.test", timeout=0.3) == "ARES_ETIMEOUT"
        lab.dns.outage = False
        assert look_up(lab, "a.test") == ["127.1.0.1"]


def test_loss_drops_its_share_and_garbage_is_ignored():
    query = b"\0\1\1\0\0\1\0\0\0\0\0\0\1a\4test\0\0\1\0\1"
    with Lab(World()) as lab, socket.socket(type=socket.SOCK_DGRAM) as sock:
        lab.dns.loss = 0.3
        sock.connect(("127.0.0.1", lab.endpoints.dns_port))
        sock.settimeout(0.5)
        for packet in [b"x", query[:15], *[query] * 100]:
            sock.send(packet)
        replies = []
        with pytest.raises(TimeoutError):
            replies.extend(iter(lambda: sock.recv(512), None))
    assert len(lab.log.queries) == 100
    assert 55 <= len(replies) <= 85


def test_contradictory_hosts_are_refused():
    with pytest.raises(ValueError, match="both addresses and a CNAME"):
        World().add("a.test", "127.1.0.1", cname="b.test")
    with pytest.raises(ValueError, match="no fault"):
        World().add("a.test", "127.1.0.1", recovers_after=1)
