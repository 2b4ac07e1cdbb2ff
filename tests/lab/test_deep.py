"""The portals' truth, checked over the wire by a naive crawl that shares no code with the lab or the product."""

import asyncio
import re
from collections import Counter, deque
from ipaddress import IPv4Address, IPv4Network

import aiodns
import pytest
from selectolax.lexbor import LexborHTMLParser

from tests.lab.clients import ask, dial, get
from webcensus.lab import Lab, build_world
from webcensus.lab.deep.database import Counts
from webcensus.lab.deep.portal import Trap


@pytest.fixture(scope="module")
def seeded():
    return build_world(2000, seed=1)


@pytest.fixture(scope="module")
def lab(seeded):
    with Lab(seeded.world) as lab:
        yield lab


def crawl(sock, host, deepest):
    """Each distinct form, with the least depth at which it stands."""
    queue, seen, forms = deque([("/", 0)]), set(), {}
    while queue:
        path, depth = queue.popleft()
        if path in seen or depth > deepest or path.startswith("/private/"):
            continue
        seen.add(path)
        page = LexborHTMLParser(ask(sock, host, path).body)
        for form in page.css("form"):
            forms.setdefault((form.attributes["action"], form.text()), depth)
        queue.extendleft((frame.attributes["src"], depth) for frame in page.css("frame, iframe"))
        queue.extend((a.attributes["href"].partition("?")[0], depth + 1) for a in page.css("a:not([rel])"))
    return [(host, action, depth) for (action, _), depth in forms.items()]


@pytest.mark.parametrize("depth", [1, 4])
def test_a_crawl_finds_the_planted_forms(seeded, lab, depth):
    found = Counter()
    for (host, *_), _ in seeded.portals:
        with dial(lab, seeded.planted[host].address) as sock:
            found.update(crawl(sock, host, depth))
    assert found == Counter((f.host, f.action, f.depth) for f in seeded.deep_truth(depth).planted_forms)


def test_paging_through_an_empty_query_gives_every_record(seeded, lab):
    form = next(
        form
        for form in seeded.deep_truth(4).planted_forms
        if form.database and (form.database.counts, form.method) == (Counts.TOTAL, "get")
    )
    with dial(lab, seeded.planted[form.host].address) as sock:
        pages = (f"{form.action}?page={n}" for n in range(1, form.database.records // 10 + 3))
        links = [
            link for page in pages for link in re.findall(rb"/view/\d+", ask(sock, form.host, page).body)
        ]
    assert len(set(links)) == len(links) == form.database.records


def test_the_default_world_has_each_trap_and_depth_and_dependent_listings():
    seeded = build_world()
    truth, (one, other) = seeded.deep_truth(4), map(set, seeded.listings)
    assert {portal.trap for _, portal in seeded.portals} == {None, *Trap}
    assert {form.depth for form in truth.planted_forms} == set(range(5))
    assert truth.sites < truth.databases < truth.forms
    assert len(one) * len(other) / len(one & other) < 0.75 * truth.sites


def test_an_address_has_a_pointer_and_with_one_site_a_default(seeded, lab):
    async def pointer(address):
        async with aiodns.DNSResolver([lab.endpoints.resolver]) as resolver:
            return (await resolver.query_dns(address.reverse_pointer, "PTR")).answer[0].data.dname

    names = Counter(address for host in seeded.world.hosts.values() for address in host.addresses)
    crowded = names.most_common(1)[0][0]
    lone = next(a for (host, *_), _ in seeded.portals if names[a := seeded.planted[host].address] == 1)
    assert [get(lab, address, address).status for address in (lone, crowded)] == [200, 421]
    assert asyncio.run(pointer(IPv4Address(lone))) == seeded.world.pointers[lone]
    assert any(IPv4Address(lone) in IPv4Network(each) for each in seeded.ranges)
