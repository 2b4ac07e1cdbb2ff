import asyncio

import pycurl
import pytest

from webcensus.lab import Lab, World
from webcensus.net.addresses import in_order, owner_key
from webcensus.net.guard import Guard
from webcensus.net.http import HttpConnection
from webcensus.net.messages import Request
from webcensus.net.options import NetworkOptions
from webcensus.net.responses import MemoryBudget

NOT_PUBLIC = """
    0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 169.254.169.254 172.31.255.255 192.0.0.8 192.168.0.1 198.19.0.1
    224.0.0.1 255.255.255.255 :: ::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1:: 2001::1 fc00::1
    fe80::1 ff02::1 2001:db8::1
"""


@pytest.mark.parametrize("ip", NOT_PUBLIC.split())
def test_by_default_only_public_unicast_passes(ip):
    assert Guard(NetworkOptions()).against_address(ip) == "private_address"


@pytest.mark.parametrize(
    ("inside", "beside"),
    [
        ("168.63.129.16", "168.63.129.17"),
        ("::ffff:168.63.129.16", "::ffff:168.63.129.15"),
        ("161.26.0.10", "161.27.0.0"),
        ("166.11.255.255", "166.12.0.0"),
        ("199.36.153.4", "199.36.153.3"),
        ("199.36.153.11", "199.36.153.12"),
        ("2600:2d00:2:2000::", "2600:2d00:2:2100::"),
    ],
)
def test_a_cloud_s_own_services_are_not_public(inside, beside):
    guard = Guard(NetworkOptions())
    assert (guard.against_address(inside), guard.against_address(beside)) == ("private_address", None)


@pytest.mark.parametrize(
    "ip", ["9.255.255.255", "11.0.0.0", "172.32.0.0", "223.255.255.255", "2a00::1", "::ffff:11.0.0.1"]
)
def test_public_addresses_pass(ip):
    assert Guard(NetworkOptions()).against_address(ip) is None


def test_within_replaces_the_default_and_exclusions_win():
    guard = Guard(NetworkOptions(within=("10.0.0.0/8",), excluded_ranges=("10.9.0.0/16",)))
    verdicts = map(guard.against_address, ["10.1.0.1", "::ffff:10.9.0.1", "11.0.0.1", "::a01:1"])
    assert list(verdicts) == [None, "excluded", "out_of_range", "out_of_range"]


def test_an_excluded_name_covers_those_under_it_and_no_others():
    guard = Guard(NetworkOptions(excluded_names=("b.test", "example")))
    hosts = ["b.test", "a.b.test", "x.example", "ab.test", "test", "example.test"]
    assert [bool(guard.against_name(host)) for host in hosts] == [True] * 3 + [False] * 3


def test_the_socket_itself_is_guarded():
    async def get(port):
        options = NetworkOptions(within=("127.2.0.0/16",))
        async with pycurl.AsyncCurlMulti() as multi:
            request = Request(f"http://a.test:{port}/", "127.1.0.1")
            return await HttpConnection(multi, options, Guard(options), MemoryBudget()).get(
                request, keep_open=False, on_send=list
            )

    world = World()
    world.add("a.test", "127.1.0.1")
    with Lab(world) as lab:
        reply = asyncio.run(get(lab.endpoints.http_port))
    assert (reply.failure, dict(lab.log.connections)) == ("out_of_range", {})


def test_addresses_are_ordered_by_number_with_ipv4_first():
    assert in_order(["2001:db8::1", "10.0.0.10", "10.0.0.9", "::ffff:10.0.0.9"]) == (
        "10.0.0.9",
        "10.0.0.10",
        "2001:db8::1",
    )


def test_a_block_has_one_owner():
    assert owner_key("10.0.0.1") == owner_key("10.0.0.255") != owner_key("10.0.1.1")
    assert owner_key("2001:db8:1::1") == owner_key("2001:db8:1:ffff::") != owner_key("2001:db8:2::1")
