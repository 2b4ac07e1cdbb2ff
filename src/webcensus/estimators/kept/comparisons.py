"""Comparisons with a kept column, which are of values or are refused: as text, 9 comes after 10.

The nodes are those of DuckDB's parser.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from duckdb import DuckDBPyConnection

from webcensus.errors import InputError
from webcensus.estimators.kept.reading import Kind, quoted
from webcensus.estimators.kept.texts import says_nothing
from webcensus.estimators.kept.types import KeptType
from webcensus.store.database import identifier, literal, scalar

Node = dict[str, Any]

_OF_ORDER = re.compile("COMPARE_(LESS|GREATER|(NOT_)?BETWEEN).*")
# As SQL itself spells a value, which holds whatever the column's convention is.
_OF_SQL = {Kind.NUMBERS: re.compile(r"-?\d+(\.\d+)?"), Kind.DATES: re.compile(r"\d{4}-\d\d?-\d\d?\b.*")}


def column_in(node: Node) -> str | None:
    """In lower case, if the node is nothing but a column."""
    return node["column_names"][-1].lower() if node["class"] == "COLUMN_REF" else None


def by_value(db: DuckDBPyConnection, node: Node, types: Mapping[str, KeptType]) -> Iterator[tuple[Node, str]]:
    """If the node is a comparison: its kept columns and its constants, each with SQL to put in its place."""
    if not node["type"].startswith("COMPARE_"):
        return
    sides = node.get("children") or [
        node[key] for key in ("left", "right", "input", "lower", "upper") if key in node
    ]
    is_ordered = bool(_OF_ORDER.fullmatch(node["type"]))
    for side in sides:
        name = column_in(side)
        if name is None or name not in types:
            continue
        kept, others = types[name], [other for other in sides if other is not side]
        if kept.kind is Kind.TEXT and any(_needs_value(other, is_ordered=is_ordered) for other in others):
            raise InputError(f"the column {name} {kept.holds}")
        constants = [(other, text) for other in others if (text := _cell_in(other, kept.kind)) is not None]
        spelled = [_spelled(db, name, kept, text, is_ordered=is_ordered) for _, text in constants]
        if None in spelled:  # it looks for a word such as n/a, which only the cell itself has
            yield side, identifier(name)
            continue
        yield side, kept.read(identifier(name))
        for (other, _), text in zip(constants, spelled, strict=True):
            yield other, literal(str(text))


def _cell_in(node: Node, kind: Kind) -> str | None:
    """A constant's text, if it may be spelled as a cell. A date may be one such as 20190325."""
    if node["class"] != "CONSTANT":
        return None
    is_cell = node["literal"]["kind"] == "STRING" or (
        kind is Kind.DATES and node["literal"]["kind"] == "INTEGER"
    )
    return str(node["literal"]["text"]) if is_cell else None


def _needs_value(other: Node, *, is_ordered: bool) -> bool:
    """Whether text cannot be compared with it. Only a word, as in `registrar < 'M'`, asks for the alphabet's order."""
    text = _cell_in(other, Kind.TEXT)
    if text is not None:
        return is_ordered and any(map(str.isdigit, text))
    return is_ordered or (
        other["class"] == "CONSTANT" and other["literal"]["kind"] in ("INTEGER", "NUMERIC", "BOOLEAN")
    )


def _spelled(db: DuckDBPyConnection, name: str, kept: KeptType, text: str, *, is_ordered: bool) -> str | None:
    """None for a word for no value."""
    if kept.kind in _OF_SQL and _OF_SQL[kept.kind].fullmatch(text):
        return text
    if (value := scalar(db, f"SELECT ({kept.read(literal(text))})::TEXT")) is not None:
        return str(value)
    if is_ordered or not scalar(db, f"SELECT {says_nothing(literal(text))}"):
        raise InputError(f"the column {name} {kept.holds}, and {quoted(text)} is none of those")
    return None
