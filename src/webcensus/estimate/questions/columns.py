"""The columns of one survey, and for each whether only a visit shows it and when we could not tell it."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import duckdb

from webcensus.errors import InputError
from webcensus.estimate.cells.keys import Key, Scope
from webcensus.estimate.dimensions import Dimension, dimensions
from webcensus.estimate.questions.joining import kind_of
from webcensus.facts.core.declaration import Declaration
from webcensus.store.database import identifier

# A user's SQL expression, taken apart by DuckDB's parser. It can hold no query, so it reads only the row before it.

Node = dict[str, Any]

MAX_LENGTH = 20_000
_REFUSED = {
    "SUBQUERY": "a query: give another table with --join",
    "WINDOW": "a window function",
    "STAR": "a star: name each column",
    "PARAMETER": "a parameter",
    "POSITIONAL_REFERENCE": "a column's number: give its name",
}
# A value that changes with each reading would put one name in several cells. The others look beyond the row.
_NOT_OF_THE_ROW = """
    SELECT function_name FROM duckdb_functions()
    WHERE stability = 'VOLATILE' OR (function_type = 'macro' AND macro_definition ILIKE '%SELECT %')
       OR function_name IN ('current_setting', 'getvariable', 'getenv')
"""


class Expression(NamedTuple):
    text: str
    """What a table calls it: its text, or its AS name."""
    node: Node

    @property
    def column(self) -> str | None:
        """In lower case, if it is nothing but a column."""
        return self.node["column_names"][-1].lower() if self.node["class"] == "COLUMN_REF" else None

    @property
    def columns(self) -> list[str]:
        references = (it for it in _nodes(self.node) if it["class"] == "COLUMN_REF")
        return list(dict.fromkeys(it["column_names"][-1].lower() for it in references))

    def conditions(self) -> list["Expression"]:
        """The parts that AND joins."""
        if self.node["type"] != "CONJUNCTION_AND":
            return [self]
        return [part for it in self.node["children"] for part in Expression(self.text, it).conditions()]


def parse(db: duckdb.DuckDBPyConnection, text: str) -> Expression:
    if len(text) > MAX_LENGTH:
        raise InputError(f"an expression may have {MAX_LENGTH:,} characters: give long lists with --join")
    try:
        found = _statement(db, text)
        if found["error"]:
            raise InputError(f"cannot read {text!r}: {found['error_message']}")
        query, plain = found["statements"][0]["node"], _statement(db, "1")["statements"][0]["node"]
        others = (query.get(key) == value for key, value in plain.items() if key != "select_list")
        if len(found["statements"]) > 1 or not all(others) or len(query["select_list"]) > 1:
            raise InputError(f"{text!r} is not one expression: repeat the option for each")
        [node] = query["select_list"]
        for it in _nodes(node):
            if it["class"] in _REFUSED:
                raise InputError(f"{text!r} may not hold {_REFUSED[it['class']]}")
            if (name := it.get("function_name", "").lower()).isidentifier() and name in _refused_functions():
                raise InputError(f"{text!r} may not call {name}: its value is not made of a name's columns")
    except (RecursionError, duckdb.Error, TypeError, UnicodeError):
        raise InputError(f"cannot read {text[:200]!r}: it is nested too deeply, or is not UTF-8") from None
    return Expression(node.get("alias") or text.strip(), node | {"alias": ""})


def as_sql(db: duckdb.DuckDBPyConnection, expression: Expression, replacing: Mapping[str, str]) -> str:
    """It is written anew from its parts. `replacing` gives SQL to put in place of some columns."""

    def replaced(node: Node) -> Node:
        name = Expression("", node).column
        return parse(db, replacing[name]).node if name and name in replacing else node

    found = _statement(db, "1")
    found["statements"][0]["node"]["select_list"] = [_changed(expression.node, replaced)]
    [(select,)] = db.execute("SELECT json_deserialize_sql(?::JSON)", [json.dumps(found)]).fetchall()
    return f"({select.removeprefix('SELECT ')})"


@cache
def _refused_functions() -> frozenset[str]:
    with duckdb.connect() as db:
        return frozenset(name for (name,) in db.execute(_NOT_OF_THE_ROW).fetchall())


def _statement(db: duckdb.DuckDBPyConnection, expression: str) -> Node:
    [(text,)] = db.execute("SELECT json_serialize_sql(?::TEXT)", [f"SELECT {expression}"]).fetchall()
    return dict(json.loads(text))


def _nodes(value: Any) -> Iterator[Node]:
    if isinstance(value, dict) and "class" in value:
        yield value
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _nodes(child)


def _changed(value: Any, change: Callable[[Node], Node]) -> Any:
    if isinstance(value, list):
        return [_changed(it, change) for it in value]
    if not isinstance(value, dict):
        return value
    inner = {key: _changed(it, change) for key, it in value.items()}
    return change(inner) if "class" in inner else inner


_NESTED = ("[]", "STRUCT", "MAP", "UNION")
_PLAIN = re.compile(
    r"BOOLEAN|VARCHAR|TIME|INTERVAL|U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)|DECIMAL\([\d,]+\)"
)


def _as_row_key(sql: str, kind: str) -> str:
    """Rows are matched and ordered by their keys in Python, so a key must be the same value there as in SQL."""
    if kind in ("FLOAT", "DOUBLE"):
        return f"if(isfinite({sql}), {sql}, NULL)"
    if kind in ("DATE", "TIMESTAMP"):
        return f"if(year({sql}) BETWEEN 1 AND 9999, {sql}, NULL)"
    return sql if _PLAIN.fullmatch(kind) else f"{sql}::TEXT"


class Columns:
    def __init__(
        self,
        db: duckdb.DuckDBPyConnection,
        source: str,
        facts: Sequence[Declaration],
        kept: Sequence[str] = (),
        smallest_group: int = 1,
    ) -> None:
        """`kept` are the columns that came with the list, or from a joined table. Their small groups are folded."""
        self._folding = (source, smallest_group) if smallest_group > 1 else None
        self.source, self._db, self._facts, self._kept = source, db, facts, kept
        self._names = {name.casefold(): name for name in db.sql(f"FROM {source}").columns}
        self._kind = cache(lambda column: kind_of(db, source, column) if column in kept else None)

    def dimensions(self, also: Sequence[str] = ()) -> list[Dimension]:
        """The usual tables, and those of the columns that a user names in any letter case."""
        for name in also:
            if name.casefold() not in self._names:
                choices = ", ".join(sorted(self._names.values()))
                raise InputError(
                    f"there is no column {name!r} to break the figures down by; choose from {choices}"
                )
        return [
            replace(it, is_kept=True, kind=self._kind(it.column), folding=self._folding)
            if it.column in self._kept
            else it
            for it in dimensions(self._facts, [self._names[name.casefold()] for name in also])
        ]

    def dimension(self, name: str) -> Dimension:
        return next(it for it in self.dimensions([name]) if it.column.casefold() == name.casefold())

    def scope(self, domain: str | None, where: Sequence[str] = ()) -> Scope:
        scope = Scope.under(domain)
        for condition in (part for text in where for part in parse(self._db, text).conditions()):
            key, kind = self.key(condition)
            if kind != "BOOLEAN":
                raise InputError(
                    f"--where takes a condition such as category = 'content', not {condition.text!r}"
                )
            scope = scope.also(key)
        return scope

    def key(self, expression: Expression) -> tuple[Key, str]:
        """With DuckDB's name of its type. Kept numbers and dates count as such, unless it needs them as text."""
        used = [self.dimension(name) for name in expression.columns if name in self._names]
        for it in used:
            if not it.is_recorded:
                raise InputError(f"this survey has not recorded {it.column}: see `analyse` and `run --ask`")
        typed = {it.column.lower(): it.kind.value for it in used if it.kind and it.kind.value}
        faults = []
        for sql in dict.fromkeys(as_sql(self._db, expression, it) for it in (typed, {})):
            try:
                kind = str(self._db.sql(f"SELECT {sql} FROM {self.source} WHERE {sql} IS NULL").types[0])
            except duckdb.Error as error:
                faults.append(" ".join(str(error).partition("\n\nLINE")[0].split()))
                continue
            unknown = " OR ".join(dict.fromkeys(it.unknown for it in used)) or "false"
            finer = tuple(sql for it in used for sql in it.finer(with_own=expression.column is None))
            return Key(sql, any(it.on_visit for it in used), f"({unknown})", finer=finer), kind
        doubt = next((it.column for it in used if it.kind and not it.kind.value), None)
        cause = (
            f"the days and months of {doubt} cannot be told apart: save dates as 2026-12-31"
            if doubt
            else faults[0]
        )
        raise InputError(f"cannot use {expression.text!r}: {cause}")

    def by(self, expression: Expression) -> tuple[Key, Dimension | None]:
        """A column has the rows that it has in the summary."""
        key, kind = self.key(expression)
        column = self.dimension(expression.column) if expression.column in self._names else None
        if column and (
            column.is_list
            or column.folding
            or (column.kind and column.kind.band)
            or (column.fact and kind == "VARCHAR")
        ):
            key = replace(key, sql=column.value)
            kind = "VARCHAR[]" if column.is_list else "VARCHAR"
        if kind.endswith("[]") and not any(nested in kind[:-2] for nested in _NESTED):
            items = key.sql
            if (item := _as_row_key("item", kind[:-2])) != "item":
                items = f"list_distinct(list_transform({items}, lambda item: {item}))"
            return replace(key, sql=f"if(len({items}) > 0, {items}, [NULL])", is_list=True), column
        return replace(key, sql=_as_row_key(key.sql, kind)), column

    def places(self, column: Dimension) -> dict[str, int]:
        """The order of the rows of a column of numbers or dates. It is empty for any other."""
        if not column.kind:
            return {}
        distinct = f"(SELECT DISTINCT {identifier(column.column)} FROM {self.source})"
        value = replace(column, folding=None).value
        select = f"SELECT {value} AS key FROM {distinct} GROUP BY 1 ORDER BY min({column.kind.order}), 1"
        return {key: place for place, (key,) in enumerate(self._db.execute(select).fetchall())}
