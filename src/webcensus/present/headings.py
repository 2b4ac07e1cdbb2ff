"""What a column of `hosts` and its values are called. The words are each fact's own."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, TypedDict

from webcensus.estimators.dimensions import NOT_RECORDED
from webcensus.estimators.measures import Measure
from webcensus.facts.core.declaration import Declaration, ValueType
from webcensus.facts.core.registry import built_in
from webcensus.names.clean import readable
from webcensus.store.tables import FIRST_COLUMNS, NOT_TOLD

_OF_NO_FACT = {"suffix": "Suffix", "ip": "Address"}
_PLAIN = {"Network": "Hoster"}
_FLAGS = {"true": "Yes", "false": "No"}
_FOR_QUERIES = ("cms_version", "technology_kinds", "use_detail", "use_template", "shows_own_name")


def heading(column: str, headings: Mapping[str, str | None] | None = None) -> str:
    """`headings` are those that came with the figures. A column that nothing names goes by its own name."""
    return (headings or {}).get(column) or _headings().get(column, column)


def in_plain_words(heading: str) -> str:
    """What the report calls it, for readers who do not know the field."""
    return _PLAIN.get(heading, heading)


def label(column: str | None, key: str) -> str:
    """What a page shows for a value of a column. A terminal, JSON and CSV have the value itself."""
    if column in ("host", "suffix"):
        return readable(key)
    return _labels().get(column, {}).get(key, key)


def base_of(figures: Mapping[str, Any], column: str) -> Measure:
    """What a table of a summary or a comparison counts."""
    return Measure(figures["among"].get(column, "sites"))


@cache
def _headings() -> dict[str, str]:
    headings = dict(_OF_NO_FACT)
    for fact in built_in():
        headings |= fact.titles
        headings |= {column.name: column.heading for column in fact.declaration.columns if column.heading}
    return headings


@cache
def _labels() -> dict[str | None, Mapping[str, str]]:
    labels: dict[str | None, Mapping[str, str]] = {}
    for fact in built_in():
        for column in fact.declaration.columns:
            labels[column.name] = (
                _FLAGS if column.type is ValueType.FLAG else fact.labels.get(column.name, {})
            )
    return labels


class FactInWords(TypedDict):
    label: str
    text: str


def labelled(facts: Iterable[Declaration], site: Mapping[str, Any]) -> list[FactInWords]:
    """One site's facts in words, but for the first four, which have their own places, and those that do not apply."""
    return [
        FactInWords(label=column.heading or heading(column.name), text=text)
        for fact in facts
        for column in fact.columns
        if column.name not in (*FIRST_COLUMNS, *_FOR_QUERIES)
        and (column.heading or site[column.name] is not None or len(fact.columns) == 1)
        and (text := _text(fact, site[column.name], site[NOT_TOLD]))
    ]


def _text(fact: Declaration, value: object, not_told: Iterable[str]) -> str | None:
    if fact.version is None:
        return NOT_RECORDED
    if fact.name in not_told:
        return "could not tell"
    match value:
        case bool():
            return "yes" if value else "no"
        case list():
            return ", ".join(value) or "none"
    return None if value is None else str(value)
