"""A resolver that denies or misdirects all names, lame domains, and one domain's answer that cannot be read."""

import asyncio
import contextlib
from collections import Counter
from itertools import product

import pytest

import webcensus
from harness.trials import spell
from tests.scenarios import FAST, addresses, exactly, run_in, survey_of
from tests.wild.test_resolvers import dry_run, looked_up
from webcensus.errors import RunError
from webcensus.lab import DnsFault, Lab, Site, World, Zone, redirect
from webcensus.lab.dns import DnsOverTcp
from webcensus.net import dns
from webcensus.net.guard import Guard
from webcensus.net.options import NetworkOptions
from webcensus.net.resolver import Pace
from webcensus.observe.resolving import passes

LIES = [
    ("refusing", DnsFault.NXDOMAIN),
    ("refusing", DnsFault.NO_DATA),
    ("false_address", "127.9.9.9"),
]
NAMES = [f"n{n}.test" for n in range(400)]
TRUTH = {name: (ip,) for name, ip in zip(NAMES, addresses(), strict=False)}
STORED = list(TRUTH.items())[:8]


@pytest.fixture
def lab():
    world = World()
    for name, ips in TRUTH.items():
        world.add(name, ips)
    with Lab(world) as running:
        yield running


def asking(lab, ask, names=NAMES, stored=STORED, **options):
    """What `ask` gives for each name, 100 at a time."""

    async def lane(resolver, left):
        return [(name, await ask(resolver, name)) for name in left]

    async def run():
        resolver = dns.Resolver((lab.endpoints.resolver,), Guard(NetworkOptions()), stored, **options)
        with contextlib.closing(resolver):
            left = iter(names)
            lanes = await asyncio.gather(*(lane(resolver, left) for _ in range(100)))
        return dict(pair for pairs in lanes for pair in pairs)

    return asyncio.run(run())


async def addresses_of(resolver, name):
    return (await resolver.look_up(name)).addresses


async def texts_of(resolver, name):
    return await resolver.records_of(name, ["spf"])


def lying(lab, switch, value, due, seconds=0.2):
    return spell(due, lambda on: setattr(lab.dns, switch, value if on else None), seconds)


@pytest.mark.parametrize(("switch", "value"), LIES)
def test_no_answer_from_a_spell_of_lies_stands(lab, switch, value):
    async def ask(resolver, name):
        if name == NAMES[200]:
            setattr(lab.dns, switch, value)
            asyncio.get_running_loop().call_later(0.2, setattr, lab.dns, switch, None)
        return await addresses_of(resolver, name)

    assert asking(lab, ask) == TRUTH


@pytest.mark.parametrize("fault", [DnsFault.NXDOMAIN, DnsFault.NO_DATA])
def test_no_denial_above_a_rate_stands(lab, fault):
    lab.dns.rate_limit, lab.dns.over_limit = 500, fault
    assert asking(lab, addresses_of) == TRUTH


@pytest.mark.parametrize(("switch", "value"), LIES)
@pytest.mark.parametrize("ask", [addresses_of, texts_of])
@pytest.mark.parametrize("stored", [STORED, STORED[:1]])
def test_lies_since_the_last_command_stop_the_next(lab, monkeypatch, switch, value, ask, stored):
    monkeypatch.setattr(dns, "OUTAGE_LIMIT", 0.1)
    setattr(lab.dns, switch, value)
    with pytest.raises(RunError, match="denies names that resolved before, or gives them a false address"):
        asking(lab, ask, NAMES[-1:], stored)


@pytest.mark.parametrize(
    "stored",
    [
        [("gone.test", ["127.8.0.1"])],
        [("gone.test", ["127.8.0.1"]), (NAMES[0], ["127.8.0.2"]), *STORED[2:]],
        [(name, ["127.8.0.1"]) for name in NAMES[:8]],
    ],
)
def test_controls_that_expired_or_moved_stop_and_slow_nothing(lab, monkeypatch, stored):
    monkeypatch.setattr(Pace, "slow_down", lambda _: pytest.fail("the resolver was blamed"))
    assert asking(lab, addresses_of, [*NAMES, "gone.test"], stored) == TRUTH | {"gone.test": ()}


def test_denials_share_their_controls(lab):
    asking(lab, addresses_of, NAMES[8:] + [f"gone{n}.test" for n in range(208)])
    assert 1200 < len(lab.log.queries) < 1.06 * 1200


@pytest.mark.parametrize(("switch", "value"), LIES[::2])
def test_lies_from_the_start_leave_no_row_and_the_same_command_resumes(
    lab, tmp_path, monkeypatch, switch, value
):
    monkeypatch.setattr(passes, "FIRST_CONTACT_LIMIT", 0)
    setattr(lab.dns, switch, value)
    with pytest.raises(
        RunError, match="denies every name, even the DNS root, or gives every name one address"
    ):
        dry_run(lab, tmp_path, NAMES[:30])
    setattr(lab.dns, switch, None)
    plan = dry_run(lab, tmp_path, NAMES[:30]).plan()
    assert (plan.resolved, plan.addresses) == (30, 30)


def test_a_list_of_expired_names_is_believed(lab, tmp_path):
    assert dry_run(lab, tmp_path, [f"gone{n}.test" for n in range(30)]).plan().resolved == 0


def test_a_garbled_answer_costs_no_other_name_its_result():
    world = World(latency=0.01)
    for name in NAMES[:100]:
        world.add(name, TRUTH[name])
        world.zones[name] = Zone(texts=("v=spf1 -all",))
    with Lab(world) as lab:
        lab.dns.garbled = (NAMES[20],)
        found = asking(lab, texts_of, NAMES[:100], tries=1)
    assert found == {name: {"spf": ["v=spf1 -all"]} for name in NAMES[:100]} | {NAMES[20]: {}}


def test_a_name_that_breaks_the_tcp_connection_costs_no_other_and_is_not_lame(lab, monkeypatch):
    received = DnsOverTcp.data_received

    def breaking(self, data):
        return self._transport.abort() if b"breaks" in data else received(self, data)

    monkeypatch.setattr(DnsOverTcp, "data_received", breaking)
    names = ["breaks.test", *(f"large{n}.test" for n in range(20))]
    for name in names:
        lab.world.add(name, "127.1.0.1", truncated=True)
    lab.world.add("first.live.test", "127.1.0.1")
    assert looked_up([lab], names) == {"ok": 20, "dns_error": 1}


@pytest.mark.parametrize(
    ("sources", "seen"), [(["::1", "127.0.0.77"], "127.0.0.77"), (["192.0.2.1", "::1"], "127.0.0.1")]
)
def test_queries_leave_from_the_source_address_that_can_reach_the_resolver(lab, sources, seen):
    lab.world.add("large.test", "127.1.0.1", truncated=True)
    assert asking(lab, addresses_of, ["large.test"], sources=sources) == {"large.test": ("127.1.0.1",)}
    assert {(query.name, query.tcp, query.source) for query in lab.log.queries} >= {
        ("large.test", True, seen)
    }
    assert {query.source for query in lab.log.queries} == {seen}


def test_lame_domains_and_the_targets_of_redirects(tmp_path):
    world, free = World(), addresses()
    for name in NAMES[:10]:
        world.add(name, next(free))
    for name in ("to-www", "to-lame", "to-known"):
        world.add(f"{name}.test", next(free), Site(redirect(f"http://www.{name}.test/")))
        world.add(f"www.{name}.test", next(free))
    for name in ("lame.test", "only-www.test", "www.to-lame.test"):
        world.add(name, fault=DnsFault.SERVFAIL)
    world.add("www.only-www.test", next(free))
    world.add("filtered.test", fault=DnsFault.REFUSED)
    world.zones["lame.test"] = Zone(failing=("NS", "DS", "MX", "TXT"))
    names = [*(name for name in world.hosts if not name.startswith("www.")), "www.to-known.test"]
    options = {"scheme": "http", "workers": 1, "ask": "dns", "source_address": "127.0.0.77"}
    with Lab(world) as lab:
        run_in(lab, tmp_path, names, dry_run=True, **options)
        world.add("www.to-known.test", "127.1.0.1", fault=DnsFault.NXDOMAIN)
        with lying(lab, "refusing", DnsFault.NXDOMAIN, lambda: bool(lab.log.requests)):
            result = run_in(lab, tmp_path, names, **options)
        assert {query.source for query in lab.log.queries} == {"127.0.0.77"}
        alone = webcensus.look_up_site("lame.test", contact=FAST["contact"], **lab.options)
    expected = {
        "lame.test": ("lame", False, None),
        "only-www.test": ("ok", False, "content"),
        "filtered.test": ("dns_error", True, None),
        "to-www.test": ("ok", False, "content"),
        "to-lame.test": ("lame", False, "error"),
        "to-known.test": ("stopped_answering", True, None),
    }
    assert {
        name: result.facts(name, "outcome", "could_not_tell", "category") for name in expected
    } == expected
    assert result.facts("lame.test", "use", "use_detail") == ("Errors", "no_address")
    assert (alone.outcome, alone.could_not_tell) == ("lame", False)


@pytest.mark.long
def test_over_a_fifth_stay_in_doubt_until_a_retry_leaves_fewer(lab, tmp_path):
    for name in NAMES[:5]:
        lab.world.add(name, fault=DnsFault.SERVFAIL)
    options = {"scheme": "http", "workers": 1}
    assert run_in(lab, tmp_path, NAMES[:20], **options).total("could_not_tell_by_reason") == {
        "dns_servfail": 5
    }
    lab.world.add(NAMES[0], TRUTH[NAMES[0]])
    result = run_in(lab, tmp_path, NAMES[:20], retry=True, **options)
    assert (result.total("sites"), result.facts(NAMES[1], "outcome")) == (exactly(16), ("lame",))


def test_the_domains_of_a_dns_hoster_that_refuses_our_resolver_are_not_lame(tmp_path):
    """Two hosters have ten failing domains each, and one of them answers for others."""
    world, zone = World(), ["test. 60 IN SOA ns.test. hostmaster.test. 1 1 1 1 1"]
    for n, letters in enumerate(product("abcdefghijk", repeat=2)):
        name, hoster = f"{''.join(letters) * 2}.test", "shy" if n < 10 else "open"
        world.add(name, fault=DnsFault.SERVFAIL if n < 20 else DnsFault.NO_DATA)
        zone.append(f"{name}. 60 IN NS ns{n}.{hoster}.example.")
    world.add(name, "127.1.0.1")
    result = survey_of(world, tmp_path, zone, scheme="http", workers=1)
    assert Counter(row["outcome"] for row in result.hosts.values()) == {
        "dns_servfail": 10,
        "lame": 10,
        "no_address": 100,
        "ok": 1,
    }
