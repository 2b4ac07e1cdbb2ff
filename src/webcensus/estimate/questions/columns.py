"""The columns of one survey, and for each whether only a visit shows it and when we could not tell it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import duckdb

from webcensus.errors import InputError
from webcensus.estimate.cells.keys import Key, Scope
from webcensus.estimate.dimensions import Dimension, dimensions
from webcensus.estimate.questions.expressions import Expression, as_sql, parse
from webcensus.estimate.questions.kinds import kind_of
from webcensus.facts.core.declaration import Declaration
from webcensus.store.database import identifier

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
