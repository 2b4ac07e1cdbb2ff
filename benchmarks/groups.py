"""Print the accuracy of the figures of groups, and of a sampled list."""

import argparse
from concurrent.futures import ProcessPoolExecutor

from harness.groups import Scenario, registrars, samples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["registrars", "sample"])
    parser.add_argument("--names", type=int, help="120,000 for registrars, and a million for a sample")
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument(
        "--scenario", type=Scenario, choices=Scenario, action="append", help="by default, each"
    )
    options = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        if options.what == "registrars":
            print("| survey | table | of | coverage | of the worst cell | error | width |")
            for scenario in options.scenario or Scenario:
                for table, held in registrars(
                    options.names or 120_000, options.runs, scenario, pool.map
                ).items():
                    print(
                        "|",
                        " | ".join([scenario, *table, *(f"{figure:.1f}" for figure in held)]),
                        "|",
                        flush=True,
                    )
            return
        for share in (0.01, 0.1):
            for name, bias, coverage, width in samples(
                options.names or 1_000_000, options.runs, share, pool.map
            ):
                print(f"| {share:.0%} | {name} | {bias:+.2f}% | {coverage:.1f}% | {width:.1f}% |", flush=True)


if __name__ == "__main__":
    main()
