"""Running a scenario in a network of its own, the only place where a test may set firewall rules."""

import importlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

_INSIDE = ["unshare", "--map-root-user", "--net"]


def _network_in_use():
    return str(Path("/proc/self/ns/net").readlink())


def in_a_namespace(scenario, folder):
    """What the scenario gives, which must be fit for JSON."""
    check = [*_INSIDE, "nft", "list", "ruleset"]
    if not shutil.which("unshare") or subprocess.run(check, capture_output=True, check=False).returncode:
        pytest.skip("this needs nftables and a network namespace")
    arguments = [scenario.__module__, scenario.__name__, folder, _network_in_use()]
    done = subprocess.run(
        [*_INSIDE, sys.executable, "-m", __name__, *arguments],
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
        cwd=Path(__file__).parents[1],
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


if __name__ == "__main__":
    module, name, folder, outer_network = sys.argv[1:]
    assert _network_in_use() != outer_network
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    print(json.dumps(getattr(importlib.import_module(module), name)(Path(folder))))
