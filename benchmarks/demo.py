"""Print how many rows of `webcensus demo` hold the truth over several seeds, and each row that does not."""

import argparse
import tempfile
from pathlib import Path

import webcensus
from webcensus.cli.demo import BUDGET, NAMES, Check, checks_of, surveyed
from webcensus.lab import build_world
from webcensus.progress import unwatched

RANGES = {"the full bounds": ("low", "high"), "the 95% interval": ("ci_low", "ci_high")}


def survey(names: int, seed: str) -> dict[str, list[Check]]:
    seeded = build_world(names, seed)
    with tempfile.TemporaryDirectory(prefix="webcensus-") as scratch:
        out = Path(scratch) / "survey"
        with surveyed(seeded, out, unwatched) as network:
            found = webcensus.deep(out, budget=BUDGET, report=False, **network)
        return checks_of(found.summary(), seeded)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20, help="the demo's own, and then 1, 2 and so on")
    parser.add_argument("--names", type=int, default=NAMES)
    options = parser.parse_args()
    checks = []
    for seed in ["lab", *map(str, range(1, options.seeds))]:
        for title, rows in survey(options.names, seed).items():
            checks += rows
            for row in rows:
                for name, ends in RANGES.items():
                    if not row.is_within(*ends):
                        found = (
                            " to ".join(f"{row.figure[end]:,.1f}" for end in ends)
                            if row.figure
                            else "not seen"
                        )
                        place = f"seed {seed}, {title or 'Totals'}, {row.label}"
                        print(f"{place}: {row.true:,} is outside {name}, {found}", flush=True)
    for name, ends in RANGES.items():
        within = sum(check.is_within(*ends) for check in checks)
        print(f"Within {name}: {within:,} of {len(checks):,} rows ({within / len(checks):.1%})")


if __name__ == "__main__":
    main()
