"""The exact outputs of the reading calls on fixed surveys. `python -m tests.release.frozen` writes them anew.

Do that only for a change that is meant to move a figure, and read what it prints: each value that has moved.
"""

import csv
import gzip
import io
import json
import math
import sys
import tempfile
from pathlib import Path

import webcensus
from harness.synthetic import synthesise

HERE = Path(__file__).parent
MADE_UP_NAMES = 21_000
_MEASURES = ("names", "registrations", "sites", "domains", "active_sites", "content_sites")


def of_one_survey(path):
    survey = webcensus.open_survey(path)
    outputs = {
        "summary": survey.summary(),
        "summary of a part": survey.summary("test", by="suffix", where="category <> 'parked'"),
        "estimate of all": survey.estimate().to_pylist(),
        "estimate of a part": survey.estimate("length(domain) % 3", where="vendor = 'nginx'").to_pylist(),
    }
    if "registrar" in survey.query("FROM hosts LIMIT 0").column_names:
        outputs["registrars"] = survey.summary(by="registrar")["by"]["registrar"]
        outputs["estimate by registrar"] = survey.estimate(
            ["registrar", "use"], count="registrations"
        ).to_pylist()
    for measure in _MEASURES:
        outputs[f"estimate of {measure}"] = survey.estimate(["suffix", "category"], count=measure).to_pylist()
    return outputs


def of_all_looks(path):
    survey = webcensus.open_survey(path)
    views = "hosts visits requests forms audit category_labels question_labels audit_chances renders seeds"
    return {
        "summary": survey.summary(by="registrar"),
        "estimate by a question": survey.estimate("sector").to_pylist(),
        "rows": {view: survey.query(f"FROM {view}").num_rows for view in views.split()},
    }


def of_months(paths, scratch):
    webcensus.write_report(paths, scratch / "report.html", csv=scratch / "tables")
    tables = {
        file.name: list(csv.DictReader(io.StringIO(file.read_text())))
        for file in sorted((scratch / "tables").iterdir())
    }
    return {"compare": webcensus.compare(*paths[-2:]), **tables}


def fixtures(*names):
    return [HERE / f"format-{name}" for name in names]


def made_up(scratch):
    paths = [synthesise(scratch / str(month), MADE_UP_NAMES, month=month).path for month in (0, 1)]
    return of_one_survey(paths[1]) | of_months(paths, scratch)


CASES = {
    "format-1": lambda _: of_one_survey(*fixtures("1")),
    "format-1-kept": lambda _: of_one_survey(*fixtures("1-kept")),
    "format-2": lambda scratch: of_one_survey(*fixtures("2")) | of_months(fixtures("1", "2"), scratch),
    "format-2-full": lambda scratch: (
        of_one_survey(*fixtures("2-full")) | of_months(fixtures("2-sampled", "2-full"), scratch)
    ),
    "format-2-sampled": lambda _: of_one_survey(*fixtures("2-sampled")),
    "format-3": lambda _: of_one_survey(*fixtures("3")),
    "format-3-full": lambda _: of_all_looks(*fixtures("3-full")),
    "made-up": made_up,
}


def outputs_of(case, scratch):
    return json.loads(json.dumps(CASES[case](scratch)))


def frozen(case):
    return json.loads(gzip.decompress(_file(case).read_bytes()))


def differences(found, expected, place=""):
    """Each place at which `found` lacks a value of `expected` or has another. It may have more keys."""
    if isinstance(expected, dict) and isinstance(found, dict):
        for key, value in expected.items():
            yield from differences(found.get(key, "(no such key)"), value, f"{place}/{key}")
    elif isinstance(expected, list) and isinstance(found, list):
        if len(found) != len(expected):
            yield f"{place}: {len(found)} rows, and not {len(expected)}"
        for number, (row, expected_row) in enumerate(zip(found, expected, strict=False)):
            yield from differences(row, expected_row, f"{place}/{number}")
    elif isinstance(expected, float) and isinstance(found, float | int):
        if not math.isclose(found, expected, abs_tol=2e-6):  # sums in another order differ so much
            yield f"{place}: {found}, and not {expected}"
    elif found != expected:
        yield f"{place}: {found!r:.200}, and not {expected!r:.200}"


def _file(case):
    return HERE / "frozen" / f"{case}.json.gz"


if __name__ == "__main__":
    for case in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            outputs = outputs_of(case, Path(scratch))
        if _file(case).exists():
            print(*differences(outputs, frozen(case), case), sep="\n")
        _file(case).write_bytes(gzip.compress(json.dumps(outputs).encode(), mtime=0))
