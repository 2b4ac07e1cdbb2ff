"""The fuzzer is not part of the checks, so this keeps its targets in step with the code."""

import contextlib
import importlib
import sys
from pathlib import Path
from types import SimpleNamespace

from webcensus import InputError


def test_each_target_of_the_fuzzer_reads_some_of_its_seeds(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "fuzz")
    monkeypatch.setitem(
        sys.modules, "atheris", SimpleNamespace(instrument_imports=lambda **_: contextlib.nullcontext())
    )
    parsers = importlib.import_module("parsers")
    read = set()
    for name, target in parsers.TARGETS.items():
        for seed in parsers.SEEDS[name]:
            (tmp_path / "input").write_bytes(seed)
            with contextlib.suppress(InputError):
                if list(target(tmp_path / "input")):
                    read.add(name)
    assert read == parsers.TARGETS.keys()
