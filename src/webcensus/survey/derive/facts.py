"""The facts of each name in a slice of the addresses.

Python reads a fact for one of each set of names that are alike in all that it looks at, and SQL hands the reading
to the others. The readings that were made in the visits go from their JSON to their columns in SQL.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa

from webcensus.facts.category.rulebook import LABELLED
from webcensus.facts.core.declaration import Declaration, Need, ValueType
from webcensus.facts.core.fact import Fact
from webcensus.facts.core.observation import Location
from webcensus.facts.core.registry import Reading, Registry, built_in, read_facts
from webcensus.facts.software.rules import rules
from webcensus.facts.template import template
from webcensus.observe.visit.reading import (
    HSTS,
    HSTS_HEADER,
    READ_BY,
    Known,
    is_reading_sound,
    read_domain,
    seen_in_dns,
    seen_in_headers,
)
from webcensus.progress import log
from webcensus.store.database import batches, identifier, literal, second_connection
from webcensus.store.tables import COUNT, FLAG, TEXT, TEXTS, Findings, Table, schema, stored_value_sql
from webcensus.www import with_www_sql

FAILURES = "_failures"  # for a name for which a fact raised, the trouble of each fact

_ARROW_TYPES = dict(zip(ValueType, (FLAG, COUNT, pa.float64(), TEXT, TEXTS), strict=True))
_STAND_INS = Table("stand_ins", schema(host=TEXT))
# These get `own_` before their names, since the survey's facts change some of them.
_OF_VISIT = (
    *("first_status", "first_headers", "status", "headers", "final_url", "certificate", "secure", "found_at"),
    *("hsts", "read_by"),
)
_HEADERS = ("first_headers", "headers")

_Columns = Mapping[str, list[Any]]


class _Likeness(NamedTuple):
    """Names that are alike in the SQL of `key` have one reading. It is made from the `columns` of any one of them."""

    key: Sequence[str]
    columns: Sequence[str]
    has_all_headers: bool = False


def _by(*columns: str) -> _Likeness:
    return _Likeness([_column_sql(name) for name in columns], columns)


def _column_sql(name: str) -> str:
    return f"own_{name}" if name in _OF_VISIT else name


_IN_DNS = ("host", "addresses", *Location._fields)
_OF_SITE = ("outcome", "redirects_inward", "connection_in_doubt")
# By what a fact needs: the names that it applies to, and all that it may look at.
_APPLIES = {Need.DOMAIN: "true", Need.DNS: "(site OR ip NOTNULL)", Need.HEADERS: "site"}
_EVERYTHING = {
    Need.DOMAIN: _Likeness(["domain"], ["domain", "records"]),
    Need.DNS: _Likeness(["host"], _IN_DNS),
    Need.HEADERS: _Likeness(
        ["host"], [*_IN_DNS, *_OF_SITE, *_OF_VISIT, "tcp_signature"], has_all_headers=True
    ),
}
# The HSTS headers of a visit, with 0 for the name and 1 for its `www.`. Only those of other hosts begin with `["`.
_OWN_HSTS = f"""replace(
    replace(own_hsts, '["' || host || '",', '[0,'), '["' || {with_www_sql("host")} || '",', '[1,'
)"""
_IS_HSTS_ALIKE = f"""coalesce(
    NOT contains({_OWN_HSTS}, '["') AND host[-1] >= 'a' AND NOT contains(host, ':'),
    NOT contains(concat(own_first_headers, own_headers), '{HSTS_HEADER}')
)"""
# The built-in facts that look at less, and at no headers but those of `_telling_sql`.
LOOKING_AT_LESS = {
    ("network",): _by(*Location._fields),
    ("ipv6",): _Likeness(["[contains(address, ':') FOR address IN addresses]"], ["addresses"]),
    ("software", "system"): _by("first_headers", "headers", "redirects_inward", "tcp_signature"),
    ("hsts",): _Likeness(
        [_OWN_HSTS, f"if({_IS_HSTS_ALIKE}, NULL, host)", "own_final_url <> ''", "connection_in_doubt"],
        ["host", *_OF_SITE, *_HEADERS, "final_url", "certificate", "secure", "found_at", "hsts"],
    ),
}


class _Lookup(NamedTuple):
    """A table that Python fills, with a row for each key among the names that its need applies to."""

    table: Table
    need: Need
    likeness: _Likeness
    rows: Callable[[_Columns], Iterable[Sequence[object]]]

    @property
    def key(self) -> str:
        parts = ", ".join(f"part_{at} := {part}" for at, part in enumerate(self.likeness.key))
        return f"struct_pack(applies := {_APPLIES[self.need]}, {parts})"


def rests_on_text(fact: Declaration) -> bool:
    """Whether it is read from the tables, and from what `forget` erases there. An address stays."""
    unread = (built.declaration.name for built in built_in() if built.function is None)
    return not fact.needs.in_visit and fact.name not in ("network", "ipv6", *unread)


stored_sql = partial(stored_value_sql, parsed="readings")


class FactReader:
    """It reads the registry's facts, and takes those that were read in the visits as they are.

    A fact's trouble with a name is null if it had none, empty if it could not tell, and else the error that it raised.
    """

    def __init__(
        self,
        registry: Registry,
        of_visits: Sequence[Declaration],
        kinds: Sequence[str],
        last_readings: Mapping[str, Mapping[str, Reading]],
    ) -> None:
        """`kinds` are those of the DNS records that the survey has. `last_readings` are the manifest's."""
        self._last_readings = last_readings
        self._registry, self._of_visits = registry, of_visits
        with registry.rules.in_force():
            of_domains = registry.of_domains(kinds)
        unrecorded = [fact.declaration for fact in registry.needing(Need.DOMAIN) if fact not in of_domains]
        self._facts = [fact for fact in registry.declared(in_visit=False) if fact not in unrecorded]
        self._facts += of_visits
        self._stored = [fact for fact in of_visits if fact.name not in registry.without_function]
        self._failures: dict[str, int] = {}
        # The columns go by their places, so that no name that a user chose can clash with one of ours.
        self._places = {fact.name: place for place, fact in enumerate(self._facts, 1)}
        self.aliases = {
            (fact.name, column.field): f"fact_{self._places[fact.name]}_{at}"
            for fact in self._facts
            if fact.name not in registry.without_function
            for at, column in enumerate(fact.columns)
        }
        unread = [*of_domains, *registry.needing(Need.DNS), *registry.needing(Need.HEADERS)]
        self.needs_records = bool(of_domains)
        self._read = [fact.declaration for fact in unread]
        self._lookups = [self._of_soundness()]
        for names, likeness in LOOKING_AT_LESS.items():
            facts = [fact for fact in unread if fact.trusted and fact.declaration.name in names]
            unread = [fact for fact in unread if fact not in facts]
            self._lookups.append(self._of_facts(facts, likeness))
        for need, likeness in _EVERYTHING.items():
            if facts := [fact for fact in unread if fact.declaration.needs is need]:
                self._lookups.append(self._of_facts(facts, likeness))

    def declarations(self) -> list[Declaration]:
        return [replace(fact, failures=self._failures.get(fact.name, 0)) for fact in self._facts]

    def visits_sql(self, visits: str, **more: str) -> str:
        """`visits` with its JSON in columns, and without the headers that no fact looks at.

        The SQL of the `more` columns may use `stored_sql`.
        """
        columns = [f"{value} AS {name}" for name, value in more.items()]
        for fact in self._stored:
            for column in fact.columns:
                alias = self.aliases[fact.name, column.field]
                columns.append(f"{stored_sql(fact, column.field)} AS stored_{alias}")
            error = f"""coalesce(facts ->> '$."{fact.key}"', '')"""
            columns.append(
                f"if(readings.{identifier(fact.key)} ISNULL, {error}, NULL) AS stored_{self._trouble(fact)}"
            )
        with self._registry.rules.in_force():
            columns += (f"{_telling_sql(name)} AS {name}" for name in _HEADERS)
        if any(lookup.likeness.has_all_headers for lookup in self._lookups):
            columns += (f"{name} AS all_{name}" for name in _HEADERS)
        keys = (fact.key for fact in (template.declaration, *self._stored))
        shape = {**dict.fromkeys(keys, ("VARCHAR",)), HSTS: "VARCHAR", READ_BY: "VARCHAR"}
        return f"""(
            SELECT * EXCLUDE (facts, readings, first_headers, headers), {", ".join(columns)},
                   readings.{HSTS} AS hsts, readings.{READ_BY} AS read_by
            FROM (SELECT *, from_json(facts, {literal(json.dumps(shape))}) AS readings FROM {visits})
        )"""

    def read(self, db: duckdb.DuckDBPyConnection, known: str, visits: str) -> str:
        """`known` with the `aliases`, `not_told`, FAILURES and `own_final_url`.

        `known` has `site`, and the columns of `_EVERYTHING` that are not `_OF_VISIT`. `visits` is from `visits_sql`.
        """
        if self._last_readings:
            db.from_arrow(_STAND_INS.batch([[host] for host in self._last_readings])).create(_STAND_INS.name)
            known = f"(SELECT *, if(host IN (FROM {_STAND_INS.name}), host, NULL) AS stand_in FROM {known})"
        joins = []
        for lookup in self._lookups:
            own = _own_sql(visits, all_headers=lookup.likeness.has_all_headers)
            with self._registry.rules.in_force():
                _fill(
                    db, lookup, f"{own} JOIN {known} USING (host)" if lookup.need is Need.HEADERS else known
                )
            joins.append(
                f"LEFT JOIN {lookup.table.name} ON {lookup.table.name}.key IS NOT DISTINCT FROM {lookup.key}"
            )
        troubles = {
            fact.name: self._trouble(fact) for fact in self._facts if fact in (*self._read, *self._of_visits)
        }
        not_told = ", ".join(
            f"if({trouble} NOTNULL, {literal(name)}, NULL)" for name, trouble in troubles.items()
        )
        by_place = ", ".join(troubles.get(fact.name, "NULL") for fact in self._facts)
        return f"""(
            SELECT *, coalesce(string_split(nullif(concat_ws(' ', {not_told}), ''), ' '), []) AS not_told,
                   if(concat({by_place}) <> '', [{by_place}], NULL) AS {FAILURES}
            FROM (
                SELECT *, {", ".join(sql for fact in self._of_visits for sql in self._sound_sql(fact))}
                FROM {known} LEFT JOIN {_own_sql(visits, all_headers=False)} USING (host) {" ".join(joins)}
            )
        )"""

    def count_failures(self, db: duckdb.DuckDBPyConnection, source: str) -> None:
        """Count and warn of the FAILURES of all names."""
        failures = db.execute(f"""
            SELECT place, count(*), min(host || ': ' || trouble) FROM (
                SELECT host, unnest({FAILURES}) AS trouble, generate_subscripts({FAILURES}, 1) AS place
                FROM {source} WHERE {FAILURES} NOTNULL
            ) WHERE trouble <> '' GROUP BY place ORDER BY place
        """)
        for place, count, example in failures.fetchall():
            name = self._facts[place - 1].name
            self._failures[name] = count
            log.warning(f"the fact {name} failed for {count:,} of the names, such as {example}")

    def _trouble(self, fact: Declaration) -> str:
        return f"trouble_{self._places[fact.name]}"

    def _is_sound(self, fact: Declaration) -> str:
        return f"is_sound_{self._places[fact.name]}"

    def _sound_sql(self, fact: Declaration) -> Iterator[str]:
        """The columns and the trouble of a fact that was read in the visit."""
        is_sound, trouble = self._is_sound(fact), self._trouble(fact)
        stored_trouble = "NULL"
        if fact in self._stored:
            stored_trouble = f"stored_{trouble}"
            for column in fact.columns:
                alias = self.aliases[fact.name, column.field]
                yield f"if({is_sound}, stored_{alias}, NULL) AS {alias}"
        yield f"CASE WHEN {is_sound} THEN {stored_trouble} WHEN NOT {is_sound} THEN '' END AS {trouble}"

    def _of_soundness(self) -> _Lookup:
        def rows(columns: _Columns) -> Iterator[list[bool | None]]:
            for known, read_by in zip(_known(columns), columns["read_by"], strict=True):
                yield [is_reading_sound(fact, known, json.loads(read_by or "{}")) for fact in self._of_visits]

        table = Table("soundness", pa.schema({self._is_sound(fact): FLAG for fact in self._of_visits}))
        alike = _by(*_OF_SITE, "read_by")
        likeness = _Likeness([*alike.key, f"evidence = {literal(LABELLED)}"], [*alike.columns, "evidence"])
        return _Lookup(table, Need.HEADERS, likeness, rows)

    def _of_facts(self, facts: Sequence[Fact], likeness: _Likeness) -> _Lookup:
        """They all have one need."""
        types: dict[str, pa.DataType] = {}
        for fact in (fact.declaration for fact in facts):
            types |= {
                self.aliases[fact.name, column.field]: _ARROW_TYPES[column.type] for column in fact.columns
            }
            types[self._trouble(fact)] = TEXT
        if self._last_readings:
            likeness = likeness._replace(
                key=[*likeness.key, "stand_in"], columns=[*likeness.columns, "stand_in"]
            )
        first = facts[0].declaration
        table = Table(f"readings_{self._places[first.name]}", pa.schema(types))
        return _Lookup(table, first.needs, likeness, partial(self._rows, facts))

    def _rows(self, facts: Sequence[Fact], columns: _Columns) -> Iterator[list[object]]:
        declared = [fact.declaration for fact in facts]
        for readings, stand_in in zip(_readings(facts, columns), _column(columns, "stand_in"), strict=False):
            if stand_in:
                erased = (fact for fact in declared if rests_on_text(fact) and fact.key in readings)
                readings |= {
                    fact.key: self._last_readings[stand_in].get(fact.versioned_key) for fact in erased
                }
            row: list[object] = []
            for fact in declared:
                reading = readings.get(fact.key)
                if isinstance(reading, list):
                    row += [*reading, None]
                else:
                    row += [None] * len(fact.columns)
                    row.append((reading or "") if fact.key in readings else None)
            yield row


def _own_sql(visits: str, *, all_headers: bool) -> str:
    columns = (
        f"{'all_' if all_headers and name in _HEADERS else ''}{name} AS own_{name}" for name in _OF_VISIT
    )
    return f"(SELECT COLUMNS('^host$|^stored_'), {', '.join(columns)} FROM {visits})"


def _fill(db: duckdb.DuckDBPyConnection, lookup: _Lookup, known: str) -> None:
    table = lookup.table
    columns = ", ".join(f"{_column_sql(name)} AS {name}" for name in lookup.likeness.columns)
    one_of_each = "" if "host" in lookup.likeness.key else "DISTINCT ON (key)"
    select = f"SELECT {one_of_each} {lookup.key} AS key, {columns} FROM {known} WHERE {_APPLIES[lookup.need]}"
    with second_connection(db) as reader:
        distinct = batches(reader.sql(select))
        db.from_arrow(table.schema.append(distinct.schema.field("key")).empty_table()).create(table.name)
        for batch in distinct:
            rows = list(lookup.rows(batch.drop_columns("key").to_pydict()))
            db.from_arrow(table.batch(rows).append_column("key", batch["key"])).insert_into(table.name)


def _readings(facts: Sequence[Fact], columns: _Columns) -> Iterator[dict[str, Reading]]:
    match facts[0].declaration.needs:
        case Need.DOMAIN:
            return map(
                read_domain, repeat(facts), columns["domain"], (found or {} for found in columns["records"])
            )
        case Need.DNS:
            seen = map(seen_in_dns, _known(columns))
        case _:
            sent = (text and json.loads(text) for text in _column(columns, "hsts"))
            seen = map(seen_in_headers, _known(columns), sent)
    return map(read_facts, repeat(facts), seen)


def _known(columns: _Columns) -> Iterator[Known]:
    count = len(next(iter(columns.values())))
    return map(
        Known,
        columns.get("host") or [""] * count,
        _column(columns, "addresses"),
        map(Location, *(_column(columns, name) for name in Location._fields)),
        map(Findings, *(_column(columns, name) for name in Findings._fields)),
        _column(columns, "tcp_signature"),
        _column(columns, "redirects_inward"),
        _column(columns, "connection_in_doubt"),
    )


def _column(columns: _Columns, name: str) -> Iterable[Any]:
    return columns.get(name) or repeat(None)


def _telling_sql(headers: str) -> str:
    """The lines that the built-in facts look at, without the values that do not matter. Empty only if `headers` is."""

    def lines(telling: Mapping[str, bool]) -> str:
        starts = (f"{re.escape(name)}: {'.*' if by_value else ''}" for name, by_value in telling.items())
        pattern = rf"\n(?:{'|'.join(starts)})"
        return f"regexp_extract_all(chr(10) || {headers}, {literal(pattern)})"

    # A visit of an earlier release has not kept its HSTS headers apart.
    kept = f"if(readings.{HSTS} ISNULL, {lines(rules().telling | {HSTS_HEADER: True})}, {lines(rules().telling)})"
    return f"if({headers} <> '', concat(':', array_to_string({kept}, '')), {headers})"
