"""A crowded address holds up no other, and the plan says how long it will take."""

import asyncio
from collections import Counter

import pytest

import webcensus
from tests.scenarios import FAST, addresses, cli, exactly, most_in_window, run_in, write_list
from webcensus.lab import Lab, Port, Site, World, iframe, redirect, zone_shaped
from webcensus.net.messages import Reply
from webcensus.net.pacer import MAX_REFUSALS, Pacer
from webcensus.observe.engine.task_worker import SECOND_TRY_AFTER, Queues

CROWDED, TARGET = "127.1.0.1", "127.2.0.1"


def crowd_and_movers(crowd):
    """One crowded address, and small sites whose `www.` is in another block. Thirty of them share one there."""
    world, free = World(), addresses()
    names = [f"crowd{n}.test" for n in range(crowd)]
    for name in names:
        world.add(name, CROWDED)
    for n in range(100):
        names.append(name := f"small{n}.test")
        world.add(name, next(free), Site(redirect(f"https://www.{name}/")))
        world.add(f"www.{name}", TARGET if n < 30 else next(free))
    return world, names


def assert_no_barrier(lab, result, rate):
    requests = lab.log.requests
    crowded, target = ([it for it in requests if it.address == ip] for ip in (CROWDED, TARGET))
    moved = [it for it in requests if it.host.startswith("www.") and it.path == "/"]
    first = {it.host: it.time for it in reversed(moved)}  # a control may ask for one again
    assert len(first) == 100
    assert max(first.values()) < crowded[-5].time
    assert max(most_in_window(crowded, 1), most_in_window(target, 1)) <= rate + 1
    assert {tuple(result.paths(host)) for host in (*first, *result.hosts)} == {("/robots.txt", "/")}
    assert result.total("sites") == exactly(len(result.hosts))


@pytest.mark.long
def test_a_visit_goes_on_at_another_owner_while_a_crowded_address_is_served(tmp_path):
    world, names = crowd_and_movers(100)
    with Lab(world) as lab:
        assert_no_barrier(lab, run_in(lab, tmp_path, names, per_ip_rate=20, method="census"), 20)


@pytest.mark.long
def test_a_second_try_does_not_wait_for_a_crowded_address(tmp_path):
    world, names = World(), [f"crowd{n}.test" for n in range(int(SECOND_TRY_AFTER) + 5)]
    for name in names:
        world.add(name, CROWDED)
    world.add("silent.test", TARGET)
    world.set_ports(TARGET, http=Port.SILENT, https=Port.SILENT)
    with Lab(world) as lab:
        result = run_in(lab, tmp_path, [*names, "silent.test"], per_ip_rate=2, timeout=1)
    sent = result.survey.query("SELECT ip FROM requests WHERE host NOTNULL ORDER BY time")["ip"].to_pylist()
    assert (sent.count(TARGET), sent[-1]) == (4, CROWDED)
    assert result.facts("silent.test", "outcome") == ("connect_timeout",)


@pytest.mark.parametrize(("http", "outcome"), [(Port.OPEN, "ok"), (Port.CLOSED, "refused")])
def test_a_port_that_refuses_is_not_dialled_for_each_name(tmp_path, http, outcome):
    world, names = World(), [f"n{n}.test" for n in range(40)]
    for name in names:
        world.add(name, CROWDED)
    world.set_ports(CROWDED, http=http, https=Port.CLOSED)
    world.add("open.test", TARGET)
    with Lab(world) as lab:
        result = run_in(lab, tmp_path, [*names, "open.test"], per_ip_rate=40, method="census")
    dialled = result.survey.query(
        "FROM requests WHERE failure = 'refused' AND url LIKE 'https:%' AND host NOTNULL"
    )
    assert MAX_REFUSALS <= dialled.num_rows <= 12
    assert {result.facts(name, "outcome", "could_not_tell") for name in names} == {(outcome, False)}


def test_the_plan_learns_from_last_month_where_the_requests_go(tmp_path):
    world, free, names = World(), addresses(), [f"n{n}.test" for n in range(15)]
    world.add("market.test", TARGET, Site(catch_all=Site().front))
    for name in names:
        world.add(name, next(free), Site(iframe(f"https://market.test/{name}")))
    with Lab(world) as lab:
        old = run_in(lab, tmp_path, names[:10], robots="crawl").survey
        world.add("more.test", world.hosts[names[0]].addresses)
        listed, out = write_list(tmp_path, [*names, "more.test"]), tmp_path / "new"
        said = cli(
            "run",
            listed,
            "--out",
            out,
            "--dry-run",
            "--previous",
            old.path,
            "--robots",
            "crawl",
            *lab.arguments,
        )
    assert f"Expected time: 6 s, set by {TARGET}." in said.stdout
    learnt, assumed = (webcensus.open_survey(out).plan(it).expected for it in (old, None))
    # Eleven visits start on known addresses and send one request to the market. Five new ones send the usual two.
    assert (learnt.slowest[0], learnt.requests, learnt.seconds) == ((TARGET, 11, 5.5), 32, 5.5)
    assert (assumed.requests, assumed.learnt_from, assumed.seconds) == (24, None, 1.5)
    with pytest.raises(webcensus.InputError, match="no finished run"):
        webcensus.open_survey(out).plan(out)


def test_the_plan_names_a_block_whose_rate_sets_the_time(tmp_path):
    world = World()
    for n in range(100):
        world.add(f"a.n{n}.test", f"127.3.0.{n + 1}")
    with Lab(world) as lab:
        expected = (
            run_in(lab, tmp_path, list(world.hosts), dry_run=True, per_ip_rate=2).survey.plan().expected
        )
    assert expected.slowest[0] == ("127.3.0.0/24", 200, pytest.approx(4))
    assert expected.seconds == expected.silence_seconds == 2 * FAST["timeout"] + SECOND_TRY_AFTER


def test_the_time_left_allows_for_the_slowest_address(tmp_path):
    heard = []

    class Watcher:
        def expect(self, seconds):
            self.seconds = seconds

        def __call__(self, task, done, total):
            if task == "Visiting":
                heard.append((total - done, self.seconds))

    world = World()
    for n in range(40):
        world.add(f"n{n}.test", CROWDED)
    with Lab(world) as lab:
        run_in(lab, tmp_path, list(world.hosts), per_ip_rate=20, progress=Watcher())
    waiting = [(left, seconds) for left, seconds in heard if 0 < left < 30]
    assert waiting
    assert all(seconds >= left / 2 * 2 / 20 for left, seconds in waiting)


def test_the_time_left_does_not_count_the_wait_for_the_processor():
    async def forecast():
        left = []

        async def do(job, _):
            await asyncio.sleep(0.01)
            left.append(queues.seconds_left())
            return [Reply(None), Reply(None)]

        async with asyncio.TaskGroup() as tasks:
            queues = Queues(Pacer(rate=1000, connections=10), tasks, do, lambda ip: len(left) > 20)
            await queues.admit(CROWDED, [None] * 10_000)
        return left[-1]

    assert asyncio.run(forecast()) == pytest.approx(10_000 * 2 / 1000, rel=0.05)


def test_the_zone_has_its_shape():
    zone = zone_shaped(2000)
    hosts = zone.world.hosts
    homes = Counter(hosts[name].addresses[0] for name in zone.names)
    small = homes.keys() - zone.crowded
    assert sum(f"www.{name}" in hosts for name in zone.names) == pytest.approx(1000, rel=0.1)
    assert sum(n for ip, n in homes.items() if ip.startswith("127.200.")) == pytest.approx(500, rel=0.1)
    assert len(zone.world.ports) / len(small) == pytest.approx(0.1, abs=0.04)
