"""How close a run on a lab shaped like a country's zone comes to the time that politeness sets."""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median

import webcensus
from benchmarks import cpu
from webcensus.lab import LabProcess, Port, zone_shaped
from webcensus.net.options import NetworkOptions

_DEFAULTS = NetworkOptions()


def trial(names: int, folder: Path) -> dict[str, float]:
    """One run with the default options, after its plan. The plan has a folder of its own, so the run does it all."""
    zone = zone_shaped(names)
    folder.mkdir()
    (listed := folder / "names.txt").write_text("".join(f"{name}\n" for name in zone.names))
    with LabProcess(zone.world) as lab:
        planned = webcensus.run(listed, folder / "plan", dry_run=True, **lab.options)
        began = time.time()
        wall = cpu.webcensus(
            "run", listed, "--out", folder / "out", *lab.arguments, timeout=3600
        ).wall_seconds
    survey = webcensus.open_survey(folder / "out")
    sent = survey.query("SELECT host, ip, epoch(time) AS time FROM requests ORDER BY time").to_pylist()
    busiest = max(Counter(request["ip"] for request in sent).values()) / _DEFAULTS.per_ip_rate
    last = {request[key]: request["time"] for request in sent for key in ("host", "ip")}
    silent = {address for address, ports in zone.world.ports.items() if ports.https is Port.SILENT}
    homes = {name: zone.world.hosts[name].addresses[0] for name in zone.names}
    # A name on a silent address is done when the last connection to that address has timed out.
    ends = [
        last[home] + _DEFAULTS.timeout / 2 if home in silent else last[name] + zone.world.latency
        for name, home in homes.items()
        if home not in zone.crowded
    ]
    lost = survey.query("SELECT ip FROM hosts WHERE outcome NOT IN ('ok', 'not_sampled')")["ip"].to_pylist()
    if set(lost) != silent:
        raise SystemExit(f"names were lost on {sorted(set(lost) ^ silent)}")
    done_early = sum(end <= began + wall / 2 for end in ends)
    return {
        "wall seconds": wall,
        "seconds that the busiest address needs": busiest,
        "the run over that": wall / busiest,
        "--dry-run over the run": planned.plan().expected.seconds / wall,
        "the same with this run as --previous": planned.plan(survey).expected.seconds / wall,
        "share of the names on uncrowded addresses done at half time": done_early / len(ends),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.zone", description=__doc__)
    parser.add_argument("--names", type=int, default=2000, help="names in the zone (%(default)s)")
    parser.add_argument("--rounds", type=int, default=3, help="runs (%(default)s)")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        trials = [trial(asked.names, Path(scratch, str(n))) for n in range(asked.rounds)]
    for figure in trials[0]:
        values = [figures[figure] for figures in trials]
        print(f"{figure}: {median(values):.2f} ({min(values):.2f} to {max(values):.2f})")


if __name__ == "__main__":
    main()
