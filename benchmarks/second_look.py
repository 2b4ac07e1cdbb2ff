"""Print how often the intervals hold after a simulated `render`, and after a question of one's own."""

import argparse

from harness.second_look import figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--sites", type=int, default=10_000)
    parser.add_argument("--budget", type=int, default=300)
    given = parser.parse_args()
    print(f"{'':36}{'held, %':>8}{'truth':>8}{'error':>8}{'width':>8}")
    for name, row in figures(given.runs, given.sites, given.budget).items():
        print(f"{name:36}" + "".join(f"{figure:8.1f}" for figure in row))


if __name__ == "__main__":
    main()
