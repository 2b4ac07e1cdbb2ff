"""Give a small survey random sequences of commands under faults, and say how many held."""

from __future__ import annotations

import argparse
import gc
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from multiprocessing.queues import Queue
from pathlib import Path

from harness.sequences.machine import STEPS, Sequence, open_bench, play
from webcensus.store.memory import FRUGAL_ENVIRONMENT

_LONGEST_SEED = 400  # seconds
# glibc would hand each query's memory back to the kernel, and fault it in again for the next.
_KEEPING_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(2**27), "MALLOC_MMAP_THRESHOLD_": str(2**25)}
_RESULTS = ("done", "refused", "killed", "stopped")


def _work(given: argparse.Namespace, root: Path, seeds: Queue[int | None], done: Queue[Sequence]) -> None:
    gc.set_threshold(50_000, 5, 5)  # as the command does
    signal.signal(signal.SIGALRM, _give_up)
    with open_bench(Path(tempfile.mkdtemp(dir=root)), root) as bench:
        for seed in iter(seeds.get, None):
            folder = (given.keep or root) / str(seed)
            signal.alarm(_LONGEST_SEED)
            try:
                done.put(play(bench, seed, folder.absolute(), given.steps))
            except Exception as error:
                done.put(Sequence(seed, check="exception", failure=repr(error)))
            signal.alarm(0)
            if not given.keep:
                shutil.rmtree(folder, ignore_errors=True)


def _give_up(*_: object) -> None:
    raise RuntimeError(f"the seed took over {_LONGEST_SEED} s")


def _played(given: argparse.Namespace, wanted: list[int], root: Path) -> Iterator[Sequence]:
    """Each process has a lab of its own, and takes the next seed when it is free."""
    os.environ.update(FRUGAL_ENVIRONMENT | _KEEPING_MEMORY)
    context = multiprocessing.get_context("spawn")
    seeds, done = context.Queue(), context.Queue()
    jobs = [
        context.Process(target=_work, args=(given, root, seeds, done), daemon=True)
        for _ in wanted[: given.jobs]
    ]
    waiting = iter(wanted)
    for job in jobs:
        job.start()
        seeds.put(next(waiting))
    for _ in wanted:
        yield done.get(timeout=2 * _LONGEST_SEED)  # or a process that died would be waited for in vain
        seeds.put(next(waiting, None))
    for job in jobs:
        job.join()


def _report(sequences: list[Sequence]) -> None:
    commands = [given for sequence in sequences for given in sequence.given]
    results = Counter((given.command.name, given.result) for given in commands)
    print(f"\n{'command':<16}", *(f"{result:>8}" for result in _RESULTS))
    for name in sorted({name for name, _ in results}):
        print(f"{name:<16}", *(f"{results[name, result]:>8}" for result in _RESULTS))
    print("\nfaults that struck:")
    for fault, count in Counter(given.fault for given in commands if given.struck).most_common():
        print(f"  {fault}: {count}")
    print(f"  of the full disks, simulated: {sum('simulated' in given.struck for given in commands)}")
    print(
        f"commands after which only the others' rows were compared: {sum(not given.is_exact for given in commands)}"
    )
    failed = [sequence for sequence in sequences if sequence.failure]
    print(
        f"\n{len(sequences) - len(failed)} of {len(sequences)} sequences held, with {len(commands)} commands"
    )
    for check in sorted({sequence.check for sequence in failed}):
        print(f"failed on {check}:", *sorted(sequence.seed for sequence in failed if sequence.check == check))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "listed", nargs="*", type=int, metavar="SEED", help="seeds to replay, with their steps"
    )
    parser.add_argument("--sequences", type=int, default=300)
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--steps", type=int, default=STEPS, help="of each sequence")
    parser.add_argument("--jobs", type=int, default=os.cpu_count() or 1, help="sequences that run at once")
    parser.add_argument("--keep", type=Path, help="a folder for each seed's survey")
    given = parser.parse_args()
    if min(given.sequences, given.steps, given.jobs) < 1:
        parser.error("--sequences, --steps and --jobs must be 1 or more")
    if given.keep and given.keep.exists() and any(given.keep.iterdir()):
        parser.error(f"{given.keep} is not empty")
    wanted = given.listed or list(range(given.first_seed, given.first_seed + given.sequences))
    sequences, began = [], time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        for sequence in _played(given, wanted, Path(scratch)):
            sequences.append(sequence)
            print(sequence if sequence.failure or given.listed else f"seed {sequence.seed}: held", flush=True)
    _report(sequences)
    print(
        f"{time.monotonic() - began:.0f} s, and {sum(os.times()[:4]) / len(sequences):.1f} CPU-s a sequence"
    )
    return int(any(sequence.failure for sequence in sequences))


if __name__ == "__main__":
    sys.exit(main())
