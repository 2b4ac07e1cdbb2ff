"""A web with the Internet's shape. Speed is a benchmark's to show; here, what the run finds and has in flight."""

from bisect import bisect_left

import pytest

from tests.scenarios import exactly, run_in
from webcensus.lab import Lab, Port, internet_shaped
from webcensus.observe.resolving import passes
from webcensus.observe.resolving.passes import IN_FLIGHT
from webcensus.store import commits


@pytest.mark.long
def test_delay_and_silence_cost_no_site_that_answers(tmp_path):
    world = internet_shaped(150, latency=0.05, largest=10)
    silent = {address for address, ports in world.ports.items() if ports.https is Port.SILENT}
    unheard = {name for name, host in world.hosts.items() if host.addresses[0] in silent}
    with Lab(world) as lab:
        result = run_in(lab, tmp_path, list(world.hosts), timeout=2)
    assert unheard
    assert result.total("sites") == exactly(150 - len(unheard))
    assert {name for name, row in result.hosts.items() if row["outcome"] == "connect_timeout"} == unheard


@pytest.mark.parametrize("concurrency", [IN_FLIGHT, 2 * IN_FLIGHT])
def test_a_distant_resolver_gets_more_look_ups_at_once_up_to_the_concurrency(tmp_path, concurrency):
    world = internet_shaped(700, latency=0.15)
    with Lab(world) as lab:
        run_in(lab, tmp_path, list(world.hosts), concurrency=concurrency, dry_run=True)
    asked = {}
    for query in lab.log.queries:
        asked.setdefault((query.name, query.type), query.time)
    begun = sorted(time for (name, kind), time in asked.items() if kind == "A" and name in world.hosts)
    # A look-up takes two answers, so those begun within 0.29 s were all in flight at once.
    most = max(bisect_left(begun, time + 0.29) - at for at, time in enumerate(begun))
    assert concurrency / 2 < most <= concurrency


def test_only_a_shard_that_waited_for_a_worker_looks_for_a_control_in_its_own_pass(tmp_path, monkeypatch):
    found, resolved_names = [], passes.resolved_names
    monkeypatch.setattr(passes, "resolved_names", lambda db: found.append(resolved_names(db)) or found[-1])
    monkeypatch.setattr(passes, "_NAMES_WORTH_A_WORKER", 1)
    monkeypatch.setattr(passes, "_SHARD_NAMES", 5)
    monkeypatch.setattr(commits, "COMMIT_EVERY", 0)
    world = internet_shaped(15, latency=0, largest=2)
    with Lab(world) as lab:
        run_in(lab, tmp_path, list(world.hosts), workers=2, dry_run=True)
    for_the_first_two, for_the_third, *_ = found
    assert for_the_first_two == []
    assert for_the_third[0][0] in world.hosts
