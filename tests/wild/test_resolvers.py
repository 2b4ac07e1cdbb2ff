"""A resolver that limits us, refuses, refers or has a wildcard, and the names whose failures are their own."""

import asyncio
import contextlib
import time
from collections import Counter

import pytest

import webcensus
from harness.trials import spell
from tests.scenarios import FAST, addresses, run_in, write_list
from webcensus.errors import InputError, RunError
from webcensus.estimators.summary import wildcard_warnings
from webcensus.lab import DnsFault, Lab, Site, World, redirect
from webcensus.net import dns
from webcensus.net import resolver as channel
from webcensus.net import resolver as server
from webcensus.net.guard import Guard
from webcensus.net.options import NetworkOptions
from webcensus.store.manifest import Manifest

FAULTS = [DnsFault.REFUSED, DnsFault.SERVFAIL, DnsFault.DROPPED]


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(channel, "_TRIES", 1)
    monkeypatch.setattr(server, "SENDS", 1)


@pytest.fixture
def lab():
    world = World()
    world.add("*.live.test", "127.1.0.1")
    world.add("*.lame.test", fault=DnsFault.SERVFAIL)
    world.add("empty.test", fault=DnsFault.NO_DATA)
    with Lab(world) as running:
        yield running


def live(count):
    return [f"n{n}.live.test" for n in range(count)]


def looked_up(labs, names, meanwhile=lambda _: None, **options):
    """The outcomes, counted, of 100 look-ups at a time."""

    async def lane(resolver, left):
        return [(await resolver.look_up(name)).outcome for name in left]

    async def run():
        servers, left = tuple(lab.endpoints.resolver for lab in labs), iter(names)
        resolver = dns.Resolver(
            servers, Guard(NetworkOptions()), [("first.live.test", ["127.1.0.1"])], **options
        )
        with contextlib.closing(resolver):
            meanwhile(asyncio.get_running_loop())
            lanes = await asyncio.gather(*(lane(resolver, left) for _ in range(100)))
        return Counter(outcome for outcomes in lanes for outcome in outcomes)

    return asyncio.run(run())


def dry_run(lab, folder, names):
    options = FAST | lab.options | {"workers": 1, "dry_run": True}
    return webcensus.run([write_list(folder, names)], folder / "survey", **options)


@pytest.mark.parametrize("fault", FAULTS[:2])
def test_a_resolver_with_a_rate_limit_is_asked_more_slowly_and_resolves_all(lab, fault):
    lab.dns.rate_limit, lab.dns.over_limit = 400, fault
    assert looked_up([lab], live(350)) == {"ok": 350}
    assert 700 < len(lab.log.queries) < 2 * 700


def test_lame_names_are_asked_once_and_slow_nothing(lab, monkeypatch):
    monkeypatch.setattr(server.Pace, "slow_down", lambda _: pytest.fail("the resolver was blamed"))
    names = [f"n{n}.lame.test" for n in range(300)] + live(100)
    assert looked_up([lab], names, tries=1) == {"dns_servfail": 300, "ok": 100}
    assert Counter(query.type for query in lab.log.queries if "lame" in query.name) == {
        "A": 300,
        "CNAME": 300,
    }


@pytest.mark.parametrize("fault", FAULTS)
def test_the_other_resolver_takes_over(lab, fault, impatient):
    with Lab(lab.world) as broken:
        broken.dns.refusing = fault
        assert looked_up([broken, lab], live(500), tries=1) == {"ok": 500}
    assert 0 < len(broken.log.queries) < 200


def test_a_name_that_one_resolver_filters_is_asked_of_the_other(lab):
    world = World()
    world.add("first.live.test", "127.1.0.1")
    world.add("n0.live.test", fault=DnsFault.REFUSED)
    lab.world.add("n0.live.test", fault=DnsFault.NO_DATA)
    with Lab(world) as filtering:
        assert looked_up([filtering, lab], live(1), tries=1) == {"no_address": 1}


def test_a_resolver_that_has_only_its_cache_left_is_waited_for(lab):
    def cut_off(loop):
        lab.world.add("first.live.test", "127.1.0.1")
        for zone in ("*.test", "*.live.test"):
            lab.world.add(zone, fault=DnsFault.SERVFAIL)
        loop.call_later(0.2, lab.world.add, "*.live.test", "127.1.0.1")
        loop.call_later(0.2, lab.world.hosts.pop, "*.test")

    assert looked_up([lab], live(10), cut_off, tries=1) == {"ok": 10}


def test_a_control_that_has_gone_lame_does_not_stop_the_run(lab, monkeypatch):
    monkeypatch.setattr(server, "_LONE_FAILURE", 0)
    lab.world.add("first.live.test", fault=DnsFault.SERVFAIL)
    assert looked_up([lab], ["n0.lame.test"]) == {"lame": 1}


def test_a_resolver_that_goes_on_refusing_stops_the_run_with_the_cause(lab, monkeypatch):
    monkeypatch.setattr(dns, "OUTAGE_LIMIT", 0)
    lab.dns.refusing = DnsFault.REFUSED
    with pytest.raises(RunError, match=f"{lab.endpoints.resolver} refuses our queries"):
        looked_up([lab], live(1))


@pytest.mark.parametrize(("frozen", "outcome"), [(0.7, "ok"), (0, "dns_timeout")])
def test_a_time_out_that_we_slept_through_is_not_the_names(lab, impatient, frozen, outcome):
    lab.world.add("slow.test", "127.1.0.1", fault=DnsFault.DROPPED, recovers_after=1)
    found = looked_up([lab], ["slow.test"], lambda loop: loop.call_later(0.05, time.sleep, frozen), tries=1)
    assert found == {outcome: 1}


def test_a_server_that_gives_referrals_is_refused_before_any_answer(lab, tmp_path):
    lab.dns.referred = ("live.test",)
    with pytest.raises(InputError, match=f"{lab.endpoints.resolver} does not recurse: for n.*refers us"):
        dry_run(lab, tmp_path, live(50))
    assert not list(tmp_path.glob("survey/answers/*"))


@pytest.mark.parametrize(
    ("given", "address"),
    [("127.0.0.2", ("127.0.0.2", 53)), ("::1", ("::1", 53)), ("[::1]:5335", ("::1", 5335))],
)
def test_controls_go_where_the_queries_go(given, address):
    async def opened():
        with contextlib.closing(channel.Channel(given)) as made:
            return made.address

    assert asyncio.run(opened()) == address


def test_a_referral_is_never_no_address(lab):
    lab.dns.referred = ("delegated.test",)
    assert looked_up([lab], ["delegated.test", "empty.test"]) == {"dns_error": 1, "no_address": 1}
    lab.dns.recursive = False
    with pytest.raises(InputError, match="does not recurse"):
        looked_up([lab], ["delegated.test"])


def test_a_forwarder_to_a_domain_whose_look_up_is_dropped_is_a_redirect(lab, impatient):
    forward = redirect("http://lapsed.test/robots.txt")
    lab.world.add("lapsed.test", fault=DnsFault.DROPPED)
    lab.world.add("old.test", "127.1.0.1", Site(redirect("http://lapsed.test/"), robots=forward))
    found = webcensus.look_up_site("old.test", contact=FAST["contact"], **lab.options)
    assert (found.outcome, found.category) == ("ok", "redirect")


def test_redirect_targets_outlast_one_resolver_that_refuses_and_a_spell_of_the_other(tmp_path):
    world, names, free = World(), [f"n{n}.test" for n in range(6)], addresses()
    for name in names:
        world.add(name, ip := next(free), Site(redirect(f"http://www.{name}/")))
        world.add(f"www.{name}", ip)

    def failing(on):
        lab.dns.refusing = DnsFault.SERVFAIL if on else None

    with Lab(world) as lab, Lab(World()) as broken, spell(lambda: bool(lab.log.requests), failing, 0.5):
        broken.dns.refusing = DnsFault.REFUSED
        both = [broken.endpoints.resolver, lab.endpoints.resolver]
        result = run_in(lab, tmp_path, names, resolver=both, scheme="http", workers=1)
    assert (result.total("content_sites")["estimate"], result.total("could_not_tell")) == (6, 0)


def test_a_wildcard_under_a_registrys_suffix_makes_no_sites_and_is_warned_of(tmp_path):
    world = World()
    world.add("*.example", "127.9.0.1")
    world.add("real.example", "127.1.0.1")
    world.add("real.test", "127.1.0.1")
    world.add("*.github.io", "127.8.0.1")  # a platform, whose tenants are real
    world.add("apart.github.io", "127.1.0.1")
    names = ["real.example", "gone.example", "lapsed.example", "real.test", "gone.test"]
    names += ["tenant.github.io", "apart.github.io"]
    with Lab(world) as lab:
        result = run_in(lab, tmp_path, names, workers=1)
        manifest = Manifest.read(tmp_path / "survey" / "survey.json")
        assert (result.total("sites")["estimate"], result.total("sites")["high"]) == (4, 6)
        assert result.total("could_not_tell_by_reason") == {"wildcard": 2}
        del world.hosts["*.example"]
        assert run_in(lab, tmp_path, names, workers=1, retry=True).facts("gone.example", "outcome") == (
            "nxdomain",
        )
    assert manifest.wildcards[0] == {"suffix": "example", "addresses": ["127.9.0.1"], "names": 2}
    warning, _ = wildcard_warnings(manifest)
    assert warning.startswith("A made-up name under .example resolves, to 127.9.0.1")
