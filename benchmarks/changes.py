"""Print how often the 95% interval of a change holds the true change, and how wide it is against its error."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from harness.changes import SCENARIOS, TABLES, coverage


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--names", type=int, default=30_000)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--scenario", action="append", choices=SCENARIOS, help="all, if none is given")
    parser.add_argument("--count", action="append", metavar="MEASURE", help="all, if none is given")
    parser.add_argument("--processes", type=int, help="one for each core, if not given")
    options = parser.parse_args()
    tables = tuple(table for table in TABLES if not options.count or table.measure in options.count)
    print("| scenario | change of | by | held | worst row | width / error |\n|---|---|---|--:|--:|--:|")
    with ProcessPoolExecutor(options.processes, get_context("spawn")) as pool:
        for name in options.scenario or SCENARIOS:
            found = coverage(options.names, options.runs, SCENARIOS[name], tables, each=pool.map)
            for (table, kind), held in found.items():
                what = f"{'traffic of ' if table.is_summed else ''}{table.measure}, {kind}"
                figures = f"{held.mean:.1f}% | {held.worst:.1f}% | {held.width:.2f}"
                print(f"| {name} | {what} | {table.name or 'all'} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
