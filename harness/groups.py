"""How well groups and samples of a list are estimated: python -m benchmarks.groups registrars|sample [--runs N]."""

from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from statistics import fmean

from harness.registrars import CLASSES, surveyed, zone
from webcensus.estimate.cells.estimator import answer
from webcensus.estimate.cells.questions import Key, Question
from webcensus.estimate.cross_tables import cross_table
from webcensus.estimate.intervals import Estimate
from webcensus.estimate.measures import Measure
from webcensus.options.commands import Method

_zone = cache(zone)
_NOTHING = Estimate(seen=0, estimate=0, low=0, high=0, ci_low=0, ci_high=0)
Cells = dict[tuple[str, str], tuple[Estimate, float]]


def _cells(names: int, seed: str, method: Method = Method.DEFAULT) -> Cells:
    """For each registrar and class, our figure and the plain sum of weights."""
    with surveyed(_zone(names), seed, method=method) as (db, columns):
        axes = [columns.axis("registrar"), columns.axis("shown")]
        rows = cross_table(db, columns.population(), axes, Measure.NAMES)
        weighted = db.execute(
            "SELECT registrar, shown, sum(weight) FROM hosts WHERE sampled GROUP BY ALL"
        ).fetchall()
    plain = {(registrar, shown): total for registrar, shown, total in weighted}
    return {keys: (figure, plain.get(keys, 0.0)) for keys, figure in rows.items()}


def registrars(names: int, runs: int) -> dict[str, float]:
    """Errors and widths are in points of a registrar's names."""
    truth = {cell: it["estimate"] for cell, (it, _) in _cells(names, "", Method.CENSUS).items()}
    listed = {name: sum(truth.get((name, it), 0) for it in CLASSES) for name, _ in truth}
    with ProcessPoolExecutor() as pool:
        surveys = list(pool.map(partial(_cells, names), map(str, range(runs))))
    held, ours, plain, widths, passed, unequal = defaultdict(list), [], [], [], 0, 0
    for cells in surveys:
        for name, count in listed.items():
            own = {it: cells.get((name, it), (_NOTHING, 0.0)) for it in CLASSES}
            unequal += abs(sum(it["estimate"] for it, _ in own.values()) - count) > 1e-4
            for kind, (figure, weighted) in own.items():
                true = truth.get((name, kind), 0)
                held[name, kind].append(figure["low"] <= true <= figure["high"])
                ours.append(((figure["estimate"] - true) / count) ** 2)
                plain.append(((weighted - true) / count) ** 2)
                widths.append((figure["high"] - figure["low"]) / count)
                passed += figure["high"] > count
    return {
        "registrars whose classes do not add up": unequal,
        "bounds above the listed count": passed,
        "least coverage of a cell": 100 * min(map(fmean, held.values())),
        "mean coverage": 100 * fmean(map(fmean, held.values())),
        "error": 100 * fmean(ours) ** 0.5,
        "error of plain weights": 100 * fmean(plain) ** 0.5,
        "mean width of the bounds": 100 * fmean(widths),
    }


def _totals(names: int, share: float, seed: str, method: Method = Method.DEFAULT) -> dict[str, Estimate]:
    with surveyed(_zone(names), seed, share, method) as (db, columns):
        whole = Question(columns.population())
        by_class = whole._replace(by=(Key("shown", on_visit=True),))
        answers = answer(db, [whole, by_class])
    found: dict[str, Estimate] = {
        str(measure): figure for measure, figure in answers[whole][()].items() if figure["estimate"]
    }
    return found | {kind: cell[Measure.NAMES] for (kind,), cell in sorted(answers[by_class].items())}


def samples(names: int, runs: int, share: float) -> Iterator[tuple[str, float, float, float]]:
    """For each figure: its bias, its coverage, and the mean width of its bounds, all in per cent."""
    truth = _totals(names, 1.0, "", Method.CENSUS)
    with ProcessPoolExecutor() as pool:
        surveys = list(pool.map(partial(_totals, names, share), map(str, range(runs))))
    for name, true in ((name, it["estimate"]) for name, it in truth.items()):
        figures = [it.get(name, _NOTHING) for it in surveys]
        yield (
            name,
            100 * fmean(it["estimate"] / true - 1 for it in figures),
            100 * fmean(it["low"] <= true <= it["high"] for it in figures),
            100 * fmean((it["high"] - it["low"]) / true for it in figures),
        )
