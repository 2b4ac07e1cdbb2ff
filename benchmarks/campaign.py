"""Run many seeds of the fault campaign, and say how many held."""

import argparse
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from harness.campaign import Trial, run_seed


def _report(trials: list[Trial]) -> bool:
    passing = [trial for trial in trials if trial.all_pass]
    held = sum(trial.bounds_hold for trial in trials)
    equal = sum(trial.equal for trial in passing)
    impolite = sum(not trial.polite for trial in trials)
    requests = sum(trial.requests for trial in trials)
    controls = sum(trial.controls for trial in trials)
    doubted = sum(trial.doubted for trial in trials)
    idle = sum(trial.idle for trial in trials)
    print(f"bounds held the truth in {held} of {len(trials)} seeds")
    print(f"a rate or an exclusion was broken in {impolite}")
    print(f"figures equalled a clean run's in {equal} of the {len(passing)} whose faults all passed")
    print(f"with no fault, {controls:,} of {requests:,} requests were controls ({controls / requests:.2%})")
    print(f"with no fault, {doubted:,} of {idle:,} dead, forbidden or parked names were put in doubt")
    return held >= 0.95 * len(trials) and equal >= 0.9 * len(passing) and not impolite


def _in_folder(root: Path, seed: int) -> Trial:
    return run_seed(seed, root / str(seed))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--first", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="seeds that run at once")
    parser.add_argument("--keep", type=Path, help="a folder for the surveys")
    given = parser.parse_args()
    trials = []
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(given.jobs) as pool:
        seeds = range(given.first, given.first + given.seeds)
        for trial in pool.map(partial(_in_folder, given.keep or Path(scratch)), seeds):
            trials.append(trial)
            state = "ok" if trial.passed else f"FAILED ({trial.account})"
            print(f"seed {trial.seed}: {state}: {'; '.join(trial.faults)}", flush=True)
    return 0 if _report(trials) else 1


if __name__ == "__main__":
    sys.exit(main())
