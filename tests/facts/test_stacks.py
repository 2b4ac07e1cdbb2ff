import csv
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from webcensus.facts.software.read import read_server, read_software
from webcensus.facts.software.system import judge_system
from webcensus.observe.pcap import read_servers
from webcensus.signature import Signature

LINUX = "ip=4 ttl=52 df=1 id0=1 win=65160 opt=M1460,S,T,N,W7 syn=STW"
WEAK_FREEBSD = "win=65535 opt=M1460,S,T,W6 syn=STW"


@pytest.mark.parametrize(
    ("signature", "os", "confidence"),
    [
        (LINUX, "Linux", "high"),
        ("ip=6 ttl=57 win=64800 opt=M1440,N,N,S,N,W7 syn=SW", "Linux", "high"),
        ("ip=4 ttl=243 df=0 id0=0 win=65535 opt=M1440,S,T,N,W9", "Linux", "medium"),
        ("ip=4 ttl=60 df=1 id0=1 win=29200 opt=M1460 syn=", "Linux", "medium"),
        ("ip=4 ttl=60 df=1 id0=1 win=65160 opt=M1460,S,T,N,W7,N,N,X34", "Linux", "high"),
        ("ip=4 ttl=113 df=1 id0=0 win=65535 opt=M1460,N,W8,N,N,S syn=STW", "Windows", "high"),
        ("ip=6 ttl=120 win=8192 opt=M1440,N,W8,S,T", "Windows", "high"),
        ("ip=6 ttl=55 win=8192 opt=M1440,N,W8,S,T", "Windows", "medium"),
        ("ip=4 ttl=120 df=0 id0=0 win=16384 opt=M1460,N,W0,N,N,T0,N,N,S", "Windows", "high"),
        ("ip=4 ttl=50 df=1 id0=1 win=65535 opt=M1460,N,W6,S,T", "FreeBSD", "high"),
        ("ip=4 ttl=50 df=1 id0=1 win=65535 opt=M1460,S,T syn=ST", "FreeBSD", "medium"),
        ("ip=4 ttl=50 df=1 id0=1 win=65535 opt=M1460,S,T syn=STW", "FreeBSD", "low"),
        ("ip=4 ttl=50 df=1 id0=1 win=65535 opt=M1460,N,W6,S,E syn=SW", "FreeBSD", "low"),
        ("ip=4 ttl=50 df=1 id0=1 win=65535 opt=M1460,N,W6,S,E syn=STW", "unknown", None),
        ("ip=4 ttl=50 df=1 id0=0 win=16384 opt=M1460,N,N,S,N,W6,N,N,T", "OpenBSD", "high"),
        ("ip=4 ttl=50 df=1 id0=0 win=16384 opt=M1460,N,N,S,N,W6 syn=SW", "OpenBSD", "medium"),
        ("ip=4 ttl=50 df=1 id0=1 win=32768 opt=M1460,N,W3,S,T1", "NetBSD", "high"),
        ("ip=4 ttl=50 df=1 id0=1 win=65535 opt=M1460,N,W6,N,N,T,S,E", "macOS", "high"),
        ("ip=4 ttl=50 df=1 id0=0 win=64436 opt=S,T,M1460,N,W1", "Solaris", "high"),
        ("ip=4 ttl=50 df=1 id0=0 win=49232 opt=N,N,T,M1460,N,W0,N,N,S", "Solaris", "high"),
        ("ip=4 ttl=50 df=1 id0=0 win=49640 opt=M1460,N,W0,N,N,S syn=SW", "Solaris", "medium"),
        ("ip=4 ttl=243 df=1 id0=0 win=4380 opt=M1460,N,W0,N,N,T,S,E", "other", "high"),
        ("ip=4 ttl=243 df=1 id0=0 win=8190 opt=M1460,N,W8,N,N,S", "other", "high"),
        ("ip=4 ttl=64 df=0 id0=0 win=65535 opt=M1460 syn=STW", "unknown", None),
        ("ip=4 ttl=120 df=1 id0=0 win=512 opt=", "unknown", None),
        ("win=65160 opt=M1460,S,T,W7 syn=STW", "Linux", "medium"),
        ("opt=M1460,S,T,W7 syn=STW", "Linux", "low"),
        ("opt=M1460,S,T,W8 syn=STW", "unknown", None),
        ("win=8192 opt=M1460,S,T,W8 syn=STW", "Windows", "medium"),
    ],
)
def test_stacks(signature, os, confidence):
    verdict = judge_system(signature)
    assert (verdict.os, verdict.os_confidence) == (os, confidence)


@pytest.mark.parametrize(
    ("signature", "banner", "verdict"),
    [
        (LINUX, "nginx", ("Linux", "kernel 4 or later", "syn_ack", "high", "Linux", "unknown")),
        (LINUX, "nginx (Ubuntu)", ("Linux", "Ubuntu", "syn_ack", "high", "Linux", "Linux")),
        (LINUX, "Microsoft-IIS/8.5", ("Linux", "kernel 4 or later", "syn_ack", "high", "Linux", "Windows")),
        (WEAK_FREEBSD, "Apache (Debian)", ("Linux", "Debian", "banner", "low", "FreeBSD", "Linux")),
        (WEAK_FREEBSD, "Apache (FreeBSD)", ("FreeBSD", None, "tcp_info", "medium", "FreeBSD", "FreeBSD")),
        (None, "Apache (Debian)", ("Linux", "Debian", "banner", "medium", "unknown", "Linux")),
        (None, "nginx", ("unknown", None, None, None, "unknown", "unknown")),
    ],
)
def test_stack_and_banner_are_weighed_and_both_kept(signature, banner, verdict):
    assert judge_system(signature, read_server(banner)) == verdict


@pytest.mark.parametrize(
    ("header", "options", "os", "version"),
    [
        ("ttl=54 win=28960", f"M1460,S,{'N,' * 11}W7", "Linux", "kernel 3 or 4"),
        ("ttl=54 win=65160", f"M1460,{'N,' * 13}W7", "Linux", "kernel 4 or later"),
        ("ttl=54 win=65160", "M1460,S,T,N,N,N,N", "Linux", "kernel 4 or later"),
        ("ttl=113 win=8192", f"M1460,N,W8,S{',N' * 10}", "Windows", "NT 6 or later (Server 2008 or later)"),
        ("ttl=50 win=65535", f"M1460,N,W6,S{',N' * 10}", "FreeBSD", "FreeBSD 7 or later"),
        ("ttl=50 win=65535", f"M1460,N,W6,{'N,' * 12}S,E", "macOS", None),
        ("ttl=50 win=16384", f"M1460,N,N,S,N,W6{',N' * 12}", "OpenBSD", None),
        ("ttl=54 win=28960", f"M1460,S,{'N,' * 7}W7", "unknown", None),
    ],
)
def test_options_that_a_firewall_blanked_are_read_from_their_gaps(header, options, os, version):
    verdict = judge_system(f"{header} opt={options} syn=STW")
    assert (verdict.os, verdict.os_version) == (os, version)


def test_a_banner_from_behind_a_cdn_is_not_the_address_s():
    verdict = judge_system(None, read_software([("server", "cloudflare"), ("x-powered-by", "ASP.NET")]))
    assert (verdict.os, verdict.banner_os) == ("unknown", "Windows")


@given(
    st.binary(min_size=20, max_size=20),
    st.binary(min_size=20, max_size=60),
    st.sampled_from([None, "", "SW"]),
)
def test_any_header_has_a_signature_that_survives_as_text(header, segment, offered):
    for signature in (
        Signature.of_ipv4(header, segment, offered),
        Signature.of_ipv6(header[7], segment, offered),
    ):
        assert Signature.parse(str(signature)) == signature
        judge_system(str(signature))


def judged(data, name):
    found = {server.ip: server.verdict.os for server in read_servers(data / "synack" / f"{name}.pcap")}
    with (data / "synack" / f"{name}.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert len(found) == len(rows)
    return [row | {"os": found[row["pcap_server"]]} for row in rows]


def test_real_servers_that_named_their_system(data):
    direct = [row for row in judged(data, "labelled") if row["tier"] == "direct"]
    right = Counter(row["os"] for row in direct if row["os"] == row["label"])
    assert right.total() >= 32
    assert right["NetBSD"] == 1
    assert all(row["os"] in (row["label"], "unknown") for row in direct)


def test_few_real_servers_are_unknown(data):
    systems = Counter(row["os"] for row in judged(data, "unlabelled"))
    assert systems["unknown"] <= 0.15 * systems.total()
