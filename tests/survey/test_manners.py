"""Pacing, connections and the guard, as the servers' own logs show them."""

import pytest

from tests.scenarios import addresses, exactly, most_in_window, run_in, survey_of
from webcensus.lab import Delay, InTurn, Lab, Page, Port, Raw, Site, World, iframe, redirect

HOME = "127.1.0.1"


def test_by_default_an_address_gets_two_requests_a_second_on_two_connections(tmp_path):
    world, names = World(), [f"n{n}.test" for n in range(5)]
    for name in names[1:]:
        world.add(name, HOME, Site(Delay(1.2, Page())))
    world.add(names[0], HOME, Site(robots="User-agent: *\nDisallow: /"))  # its connection must be closed, too
    result = survey_of(world, tmp_path, names, per_ip_rate=None)
    assert (len(result.requests), len(result.log.requests)) == (
        9,
        10,
    )  # a page that four show is checked once
    assert most_in_window(result.log.requests, 1.9) <= 4
    assert result.log.peak_connections[HOME] == 2


def test_a_block_gets_at_most_25_times_the_rate(tmp_path):
    world, names = World(), [f"n{n}.test" for n in range(150)]
    for n, name in enumerate(names):
        world.add(name, f"127.1.0.{n + 1}")
    result = survey_of(world, tmp_path, names, per_ip_rate=2, scheme="http", robots="crawl")
    times = sorted(request.time for request in result.log.requests)
    assert len(times) == 150
    assert times[-1] - times[0] >= 149 / 50 - 0.3


def test_the_rate_holds_over_workers_and_hops(tmp_path):
    world, names = World(), [f"n{n}.test" for n in range(320)]
    world.add("target.example", HOME, Site(catch_all=Page(1)))
    for n, (name, ip) in enumerate(zip(names, addresses(), strict=False)):
        world.add(
            name, ip, Site(iframe(f"http://target.example/{n}") if n % 2 else redirect(f"http://www.{name}/"))
        )
        world.add(f"www.{name}", HOME)
    result = survey_of(world, tmp_path, names, per_ip_rate=100, workers=4, scheme="http", robots="crawl")
    arrived = [request for request in result.log.requests if request.address == HOME]
    assert result.total("active_sites") == exactly(320)
    assert sum(request.address == HOME for request in result.requests) == 320
    assert len(arrived) <= 340  # the rest are controls
    assert most_in_window(arrived, 2) <= 200
    assert result.survey.query("FROM visits_log WHERE state = 'carried'").num_rows > 100


def test_a_crowded_address_does_not_hold_up_the_others(tmp_path):
    world, big, small = World(), [f"big{n}.test" for n in range(8)], [f"n{n}.test" for n in range(30)]
    for name in big:
        world.add(name, HOME)
    for name, ip in zip(small, addresses(), strict=False):
        world.add(name, ip)
    result = survey_of(
        world, tmp_path, big + small, per_ip_rate=2, concurrency=2, scheme="http", robots="crawl"
    )
    order = [request.address for request in result.log.requests]
    assert order[0] == order[-1] == order[-2] == HOME


def test_kept_connections_finish_when_they_hold_every_slot(tmp_path):
    world, names = World(), [f"n{n}.test" for n in range(60)]
    for n, name in enumerate(names):
        world.add(name, f"127.1.0.{n % 3 + 1}")
    assert survey_of(world, tmp_path, names, concurrency=2).total("sites") == exactly(60)


@pytest.mark.long
def test_a_silent_port_is_waited_for_once_an_address(tmp_path):
    world, names = World(), [f"n{n}.test" for n in range(40)]
    for name in names:
        world.add(name, HOME)
    world.set_ports(HOME, https=Port.SILENT)
    world.add("dark.test", "127.2.0.1")
    world.set_ports("127.2.0.1", http=Port.SILENT, https=Port.SILENT)
    result = survey_of(world, tmp_path, [*names, "dark.test"], per_ip_rate=10, timeout=2, robots="crawl")
    waits = dict(
        zip(
            *result.survey.query("SELECT ip, count(*) FROM requests WHERE failure NOTNULL GROUP BY ip")
            .to_pydict()
            .values(),
            strict=True,
        )
    )
    assert result.total("sites") == exactly(40)
    # Each of the two tries has up to ten connections open before its first gives up, and controls add a few.
    assert waits[HOME] <= 25
    assert (result.hosts["dark.test"]["outcome"], waits["127.2.0.1"]) == ("connect_timeout", 4)


def test_what_is_excluded_or_out_of_range_receives_nothing(tmp_path):
    outside, excluded = "127.200.0.1", "127.3.0.9"
    world = World()
    world.add("outside.test", outside)
    world.add("ranged.test", excluded)
    world.add("sub.optout.test", "127.4.0.1")
    world.add("alias.test", cname="sub.optout.test")
    references = [
        f"http://{outside}/",
        "http://0x7fc80001/",
        f"http://[::ffff:{outside}]/",
        "http://ranged.test/",
        "http://sub.optout.test./",
    ]
    framing = [f"frames{n}.test" for n in range(len(references))]
    for name, reference in zip(framing, references, strict=True):
        world.add(name, HOME, Site(iframe(reference), robots=redirect(reference)))
    (tmp_path / "optouts").write_text("# asked by mail\n127.3.0.0/24\n*.OptOut.test\n")
    names = ["outside.test", "ranged.test", "sub.optout.test", "alias.test"]
    result = survey_of(world, tmp_path, names + framing, within=["127.0.0.0/9"], exclude=tmp_path / "optouts")
    assert set(result.log.connections) == {HOME}
    assert not [query for query in result.log.queries if "optout" in query.name]
    assert [result.hosts[name]["outcome"] for name in names] == ["out_of_range", *["excluded"] * 3]
    assert (result.total("sites")["seen"], result.total("sites")["high"]) == (5, 9)


def test_a_proxy_in_the_environment_is_not_used(tmp_path, monkeypatch):
    world = World()
    world.add("a.test", HOME)
    world.add("proxy.test", "127.2.0.1")
    with Lab(world) as lab:
        monkeypatch.setenv("all_proxy", f"http://127.2.0.1:{lab.endpoints.http_port}")
        assert run_in(lab, tmp_path, ["a.test"]).total("sites") == exactly(1)
    assert set(lab.log.connections) == {HOME}


def test_an_opt_out_added_after_resolving_holds_by_url_and_by_cname(tmp_path):
    world = World()
    world.add("ranged.test", "127.3.0.9")
    world.add("hoster.example", "127.4.0.1")
    world.add("customer.test", cname="hoster.example")
    (tmp_path / "optouts").write_text("http://127.3.0.9/, hoster.example\n")
    with Lab(world) as lab:
        run_in(lab, tmp_path, ["ranged.test", "customer.test"], dry_run=True, warc=True)
        result = run_in(
            lab, tmp_path, ["ranged.test", "customer.test"], exclude=tmp_path / "optouts", warc=True
        )
    assert [row["outcome"] for row in result.hosts.values()] == ["excluded"] * 2
    assert not lab.log.connections


def test_crawl_delay_and_a_closed_connection_keep_their_distance(tmp_path):
    world, names = World(), ["closes.test", "a.test", "b.test", "c.test"]
    world.add("closes.test", "127.2.0.1", Site(InTurn(Raw(b""), Page())))
    world.add("slow.example", HOME, Site(robots="User-agent: *\nCrawl-delay: 1.5", catch_all=Page()))
    for name, ip in zip(names[1:], addresses(), strict=False):
        world.add(name, ip, Site(iframe(f"//slow.example/{name}")))
    result = survey_of(world, tmp_path, names, per_ip_rate=4, scheme="http")
    closing = [request for request in result.log.requests if request.host == "closes.test"]
    delayed = [request for request in result.log.requests if request.path.endswith(".test")]
    assert (len(closing), most_in_window(closing, 0.1), result.hosts["closes.test"]["status"]) == (3, 1, 200)
    assert (len(delayed), most_in_window(delayed, 0.6)) == (4, 1)  # with the check of a page that came thrice
