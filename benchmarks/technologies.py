"""Compare the technologies found on real pages with those of a peer."""

import argparse
from collections import Counter
from pathlib import Path

from benchmarks.speed import add_data_option
from harness.technologies import compared


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.technologies", description=__doc__)
    parser.add_argument("--rules", type=Path, help="a rule set in Wappalyzer's format")
    add_data_option(parser)
    options = parser.parse_args()
    first, *rest = pages = list(compared(options.data, options.rules))
    peers = Counter(name for page in pages for name in page.peers)
    missed = Counter(name for page in pages for name in page.peers if name not in page.ours.technologies)
    print(f"The first page took {first.seconds:.2f} s, with the building of the matcher.")
    print(
        f"Each of the other {len(rest):,} took {1000 * sum(page.seconds for page in rest) / len(rest):.2f} ms."
    )
    print(
        f"We give {peers.total() - missed.total():,} of the peer's {peers.total():,} findings by the same name."
    )
    print("Missed most:", ", ".join(f"{name} {count}" for name, count in missed.most_common(30)))


if __name__ == "__main__":
    main()
