"""The program behind `LabProcess`: takes a world on standard input and serves it while its parent lives."""

import os
import pickle
import select
import sys

from webcensus.errors import WebcensusError
from webcensus.lab.running import Endpoints, Lab

_PARENT_CHECK_SECONDS = 0.2


def _tell_parent(answer: Endpoints | WebcensusError) -> None:
    pickle.dump(answer, sys.stdout.buffer)
    sys.stdout.buffer.flush()


def main() -> None:
    parent, world, ports = pickle.load(sys.stdin.buffer)
    try:
        with Lab(world, record=False, **ports) as lab:
            _tell_parent(lab.endpoints)
            # The pipe may stay open after the parent is killed, since its forked workers hold the other end.
            while os.getppid() == parent:
                if select.select([sys.stdin], [], [], _PARENT_CHECK_SECONDS)[0]:
                    break
    except WebcensusError as error:
        _tell_parent(error)


if __name__ == "__main__":
    main()
