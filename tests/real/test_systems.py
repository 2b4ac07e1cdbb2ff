"""Operating systems of real nginx, live, in network namespaces."""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from webcensus.facts.software.system import judge_system
from webcensus.signature import Signature


@pytest.fixture(scope="module")
def play(need):
    need("nsd", "nginx", "nft", "ip", "unshare")
    if os.geteuid() or subprocess.run(["unshare", "-n", "true"], check=False).returncode:
        pytest.skip("needs root, and the right to make a network namespace")

    def scene(name):
        command = [sys.executable, "-m", "tests.real.disguises", name]
        root = Path(__file__).parents[2]
        return json.loads(
            subprocess.run(command, cwd=root, stdout=subprocess.PIPE, check=True, timeout=150).stdout
        )

    return scene


@pytest.mark.long
def test_rewritten_syn_acks_give_their_systems(play):
    hosts = play("disguised")["hosts"]
    systems = {f"{os.lower()}.test": os for os in ("Windows", "FreeBSD", "Solaris", "Linux")}
    systems |= {f"more{number}.test": "Windows" for number in range(12)}
    assert {host: row["os"] for host, row in hosts.items()} == systems
    facts = {(row["status"], row["vendor"], row["os_source"], row["os_confidence"]) for row in hosts.values()}
    assert facts == {(200, "nginx", "syn_ack", "high")}


@pytest.mark.long
def test_an_unprivileged_user_gets_tcp_info(play):
    result = play("unprivileged")
    assert (result["uid"], result["can_capture"]) == (65534, False)
    facts = {(row["status"], row["os"], row["os_source"]) for row in result["hosts"].values()}
    assert facts == {(200, "Linux", "tcp_info")}


@pytest.fixture(scope="module")
def connections(play):
    return play("connections")


def test_a_burst_loses_no_syn_ack_and_takes_no_other(connections):
    signatures = [Signature.parse(text) for text in connections["burst"]]
    assert Counter((each.ip, each.ttl) for each in signatures) == {(4, 64): 500, (6, 64): 500}
    # The connections beside them asked for small segments, and so were given another window.
    assert {each.window + 12 - each.value("M") for each in signatures} == {0}
    assert {judge_system(str(each)).os for each in signatures} == {"Linux"}


def test_an_address_is_watched_once_unless_inspected(connections):
    assert [bool(each) for each in connections["run"]] == [True, False, False]
    assert connections["inspect"] == connections["run"][:1] * 3
