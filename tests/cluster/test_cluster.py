"""A real Dask scheduler and two worker processes, on loopback. The last test kills one of them."""

import contextlib
import pickle
import re
import shutil
import socket
import subprocess
import sys
from collections import defaultdict

import pytest

import webcensus
from harness.servers import free_port
from tests.analysis.webs import write_own
from tests.scenarios import FAST, most_in_window, run_in, write_list
from tests.survey.test_no_barrier import assert_no_barrier, crowd_and_movers
from webcensus.lab import Lab, build_world
from webcensus.observe.archives.shards import ReplayShard
from webcensus.observe.engine import cluster
from webcensus.observe.engine import rounds as post
from webcensus.observe.engine.cluster import Order, installation

FACTS = "SELECT host, ip, outcome, status, vendor, category, structure, weight FROM hosts ORDER BY host"
# Without a host, Dask looks for a route to a public address to learn its own.
ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Dask:
    def __init__(self, stack, folder):
        self._stack, self._folder = stack, folder
        port = free_port(["127.0.0.1"])
        self.address = f"tcp://127.0.0.1:{port}"
        self._start("dask_scheduler", "--port", port)
        self.workers = [
            self._start("dask_worker", self.address, "--nthreads", 1, "--no-nanny") for _ in range(2)
        ]
        with cluster.Client(self.address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)

    def _start(self, program, *arguments):
        command = [sys.executable, "-m", f"distributed.cli.{program}", *map(str, arguments), *ON_LOOPBACK]
        process = self._stack.enter_context(subprocess.Popen(command, cwd=self._folder))
        self._stack.callback(process.kill)
        return process


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield Dask(stack, tmp_path_factory.mktemp("dask"))


class Local:
    def __init__(self, lab, seeded, folder):
        self.lab, self.listed = lab, write_list(folder, seeded.names)
        self.options = (
            FAST | lab.options | {"method": "census", "warc": True, "date": "2026-12-01", "report": False}
        )
        self.survey = webcensus.run(self.listed, folder / "survey", **self.options)
        self.archive = self.survey.path / "responses.warc.gz"


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    seeded = build_world(300, "cluster")
    with Lab(seeded.world) as lab:
        yield Local(lab, seeded, tmp_path_factory.mktemp("local"))


@pytest.mark.long
def test_a_run_and_its_deep_survey_equal_local_ones(dask, local, tmp_path):
    survey = webcensus.run(local.listed, tmp_path / "far", scheduler=dask.address, **local.options)
    assert survey.summary() == local.survey.summary()
    assert survey.query(FACTS) == local.survey.query(FACTS)

    near, options = (
        shutil.copytree(survey.path, tmp_path / "near"),
        {"budget": 100, "pages": 6, "report": False},
    )
    expected = webcensus.deep(near, **options).summary()["deep"]
    assert webcensus.deep(survey.path, scheduler=dask.address, **options).summary()["deep"] == expected
    assert expected["sites"]["seen"] > 0


def test_an_import_equals_a_local_one_and_ships_its_pages(dask, local, tmp_path, monkeypatch):
    near = webcensus.import_archives(local.archive, tmp_path / "near", workers=1, report=False)
    shipped, pack = [], Order.packed
    monkeypatch.setattr(Order, "packed", lambda order: shipped.append(pack(order)) or shipped[-1])
    far = webcensus.import_archives(local.archive, tmp_path / "far", scheduler=dask.address, report=False)
    assert far.summary() == near.summary()
    assert far.query(FACTS) == near.query(FACTS)
    assert {(type(it), it.source) for it in (pickle.loads(it)[0].shard for it in shipped)} == {
        (ReplayShard, None)
    }


@pytest.mark.long
def test_own_rules_and_facts_reach_the_workers(dask, local, tmp_path):
    own, options = write_own(tmp_path), local.options | {"warc": False}
    (own["rules"] / "markers.tsv").write_text("parked\tcode\t<footer>")
    near = webcensus.run(local.listed, tmp_path / "near", **own, **options)
    far = webcensus.run(local.listed, tmp_path / "far", scheduler=dask.address, **own, **options)
    assert far.summary() == near.summary()
    assert far.summary()["by"]["category"] != local.survey.summary()["by"]["category"]
    webcensus.analyse(far.path, without=["company"], report=False)
    assert (
        webcensus.analyse(far.path, scheduler=dask.address, report=False, **own).summary() == near.summary()
    )


@pytest.mark.long
def test_a_visit_goes_on_at_another_owner_while_a_crowded_address_is_served(dask, tmp_path):
    world, names = crowd_and_movers(120)
    with Lab(world) as lab:
        result = run_in(lab, tmp_path, names, per_ip_rate=20, method="census", scheduler=dask.address)
        assert_no_barrier(lab, result, 20)


@pytest.mark.parametrize(
    ("name", "named"),
    [
        ("Python", r"has Python 3\.\d+, and this machine has 0\.0"),
        ("rules", "has rules "),
        ("protego", "has protego 0."),
        ("libcurl", "has libcurl "),
        ("root_certificates", "has root certificates certifi 20"),
    ],
)
def test_a_worker_with_another_installation_is_refused_on_both_ends(dask, tmp_path, monkeypatch, name, named):
    other = installation() | {name: "0.0"}
    assert re.match(named, cluster.carry_out(b"no pickle", other).refusal)
    pool = cluster.Cluster(dask.address, None, tmp_path)
    monkeypatch.setattr(pool, "_installation", other)
    with pytest.raises(webcensus.InputError, match=f"worker tcp://127.0.0.1:[0-9]+ {named}"), pool:
        pass


def test_no_scheduler_is_named(local, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as closed, pytest.raises(webcensus.InputError, match="no Dask scheduler answers"):
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        webcensus.run(local.listed, tmp_path / "out", scheduler=address, **local.options)
    assert not (tmp_path / "out").exists()


@pytest.mark.long
def test_a_lost_worker_costs_no_name_and_the_rate_holds(dask, local, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(cluster, "LEASE", 0.5)
    monkeypatch.setattr(post, "LONGEST_SILENCE", 3)
    rate, before = 20, len(local.lab.log.requests)

    def kill_midway(task, done, total):
        if task == "Visiting" and done > 10:
            dask.workers[0].kill()

    options = local.options | {"per_ip_rate": rate, "scheduler": dask.address}
    survey = webcensus.run(local.listed, tmp_path, progress=kill_midway, **options)
    assert "a worker died" in caplog.text
    assert survey.summary() == local.survey.summary()
    assert survey.query(FACTS) == local.survey.query(FACTS)
    assert survey.query("SELECT host FROM visits_log GROUP BY host, step HAVING count(*) > 1").num_rows == 0
    by_address = defaultdict(list)
    for request in local.lab.log.requests[before:]:
        by_address[request.address].append(request)
    assert max(map(len, by_address.values())) > 5 * rate
    assert max(most_in_window(requests, 5) for requests in by_address.values()) <= 5 * rate + 1
