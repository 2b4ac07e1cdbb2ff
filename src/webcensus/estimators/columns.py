"""The columns of one survey, and for each whether only a visit shows it and when we could not tell it."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import duckdb

from webcensus.errors import InputError
from webcensus.estimators.cells.questions import Key, Population, Scope
from webcensus.estimators.deep.units import DeepSurvey
from webcensus.estimators.dimensions import UNKNOWN, Dimension, dimensions, merged_sql
from webcensus.estimators.kept import KeptType, Kind, Node, by_value, column_in, type_of
from webcensus.estimators.looks import Look
from webcensus.estimators.misjudged import Classifier
from webcensus.estimators.remembered import FileStates, names_near
from webcensus.estimators.safe_values import held_by, safe_values
from webcensus.facts.core.declaration import Declaration
from webcensus.store.database import cause_of, identifier
from webcensus.store.personal import Holds
from webcensus.store.user_sql import parts, require_reading, syntax_tree
from webcensus.store.views import without_tenants

# A user's SQL expression, taken apart by DuckDB's parser. It can hold no query, so it reads only the row before it.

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
        return column_in(self.node)

    @property
    def columns(self) -> list[str]:
        references = (node for node in _nodes(self.node) if node["class"] == "COLUMN_REF")
        return list(dict.fromkeys(node["column_names"][-1].lower() for node in references))

    def conditions(self) -> list["Expression"]:
        """The parts that AND joins."""
        if self.node["type"] != "CONJUNCTION_AND":
            return [self]
        return [part for child in self.node["children"] for part in Expression(self.text, child).conditions()]


def parse(db: duckdb.DuckDBPyConnection, text: str) -> Expression:
    if len(text) > MAX_LENGTH:
        raise InputError(f"an expression may have {MAX_LENGTH:,} characters: give long lists with --join")
    try:
        found = _statement(db, text)
        if found["error"]:
            raise InputError(f"cannot read {text!r}: {found['error_message']}")
        query = found["statements"][0]["node"]
        plain = _statement(db, "1")["statements"][0]["node"]
        others = (query.get(key) == value for key, value in plain.items() if key != "select_list")
        if len(found["statements"]) > 1 or not all(others) or len(query["select_list"]) > 1:
            raise InputError(f"{text!r} is not one expression: repeat the option for each")
        [node] = query["select_list"]
        for part in _nodes(node):
            if part["class"] in _REFUSED:
                raise InputError(f"{text!r} may not hold {_REFUSED[part['class']]}")
            name = part.get("function_name", "").lower()
            if name.isidentifier() and name in _refused_functions():
                raise InputError(f"{text!r} may not call {name}: its value is not made of a name's columns")
        require_reading(query)
    except (RecursionError, duckdb.Error, TypeError, UnicodeError):
        raise InputError(f"cannot read {text[:200]!r}: it is nested too deeply, or is not UTF-8") from None
    return Expression(node.get("alias") or text.strip(), node | {"alias": ""})


def as_sql(
    db: duckdb.DuckDBPyConnection,
    expression: Expression,
    types: Mapping[str, KeptType],
    *,
    as_cells: bool = False,
) -> str:
    """It is written anew from its parts, with the values of the kept columns that have these `types`.

    With `as_cells`, those of numbers, dates or yes and no are left as text wherever they are not compared.
    """
    replacing: dict[int, str] = {}  # by the identity of a node
    for node in _nodes(expression.node):  # a comparison comes before its sides
        replacing |= {id(side): sql for side, sql in by_value(db, node, types)}
        name = column_in(node) or ""
        if name in types and (types[name].kind is Kind.TEXT or not as_cells):
            replacing.setdefault(id(node), types[name].read(identifier(name)))

    def replaced(value: Any) -> Any:
        if id(value) in replacing:
            return _statement(db, replacing[id(value)])["statements"][0]["node"]["select_list"][0]
        if isinstance(value, dict):
            return {key: replaced(child) for key, child in value.items()}
        return list(map(replaced, value)) if isinstance(value, list) else value

    found = _statement(db, "1")
    found["statements"][0]["node"]["select_list"] = [replaced(expression.node)]
    [(select,)] = db.execute("SELECT json_deserialize_sql(?::JSON)", [json.dumps(found)]).fetchall()
    return f"({select.removeprefix('SELECT ')})"


@cache
def _refused_functions() -> frozenset[str]:
    with duckdb.connect() as db:
        return frozenset(name for (name,) in db.execute(_NOT_OF_THE_ROW).fetchall())


def _statement(db: duckdb.DuckDBPyConnection, expression: str) -> Node:
    return syntax_tree(db, f"SELECT {expression}")


def _nodes(tree: Node) -> Iterator[Node]:
    return (part for part in parts(tree) if "class" in part)


# The columns, and the keys that expressions make of them.

_NESTED = ("[]", "STRUCT", "MAP", "UNION")
_PLAIN = re.compile(r"BOOLEAN|VARCHAR|TIME|U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)|DECIMAL\([\d,]+\)")


def _as_row_key(sql: str, sql_type: str) -> tuple[str, str]:
    """With its type. Rows are matched by their keys' texts and ordered in Python, so each value must have one text."""
    if sql_type in ("FLOAT", "DOUBLE"):
        return f"if(isfinite({sql}), {sql} + 0.0, NULL)", sql_type  # the sum is never -0
    if sql_type in ("DATE", "TIMESTAMP"):
        return f"if(year({sql}) BETWEEN 1 AND 9999, {sql}, NULL)", sql_type
    return (sql, sql_type) if _PLAIN.fullmatch(sql_type) else (f"{sql}::TEXT", "VARCHAR")


class Axis(NamedTuple):
    """What a user has asked a table to be broken down by."""

    title: str
    key: Key
    type: str
    """DuckDB's name for that of its values."""
    places: Mapping[str, int]
    """The order of its rows, where they are bands of numbers or years."""


class Columns:
    def __init__(
        self,
        db: duckdb.DuckDBPyConnection,
        source: str,
        facts: Sequence[Declaration],
        kept: Sequence[str] = (),
        smallest_group: int = 1,
        list_size: Mapping[str, int] | None = None,
        classifier: Classifier | None = None,
        deep: DeepSurvey | None = None,
        states: FileStates = (),
        looks: tuple[Look, ...] = (),
    ) -> None:
        """`kept` are the columns that came with the list, or from a joined table.

        With a `smallest_group` above 1 the tables are for publishing, and show only the safe values.
        """
        self.source = source
        self._db = db
        self.facts = facts
        self._kept = kept
        self._list_size = list_size or {}
        self._classifier = classifier
        self._deep = deep
        self._states = states
        self._looks = looks
        self._smallest_group = smallest_group
        self._names = {name.casefold(): name for name in db.sql(f"FROM {source}").columns}
        self._parts: Sequence[Columns] = ()
        self._added: dict[str, Dimension] = {}
        self._kept_type = cache(lambda column: type_of(db, source, column))
        self._without_tenants = cache(partial(without_tenants, db, source))
        self._safe_values: Callable[..., frozenset[str]] = cache(
            partial(safe_values, db, source, smallest_group=smallest_group, states=states)
        )

    @property
    def names(self) -> list[str]:
        """Those that a user may name. A join adds others for its own use, which have a space in them."""
        return [name for name in self._names.values() if " " not in name]

    def widened(
        self, source: str, added: Sequence[Dimension], kept: Sequence[str], states: FileStates = ()
    ) -> "Columns":
        """`source` has these columns and the `added` ones. Of those, `kept` are a user's texts."""
        kept = [*self._kept, *kept]
        wider = Columns(
            self._db,
            source,
            self.facts,
            kept,
            self._smallest_group,
            self._list_size,
            self._classifier,
            self._deep,
            states,
            self._looks,
        )
        wider._added = self._added | {column.column: column for column in added}
        return wider

    def together_with(self, others: Sequence["Columns"]) -> "Columns":
        """Over the rows of other surveys too, so that a kept column has one type and one set of bands in all."""
        parts = [self, *others]
        states = [part._states for part in parts]
        together = self.widened(
            f"({' UNION ALL BY NAME '.join(f'FROM {part.source}' for part in parts)})",
            [],
            [],
            sum(states, ()) if all(states) else (),
        )
        together._parts = parts
        together._safe_values = lambda *column, **how: frozenset().union(
            *(part._safe_values(*column, **how) for part in parts)
        )
        return together

    def dimensions(self, also: Sequence[str] = ()) -> list[Dimension]:
        """The usual tables, and those of the columns that a user names in any letter case."""
        for name in also:
            if name.casefold() not in self._names:
                choices = ", ".join(sorted(self.names))
                raise InputError(
                    f"there is no column {name!r} to break the figures down by; choose from {choices}"
                )
        tables = dimensions(self.facts, [self._names[name.casefold()] for name in also])
        tables = [self._added.get(table.column, table) for table in tables]
        tables = [
            replace(table, only=self._without_tenants()) if table.is_of_records else table for table in tables
        ]
        return [
            self._merged(self._as_kept(table) if table.column in self._kept else table) for table in tables
        ]

    def _as_kept(self, table: Dimension) -> Dimension:
        kept_type = None if table.is_list else self._kept_type(table.column)
        if kept_type and kept_type.is_ambiguous:
            # As text, the same value would be another in each survey.
            own = [part._kept_type(table.column) for part in self._parts if table.column in part._kept]
            if not all(other.is_ambiguous for other in own):
                raise InputError(
                    f"the surveys spell the column {table.column} in different ways: it {kept_type.holds}"
                )
        return replace(table, is_kept=True, kept_type=kept_type)

    def _merged(self, table: Dimension) -> Dimension:
        # The answers to a question are the few labels that its asker chose, however few sites were labelled so.
        if self._smallest_group == 1 or not table.is_recorded or table.is_answered:
            return table
        fact = table.fact if table.field else None
        is_users = table.is_kept and not fact
        if not is_users and held_by(table.column, fact) in (Holds.LABEL, Holds.ADDRESS):
            return table
        return replace(table, safe=partial(self._safe_values, table.column, fact, read=table.text))

    def dimension(self, name: str) -> Dimension:
        return next(table for table in self.dimensions([name]) if table.column.casefold() == name.casefold())

    def population(self, domain: str | None = None, where: Sequence[str] = ()) -> Population:
        scope = Scope.under(domain)
        for condition in (part for text in where for part in parse(self._db, text).conditions()):
            key, sql_type = self.key(condition)
            if sql_type != "BOOLEAN":
                raise InputError(
                    f"--where takes a condition such as category = 'content', not {condition.text!r}"
                )
            scope = scope.also(key)
        near = partial(names_near, self._db, self.source, self._states, domain) if domain else None
        return Population(
            self.source,
            scope,
            self._list_size,
            None,
            self._classifier,
            self._deep,
            self._states,
            near,
            self._looks,
        )

    def key(self, expression: Expression) -> tuple[Key, str]:
        """With DuckDB's name of its type. Kept numbers and dates count as such, unless it needs them as text."""
        used = [self.dimension(name) for name in expression.columns if name in self._names]
        for dimension in used:
            if not dimension.is_recorded:
                raise InputError(
                    f"this survey has not recorded {dimension.column}: see `analyse` and `run --ask`"
                )
        types = {dimension.column.lower(): dimension.kept_type for dimension in used if dimension.kept_type}
        faults = []
        for as_cells in (False, True):
            try:
                sql = as_sql(self._db, expression, types, as_cells=as_cells)
            except InputError as fault:
                raise InputError(f"cannot use {expression.text!r}: {fault}") from None
            try:
                sql_type = str(self._db.sql(f"SELECT {sql} FROM {self.source} WHERE {sql} IS NULL").types[0])
            except duckdb.Error as error:
                faults.append(cause_of(error))
                continue
            on_visit = any(dimension.on_visit for dimension in used)
            unknown = " OR ".join(dict.fromkeys(dimension.unknown for dimension in used)) or "false"
            merges = expression.column is None
            subclasses = tuple(part for dimension in used for part in dimension.subclasses(with_own=merges))
            only = used[0].only if used and all(dimension.only for dimension in used) else None
            is_answered = on_visit and all(each.is_answered or not each.on_visit for each in used)
            key = Key(
                sql, on_visit, f"({unknown})", subclasses=subclasses, only=only, is_answered=is_answered
            )
            return key, sql_type
        cause = faults[0].removeprefix("Binder Error: ")
        if types and not re.search(
            "not found|does not exist|aggregate", cause
        ):  # then a type is the likely cause
            cause = "; ".join(f"the column {name} {kept.holds}" for name, kept in types.items())
        raise InputError(f"cannot use {expression.text!r}: {cause}")

    def axis(self, text: str) -> Axis:
        """For an expression of `--by`. A column has the rows that it has in the summary."""
        expression = parse(self._db, text)
        key, sql_type = self.key(expression)
        places: Mapping[str, int] = {}
        if expression.column in self._names:
            column = self.dimension(expression.column)
            kept = column.kept_type
            places = kept.places if kept else {}
            is_worded = kept and (kept.is_banded or kept.kind is Kind.FLAGS)
            # The summary's row `unknown` also holds the names whose value is that word. Here its key is null.
            if column.is_list:
                key = replace(
                    key, sql=f"list_transform({column.value}, lambda item: nullif(item, '{UNKNOWN}'))"
                )
                sql_type = "VARCHAR[]"
            elif column.safe or is_worded or sql_type == "VARCHAR":
                key = replace(key, sql=f"nullif({column.value}, '{UNKNOWN}')")
                sql_type = "VARCHAR"
        elif sql_type != "BOOLEAN" and any(
            self.dimension(name).safe for name in expression.columns if name in self._names
        ):
            # What an expression makes of a stranger's text is published by the same rule as that text.
            is_list = sql_type.endswith("[]")
            as_text = "VARCHAR[]" if is_list else "VARCHAR"
            safe = self._safe_values("", None, read=f"{key.sql}::{as_text}")
            if sql_type != as_text and not is_list:
                ordered = (
                    f"SELECT list(text ORDER BY TRY_CAST(text AS {sql_type})) FROM unnest(?::TEXT[]) t(text)"
                )
                [(texts,)] = self._db.execute(ordered, [list(safe)]).fetchall()
                places = {text: place for place, text in enumerate(texts or ())}
            key, sql_type = (
                replace(key, sql=merged_sql(f"{key.sql}::{as_text}", safe, is_list=is_list)),
                as_text,
            )
        if sql_type.endswith("[]") and not any(nested in sql_type[:-2] for nested in _NESTED):
            item, sql_type = _as_row_key("item", sql_type[:-2])
            items = f"list_transform({key.sql}, lambda item: {item})"
            # A name counts once under each value. `list_distinct` leaves null out, which is a row too.
            has_no_value = f"coalesce(len({items}) = 0 OR list_count({items}) < len({items}), true)"
            key = replace(
                key, sql=f"list_concat(list_distinct({items}), if({has_no_value}, [NULL], []))", is_list=True
            )
        else:
            sql, sql_type = _as_row_key(key.sql, sql_type)
            key = replace(key, sql=sql)
        return Axis(expression.text, key, sql_type, places)

    def sort_by_value(self, column: Dimension, rows: list[Any]) -> None:
        """Put the rows of a column of numbers or dates in the order of their `key`. Any other's stay as they are."""
        if column.kept_type and (places := column.kept_type.places):
            rows.sort(key=lambda row: places.get(row["key"], len(places)))
