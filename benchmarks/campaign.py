"""Run seeds of the fault campaign and say how many held, or survey a zone that has no fault of ours."""

import argparse
import gc
import multiprocessing
import os
import signal
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

from harness.campaign import Trial, run_seed
from harness.sound_zone import survey_sound_zone
from webcensus.store.memory import FRUGAL_ENVIRONMENT

_LONGEST_SEED = 400  # seconds


def _report(trials: list[Trial]) -> bool:
    held = [trial for trial in trials if trial.bounds_hold]
    strict = sum(not trial.allowed for trial in held)
    rude, errors = sum(bool(trial.rude) for trial in trials), sum(bool(trial.errors) for trial in trials)
    print(f"bounds held strictly in {strict} of {len(trials)} seeds")
    print(f"bounds held in {len(held)} of {len(trials)} seeds, once the sites beyond telling are allowed for")
    print(
        f"a command stopped with its cause, and was resumed, in {sum(bool(trial.stops) for trial in trials)}"
    )
    print(f"a command stopped for no good cause, or --retry lost sites, in {errors}")
    print(f"a rate or an exclusion was broken in {rude}")
    suspect = sum(bool(trial.suspect) for trial in trials)
    print(f"over a quarter of the deep-web sites were neither seen nor in doubt in {suspect}")
    if mild := [trial for trial in trials if trial.is_mild and trial.finished]:
        print(
            f"last bounds' width over the truth, in the {len(mild)} seeds whose faults passed or were limiters:"
        )
        for measure in mild[0].widths:
            widths = [trial.widths[measure] for trial in mild]
            median, mean = statistics.median(widths), statistics.mean(widths)
            print(f"  {measure}: median {median:.1%}, mean {mean:.1%}, widest {max(widths):.1%}")
    if failed := sorted(trial.seed for trial in trials if not trial.passed):
        print("failed:", *failed)
    return len(held) >= 0.98 * len(trials) and not rude and not errors


def _report_sound_zone(names: int, folder: Path, seed: int) -> bool:
    found = survey_sound_zone(names, folder, seed)
    doubted, controls = found.doubted.total() / found.broken, found.controls / found.requests
    print(
        f"{found.doubted.total()} of {found.broken} broken names stayed in doubt ({doubted:.2%}; wanted: under 1%)"
    )
    for kind, count in found.doubted.most_common():
        print(f"  {kind}: {count}")
    print(
        f"{found.controls:,} of {found.requests:,} requests were controls ({controls:.2%}; wanted: under 3%)"
    )
    return doubted < 0.01 and controls < 0.03


def _prepare() -> None:
    """Set a process up as the command does, and spare each forked worker the imports of this module."""
    os.environ.update(FRUGAL_ENVIRONMENT)
    gc.set_threshold(50_000, 5, 5)
    multiprocessing.set_forkserver_preload(["harness.warm_worker", "harness.campaign", "harness.sound_zone"])
    signal.signal(signal.SIGALRM, _give_up)


def _give_up(*_: object) -> None:
    raise RuntimeError(f"the seed took over {_LONGEST_SEED} s")


def _run_in_time(seed: int, root: Path, faultless: bool) -> Trial:
    signal.alarm(_LONGEST_SEED)
    try:
        return run_seed(seed, root / str(seed), [] if faultless else None)
    finally:
        signal.alarm(0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("listed", nargs="*", type=int, metavar="SEED", help="in place of --first and --seeds")
    parser.add_argument("--seeds", type=int, default=300)
    parser.add_argument("--first", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=3 * (os.cpu_count() or 1), help="seeds that run at once")
    parser.add_argument("--keep", type=Path, help="a folder for each seed's survey and the lab's record")
    parser.add_argument("--faultless", action="store_true", help="leave the faults out, to compare widths")
    parser.add_argument(
        "--sound", type=int, nargs="?", const=2000, metavar="NAMES", help="survey the sound zone"
    )
    given = parser.parse_args()
    seeds = given.listed or range(given.first, given.first + given.seeds)
    if given.keep and given.keep.exists() and any(given.keep.iterdir()):
        parser.error(f"{given.keep} is not empty")
    with tempfile.TemporaryDirectory() as scratch:
        root = (given.keep or Path(scratch)).absolute()
        if given.sound:
            return 0 if _report_sound_zone(given.sound, root, given.first) else 1
        trials = []
        with ProcessPoolExecutor(min(given.jobs, len(seeds)), initializer=_prepare) as pool:
            for done in as_completed(
                [pool.submit(_run_in_time, seed, root, given.faultless) for seed in seeds]
            ):
                trials.append(done.result())
                print(trials[-1], flush=True)
    return 0 if _report(trials) else 1


if __name__ == "__main__":
    sys.exit(main())
