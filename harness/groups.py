"""How well groups and samples of a list are estimated: python -m benchmarks.groups registrars|sample [--runs N]."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import StrEnum
from functools import cache, partial
from statistics import fmean
from typing import Any, NamedTuple

from harness.registrars import CLASSES, audit, surveyed, zone
from webcensus.estimators.cells.arrays import Values
from webcensus.estimators.cells.estimator import answer
from webcensus.estimators.cells.questions import Key, Question
from webcensus.estimators.intervals import NOTHING, Figure
from webcensus.estimators.measures import Measure
from webcensus.estimators.surveys import columns_of
from webcensus.options.commands import Method

_zone = cache(zone)
Tables = dict[str, dict[Values, Figure]]
Map = Callable[[Callable[[str], Any], Iterable[str]], Iterable[Any]]
"""`map`, or a pool's."""

_TRAFFIC = Key("traffic::BIGINT")
BY_REGISTRAR = "names by registrar and class"


class Scenario(StrEnum):
    TRUE_CLASSES = "no classifier"
    SOUND = "sound classifier"
    SOUND_AUDITED = "sound classifier, audited"
    FAULTY = "faulty classifier"
    FAULTY_AUDITED = "faulty classifier, audited"


class Held(NamedTuple):
    """How the 95% intervals of one table's cells did, in per cent."""

    mean: float
    worst: float
    """The coverage of the cell that held least often."""
    error: float
    """The root mean squared error. It and the width are in points of the whole that a cell's share is of."""
    width: float


def _tables(names: int, scenario: Scenario, seed: str, method: Method = Method.DEFAULT) -> Tables:
    is_faulty = scenario in (Scenario.FAULTY, Scenario.FAULTY_AUDITED)
    with surveyed(_zone(names), seed, method=method, is_faulty=is_faulty) as (db, folder):
        if scenario in (Scenario.SOUND_AUDITED, Scenario.FAULTY_AUDITED):
            audit(db, folder)
        columns = columns_of(db, folder)
        everything = columns.population()
        traffic = everything.summing(_TRAFFIC)
        registrar, use = columns.axis("registrar").key, columns.axis("use").key
        kind = columns.axis("shown" if scenario is Scenario.TRUE_CLASSES else "category").key
        asked = {
            BY_REGISTRAR: (everything, (registrar, kind), Measure.NAMES),
            "sites by registrar and class": (everything, (registrar, kind), Measure.SITES),
            "sites by class and registrar": (everything, (kind, registrar), Measure.SITES),
            "sites by class": (everything, (kind,), Measure.SITES),
            "traffic by registrar and class": (traffic, (registrar, kind), Measure.SITES),
            "traffic by class": (traffic, (kind,), Measure.SITES),
        }
        if scenario is not Scenario.TRUE_CLASSES:
            asked["domains by registrar and use"] = (everything, (registrar, use), Measure.REGISTRATIONS)
            asked["content sites by registrar"] = (everything, (registrar,), Measure.CONTENT_SITES)
        questions = {
            name: Question(population, by, (measure,), with_empty=True)
            for name, (population, by, measure) in asked.items()
        }
        answers = answer(db, questions.values())
    return {
        name: {keys: cell[question.measures[0]] for keys, cell in answers[question].items()}
        for name, question in questions.items()
    }


def registrars(names: int, runs: int, scenario: Scenario, each: Map = map) -> dict[tuple[str, str], Held]:
    """By table, for its counts and for its shares. The truth is what a census with no misjudged page gives."""
    truths = _tables(
        names, scenario if scenario is Scenario.TRUE_CLASSES else Scenario.SOUND, "", Method.CENSUS
    )
    surveys = list(each(partial(_tables, names, scenario), map(str, range(runs))))
    found = {}
    for name, truth in truths.items():
        tables = [survey[name] for survey in surveys]
        found[name, "count"] = _held(truth, tables, "estimate", "ci_")
        found[name, "share"] = _held(truth, tables, "share", "share_ci_")
    return found


def _held(
    truth: Mapping[Values, Any], tables: list[Mapping[Values, Any]], estimate: str, prefix: str
) -> Held:
    wholes: dict[Values, float] = defaultdict(float)
    for keys, figure in truth.items():
        wholes[keys[:-1]] += figure[estimate] or 0
    cells = {keys for table in (truth, *tables) for keys, figure in table.items() if figure["estimate"]}
    held, errors, widths = [], [], []
    for keys in cells:
        if whole := wholes[keys[:-1]]:
            true = truth.get(keys, NOTHING)[estimate]
            figures = [table.get(keys, NOTHING) for table in tables]
            ends = [(figure[f"{prefix}low"] or 0, figure[f"{prefix}high"] or 0) for figure in figures]
            held.append(fmean(low - 1e-6 <= true <= high + 1e-6 for low, high in ends))
            errors += [(((figure[estimate] or 0) - true) / whole) ** 2 for figure in figures]
            widths += [(high - low) / whole for low, high in ends]
    return Held(100 * fmean(held), 100 * min(held), 100 * fmean(errors) ** 0.5, 100 * fmean(widths))


def _totals(names: int, share: float, seed: str, method: Method = Method.DEFAULT) -> dict[str, Figure]:
    with surveyed(_zone(names), seed, share, method) as (db, folder):
        whole = Question(columns_of(db, folder).population())
        by_class = whole._replace(by=(Key("shown", on_visit=True),))
        traffic = Question(whole.population.summing(_TRAFFIC), measures=(Measure.SITES,))
        answers = answer(db, [whole, by_class, traffic])
    found = {str(measure): figure for measure, figure in answers[whole][()].items()}
    found["traffic"] = answers[traffic][()][Measure.SITES]
    return found | {
        kind: answers[by_class][kind,][Measure.NAMES] for kind in CLASSES if (kind,) in answers[by_class]
    }


def samples(
    names: int, runs: int, share: float, each: Map = map
) -> Iterator[tuple[str, float, float, float]]:
    """For each figure: its bias, and the coverage and mean width of its 95% interval, all in per cent."""
    truth = _totals(names, 1.0, "", Method.CENSUS)
    surveys = list(each(partial(_totals, names, share), map(str, range(runs))))
    for name, true in ((name, figure["estimate"]) for name, figure in truth.items()):
        figures = [survey.get(name, NOTHING) for survey in surveys]
        yield (
            name,
            100 * fmean(figure["estimate"] / true - 1 for figure in figures),
            100 * fmean(figure["ci_low"] <= true <= figure["ci_high"] for figure in figures),
            100 * fmean((figure["ci_high"] - figure["ci_low"]) / true for figure in figures),
        )
