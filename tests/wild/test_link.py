"""The trouble is on our own side: our link, our firewall, one IP version, or a worker that does not run."""

import signal
import subprocess
import threading
from collections import Counter

import pytest

import webcensus
from harness.trials import spell
from tests.namespaces import in_a_namespace
from tests.scenarios import addresses, cli, exactly, run_in, write_list
from tests.wild.test_bans import hoster
from tests.wild.test_everywhere import spread_web
from webcensus.lab import Ban, Delay, Lab, Page, Port, Site, World
from webcensus.observe.engine.workers import Workers

QUICK = {"timeout": 1, "scheme": "http", "robots": "crawl"}


def small_web():
    world, homes = World(), addresses()
    own = hoster(world, "own", [next(homes) for _ in range(30)], 30)
    return world, own + hoster(world, "shared", ["127.1.0.1"], 10)


@pytest.mark.parametrize("state", [Port.SILENT, Port.CLOSED])
def test_a_link_that_goes_down_for_longer_than_all_tries_kills_no_name(tmp_path, state):
    world, names = small_web()
    with Lab(world) as lab:
        lab.impose(Ban(world.listeners(), state, after=32, seconds=3))
        result = run_in(lab, tmp_path, names, **QUICK, per_ip_rate=4, patience=20)
    assert result.total("active_sites") == exactly(40)
    assert result.survey.query("FROM requests WHERE failure NOTNULL").num_rows > 0


def test_a_link_that_stays_down_leaves_its_names_in_doubt_until_a_retry(tmp_path):
    world, names = small_web()
    with Lab(world) as lab:
        outage = lab.impose(Ban(world.listeners(), Port.CLOSED, after=12))
        result = run_in(lab, tmp_path, names, **QUICK, concurrency=2, patience=0)
        assert {row["outcome"] for row in result.hosts.values()} == {"ok", "outage"}
        assert result.total("sites")["high"] == 40
        assert any("Our own link" in warning for warning in result.total("warnings"))
        assert result.total("shut_out") == []
        lab.lift(outage)
        assert run_in(lab, tmp_path, names, **QUICK, retry=True).total("active_sites") == exactly(40)


def test_a_time_out_that_we_slept_through_is_ours(tmp_path, monkeypatch):
    world, names, over, workers = World(), [f"n{n}.test" for n in range(40)], threading.Event(), []
    for n, (name, ip) in enumerate(zip(names, addresses(), strict=False)):
        world.add(name, ip, Site(Delay(0.2, Page(n))))
    start = Workers._start

    def starting(pool):
        pipe = start(pool)
        workers.append(pool._started[pipe].process)
        return pipe

    def freeze(lab):
        """Each of the first four waves of requests is under way when the worker stops."""
        for _ in range(4):
            before = len(lab.log.requests)
            while len(lab.log.requests) == before:
                if over.wait(0.005):
                    return
            for number, seconds in ((signal.SIGSTOP, 1.2), (signal.SIGCONT, 0)):
                for worker in workers:
                    worker.send_signal(number)
                over.wait(seconds)

    monkeypatch.setattr(Workers, "_start", starting)
    with Lab(world) as lab:
        freezer = threading.Thread(target=freeze, args=[lab])
        freezer.start()
        try:
            result = run_in(lab, tmp_path, names, **QUICK, concurrency=10)
        finally:
            over.set()
            freezer.join()
    assert result.total("active_sites") == exactly(40)
    assert result.survey.query("FROM visits_log WHERE outcome <> 'ok'").num_rows == 0


def nft(rules):
    subprocess.run(["nft", "-f", "-"], input=rules, text=True, check=True)


def firewall_rejects(folder):
    world, homes = World(), addresses()
    names = hoster(world, "site", [next(homes) for _ in range(1000)], 3000)
    with Lab(world) as lab:

        def switch(on):
            rule = f"tcp dport {lab.options['http_port']} tcp flags syn reject with tcp reset"
            nft(
                f"table inet ours {{ chain out {{ type filter hook output priority 0; {rule}; }}; }}"
                if on
                else "flush ruleset"
            )

        with spell(lambda: len(lab.log.requests) > 800, switch, 3):
            result = run_in(lab, folder, names, scheme="http", robots="crawl", concurrency=100, patience=30)
    refused = result.survey.query("FROM requests WHERE failure = 'refused'").num_rows
    return {"sites": result.total("sites"), "refused": refused}


def ipv6_is_lost(folder):
    nft("table ip6 ours { chain arriving { type filter hook input priority 0; drop; }; }")
    world = World()
    names = hoster(world, "old", ["127.1.0.1"], 5) + hoster(world, "new", ["::1"], 3)
    names += hoster(world, "both", [("127.1.0.2", "::1")], 2)
    with Lab(world) as lab:
        result = run_in(lab, folder, names, **QUICK, within=["127.0.0.0/8", "::1/128"])
    return {"sites": result.total("sites"), "reasons": result.total("could_not_tell_by_reason")}


def port_443_is_closed(folder):
    world, names = spread_web(120, networks=30, forced=108)
    with Lab(world) as lab:
        rule = f"tcp dport {lab.options['https_port']} reject with tcp reset"
        nft(f"table inet ours {{ chain out {{ type filter hook output priority 0; {rule}; }}; }}")
        flags = [*lab.arguments, "--per-ip-rate", 500, "--patience", 0, "--no-report"]
        stopped = cli("run", write_list(folder, names), "--out", folder / "survey", *flags)
        meanwhile = webcensus.open_survey(folder / "survey").summary()["active_sites"]
        nft("flush ruleset")
        result = run_in(lab, folder, names)
    return {
        "stopped": [stopped.returncode, stopped.stderr],
        "meanwhile": meanwhile["high"],
        "https": Counter(row["https"] for row in result.hosts.values()),
    }


@pytest.mark.long
def test_our_own_firewall_rejects_connections_for_a_few_seconds(tmp_path):
    found = in_a_namespace(firewall_rejects, tmp_path)
    assert found["sites"] == exactly(3000)
    assert found["refused"] > 0


def test_names_on_an_ip_version_that_never_answers_are_not_dead(tmp_path):
    found = in_a_namespace(ipv6_is_lost, tmp_path)
    assert (found["sites"]["low"], found["sites"]["high"], found["reasons"]) == (7, 10, {"outage": 3})


@pytest.mark.long
def test_a_closed_port_443_stops_the_run_with_the_cause_and_it_goes_on_once_that_is_mended(tmp_path):
    found = in_a_namespace(port_443_is_closed, tmp_path)
    code, said = found["stopped"]
    assert code == 1
    assert "seems to be closed on our side: that hides 108 of 120 names" in " ".join(said.split())
    assert (found["meanwhile"], found["https"]) == (120, {"offered": 120})
