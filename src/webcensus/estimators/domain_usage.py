"""Every registered domain of the list in exactly one row, rolled up to the classes that registries report."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, cast

from duckdb import DuckDBPyConnection

from webcensus.estimators.cells.estimator import Cells, answer
from webcensus.estimators.cells.questions import Population, Question
from webcensus.estimators.dimensions import dimensions
from webcensus.estimators.intervals import NOTHING, Figure, Share
from webcensus.estimators.measures import Measure
from webcensus.facts.core.declaration import Declaration
from webcensus.facts.use import ROWS, UseClass
from webcensus.store.hosts import column_of


class UsageRow(NamedTuple):
    label: str
    figure: Figure

    @property
    def domains(self) -> Share:
        """The figure's count in whole domains."""
        figure: Mapping[str, Any] = self.figure
        count = round(figure["estimate"])
        lows = {end: min(count, figure[end]) for end in ("low", "ci_low")}
        highs = {end: max(count, figure[end]) for end in ("high", "ci_high")}
        return cast(Share, {"estimate": count} | lows | highs)

    @property
    def per_mille(self) -> int:
        return round(1000 * (self.figure["share"] or 0))


class DomainUsage(NamedTuple):
    total: int
    classes: dict[UseClass, UsageRow]
    parts: dict[UseClass, list[UsageRow]]
    whole: UsageRow


def usage_questions(population: Population, facts: Sequence[Declaration]) -> list[Question]:
    """`population` and `facts` are from `columns_of`, which gives any survey the fact `use`."""
    columns = [column.name for fact in facts if fact.name == "use" for column in fact.columns[:2]]
    *_, use, detail = dimensions(facts, columns)
    return [Question(population, by, (Measure.REGISTRATIONS,)) for by in ((), (use.key,), (detail.key,))]


def read_domain_usage(
    db: DuckDBPyConnection, population: Population, facts: Sequence[Declaration]
) -> DomainUsage:
    return domain_usage(answer(db, usage_questions(population, facts)).values(), facts)


def domain_usage(answers: Iterable[Cells], facts: Sequence[Declaration]) -> DomainUsage:
    """From the answers to `usage_questions`."""
    found = {keys: cell[Measure.REGISTRATIONS] for cells in answers for keys, cell in cells.items()}
    # A survey that asked for no MX record must not say that no domain has mail.
    knows_mail = column_of(facts, "mail") or found.get((UseClass.MAIL,), NOTHING)["estimate"]
    shown = [kind for kind in UseClass if kind is not UseClass.MAIL or knows_mail]
    return DomainUsage(
        total=round(found[()]["estimate"]),
        classes={kind: UsageRow(kind, found.get((kind,), NOTHING)) for kind in shown},
        parts={
            kind: [UsageRow(label, found.get((key,), NOTHING)) for key, label in _rows_in(kind).items()]
            for kind in shown
        },
        whole=UsageRow("All domains", found[()]),
    )


def _rows_in(kind: UseClass) -> dict[str, str]:
    """The labels of a class's rows, by their keys."""
    return {key: label for key, (its_class, label) in ROWS.items() if its_class is kind}
