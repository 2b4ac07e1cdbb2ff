"""A census of 7,274 real names in their real grouping, on NSD, nginx, Apache and lighttpd on loopback."""

import csv
import hashlib
import json
import random
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from ipaddress import IPv4Address

import pytest
from selectolax.lexbor import LexborHTMLParser

from harness import servers
from harness.sites import Site, real_pages
from tests.scenarios import count_of, exactly

SERVERS = {"nginx": servers.nginx, "Apache": servers.apache, "lighttpd": servers.lighttpd}


def onto_loopback(addresses):
    """A loopback address for each real one, keeping their order and which of them share a /24."""
    blocks = {block: n for n, block in enumerate(sorted({int(address) >> 8 for address in addresses}))}
    first = IPv4Address("127.2.0.0")
    return {real: str(first + blocks[int(real) >> 8] * 256 + int(real) % 256) for real in addresses}


def make_sites(data):
    with (data / "hostip" / "ru-federal-hosts.tsv").open() as lines:
        rows = csv.DictReader(lines, delimiter="\t")
        real = {row["host"]: [IPv4Address(ip) for ip in row["ips"].split(",")] for row in rows}
    loopback = onto_loopback({address for addresses in real.values() for address in addresses})
    pages = sorted(real_pages(data), key=len)[:40]
    # Other bytes with the same structure, and names that answer 404: sites, but no further active sites.
    pages += [page.replace(b"</title>", b" (mirror)</title>") for page in pages] + [None] * 5
    choose = random.Random(1).choice
    return [Site(name, tuple(loopback[ip] for ip in ips), choose(pages)) for name, ips in real.items()]


def vendor_at(address):
    return list(SERVERS)[int(IPv4Address(address)) % len(SERVERS)]


def home(site):
    return min(site.addresses, key=IPv4Address)


@cache
def structure(page):
    names = " ".join(node.tag.lower() for node in LexborHTMLParser(page.decode()).css("*"))
    return hashlib.md5(names.encode()).hexdigest()


@contextmanager
def serving(sites):
    with ExitStack() as stack:
        port = servers.free_port(servers.names_by_address(sites))
        for vendor, server in SERVERS.items():
            own = [
                replace(s, addresses=tuple(a for a in s.addresses if vendor_at(a) == vendor)) for s in sites
            ]
            stack.enter_context(server([site for site in own if site.addresses], port))
        yield stack.enter_context(servers.nsd(sites)), port


def webcensus(*arguments):
    command = [sys.executable, "-m", "webcensus", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.long
def test_a_census_reports_what_was_set_up(data, need, tmp_path):
    need("nsd", "nginx", "apache2", "lighttpd")
    sites = make_sites(data)
    names, out = tmp_path / "names.txt", tmp_path / "survey"
    names.write_text("".join(f"{site.name}\n" for site in sites))
    with serving(sites) as (dns_port, port):
        webcensus(
            *("run", names, "--out", out, "--method", "census", "--scheme", "http", "--http-port", port),
            *("--resolver", f"127.0.0.1:{dns_port}", "--within", "127.0.0.0/8", "--per-ip-rate", 5000),
            *("--contact", "test@example.test", "--workers", 2),
        )

    sql = "SELECT host, ip, vendor, status, CASE WHEN status = 200 THEN structure END AS page FROM hosts"
    hosts = json.loads(webcensus("query", out, sql, "--format", "json"))
    got = {(row["host"], row["ip"], row["vendor"], row["status"], row["page"]) for row in hosts}
    expected = {
        (s.name, home(s), vendor_at(home(s)), 200 if s.page else 404, s.page and structure(s.page))
        for s in sites
    }
    assert sorted(expected - got)[:5] == []

    summary = json.loads(webcensus("summary", out, "--json"))
    active = {(home(site), structure(site.page)) for site in sites if site.page}
    assert len(active) < len({(home(site), site.page) for site in sites if site.page})
    assert (summary["complete"], summary["could_not_tell"]) == (True, 0)
    assert summary["names"] == summary["resolved"] == summary["visited"] == len(hosts) == 7274
    assert summary["addresses"] == len({home(site) for site in sites})
    assert summary["sites"] == pytest.approx(exactly(7274))
    assert summary["active_sites"] == pytest.approx(exactly(len(active)))

    sites_of = Counter(vendor_at(home(site)) for site in sites)
    active_of = Counter(vendor_at(address) for address, _ in active)
    rows = {row["key"]: row for row in summary["by"]["vendor"]}
    assert rows.keys() == SERVERS.keys()
    for vendor, row in rows.items():
        assert count_of(row["sites"]) == pytest.approx(exactly(sites_of[vendor])), vendor
        assert count_of(row["active_sites"]) == pytest.approx(exactly(active_of[vendor])), vendor
