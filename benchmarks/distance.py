"""Wall-clock throughput on a lab with the Internet's shape, beside the same web with no delay and no silence."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import webcensus
from benchmarks import cpu
from webcensus.lab import LabProcess, Port, World, internet_shaped

TARGET = 0.7


def survey(world: World) -> cpu.Cost:
    """A run with the default options. It must find every site that answers."""
    silent = {address for address, ports in world.ports.items() if ports.http is Port.SILENT}
    sites = sum(host.addresses[0] not in silent for host in world.hosts.values())
    with tempfile.TemporaryDirectory() as folder, LabProcess(world) as lab:
        listed, out = Path(folder, "names.txt"), Path(folder, "out")
        listed.write_text("".join(f"{name}\n" for name in world.hosts))
        cost = cpu.webcensus("run", listed, "--out", out, *lab.arguments, timeout=300 + len(world.hosts) / 50)
        summary = webcensus.open_survey(out).summary()
    if (summary["sites"]["seen"], summary["could_not_tell"]) != (sites, 0):
        raise SystemExit(
            f"{summary['sites']['seen']} of {sites} sites, {summary['could_not_tell_by_reason']}"
        )
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.distance", description=__doc__)
    parser.add_argument("--names", type=int, default=70_000, help="names in the list (%(default)s)")
    parser.add_argument("--largest", type=int, default=60, help="most names on one address (%(default)s)")
    parser.add_argument("--rounds", type=int, default=3, help="runs on each web (%(default)s)")
    asked = parser.parse_args()
    worlds = {
        "near": internet_shaped(asked.names, latency=0, silent=0, largest=asked.largest),
        "Internet-shaped": internet_shaped(asked.names, largest=asked.largest),
    }
    trials = {name: partial(survey, world) for name, world in worlds.items()}
    costs = cpu.medians(cpu.in_turns(trials, asked.rounds))
    print(
        f"{asked.names:,} names on {len(worlds['near'].listeners()):,} addresses, medians of {asked.rounds}"
    )
    for name, cost in costs.items():
        print(f"{name}: {asked.names / cost.wall_seconds:,.0f} names a second; {cost}")
    near, far = (cost.wall_seconds for cost in costs.values())
    print(f"throughput kept: {near / far:.0%}; the target is {TARGET:.0%}")


if __name__ == "__main__":
    main()
