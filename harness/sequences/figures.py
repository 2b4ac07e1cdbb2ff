"""A folder's figures, and how they differ from those of another."""

import contextlib
import hashlib
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import webcensus
from harness.sequences.contents import files_in
from harness.sequences.world import Person

_NOT_FIGURES = ("warnings", "date")
_ROWS = "SELECT host, concat_ws(' ', outcome, category, product, mail) AS row FROM hosts"


class Figures(NamedTuple):
    numbers: dict[str, Any]
    """All that the summary holds, by its path."""
    rows: dict[str, str]
    """By name, what was found."""


def read_figures(survey: Path) -> Figures:
    opened = webcensus.open_survey(survey)
    rows = opened.query(_ROWS).to_pylist()
    return Figures(dict(_flat("", opened.summary())), {row["host"]: row["row"] for row in rows})


@contextlib.contextmanager
def summaries_kept() -> Iterator[None]:
    """Most commands end by printing the summary. A check need not work it out again from the same bytes."""
    summarise, kept = webcensus.Survey.summary, {}

    def summary(survey: webcensus.Survey, **asked: Any) -> Any:
        files = {name: data for name, data in files_in(survey.path).items() if name != "report.html"}
        digest = hashlib.sha256(repr([asked, *files]).encode() + b"".join(files.values())).digest()
        if digest not in kept:
            kept[digest] = summarise(survey, **asked)
        return kept[digest]

    with patch.object(webcensus.Survey, "summary", summary):
        yield


def _flat(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    """A table's row is known by its labels, since rows that are equal may come in any order."""
    if isinstance(value, dict):
        for key, part in value.items():
            if key not in _NOT_FIGURES:
                yield from _flat(f"{path}/{key}", part)
    elif isinstance(value, list | tuple):
        for place, row in enumerate(value):
            labels = [cell for cell in row.values() if isinstance(cell, str)] if isinstance(row, dict) else []
            yield from _flat(f"{path}[{' '.join(labels) or place}]", row)
    else:
        yield path, value


def differences(found: Figures, clean: Figures, forgotten: Sequence[Person]) -> list[str]:
    """A row whose label is a forgotten person's secret may have got another label, in the same table."""
    hers = {
        path for path in clean.numbers if any(person.secrets.search(path.encode()) for person in forgotten)
    }
    tables = tuple({path.partition("[")[0] + "[" for path in hers})
    relabelled = {path for path in found.numbers.keys() - clean.numbers.keys() if path.startswith(tables)}
    pairs = {
        path: (found.numbers.get(path, "absent"), clean.numbers.get(path, "absent"))
        for path in clean.numbers | found.numbers
        if path not in hers and path not in relabelled
    }
    return [f"{path} is {one}, not {other}" for path, (one, other) in pairs.items() if not _equal(one, other)]


def differences_in_rows(found: Figures, clean: Figures, forgotten: Sequence[Person]) -> list[str]:
    """Of the names that do not depend on a forgotten person."""
    notes = []
    if len(found.rows) != len(clean.rows):
        notes.append(f"there are {len(found.rows)} names, not {len(clean.rows)}")
    for host, row in clean.rows.items():
        is_hers = any(person.owns(host) or host in person.dependants for person in forgotten)
        if not is_hers and found.rows.get(host) != row:
            notes.append(f"{host} is {found.rows.get(host)!r}, not {row!r}")
    return notes


def _equal(one: object, other: object) -> bool:
    """Sums in another order differ in their last digit, and the summary rounds to six."""
    if isinstance(one, int | float) and isinstance(other, int | float):
        return math.isclose(one, other, abs_tol=2e-6)
    return one == other
