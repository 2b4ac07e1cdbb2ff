"""What changed between two surveys, which are read so that only the web can differ between them."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple, cast

from duckdb import DuckDBPyConnection

from webcensus.errors import InputError
from webcensus.estimators.cells.questions import Key
from webcensus.estimators.columns import Columns, parse
from webcensus.estimators.compare.change import (
    AppliedLook,
    ChangeRow,
    Comparison,
    CountChange,
    Described,
    Swing,
    Switch,
    TwoCounts,
    count_change,
    share_change,
)
from webcensus.estimators.compare.conditions import Breaks, Compared, differences, warnings_of
from webcensus.estimators.compare.pairs import SITES, Pairs
from webcensus.estimators.compare.rows import DeepRows, Rows, Samples
from webcensus.estimators.compare.sides import WHOLE, Side, Sides, Table
from webcensus.estimators.deep.change import compare_deep
from webcensus.estimators.deep.units import DeepSurvey
from webcensus.estimators.dimensions import OTHERS, STANDARD_COLUMNS, UNKNOWN, Dimension, matched, notes_on
from webcensus.estimators.joins import Joins
from webcensus.estimators.measures import Measure
from webcensus.estimators.misjudged import SecondLook
from webcensus.estimators.surveys import columns_of, renderings_set_aside, second_look
from webcensus.estimators.totals import summed
from webcensus.store.folder import Folder
from webcensus.store.hosts import column_of
from webcensus.store.kept_rules import labels_beyond_rules
from webcensus.store.manifest import Manifest

FORMAT = 1
# A swing is news both in sites and in points, of at least this many sites, and this share of all.
SWING_SITES = 5
SWING_SHARE = 0.001
TOP_MOVERS = 5
_ALWAYS_SWITCHES = ("vendor", "network")


class Incomparable(InputError):
    """What was asked rests on a fact that the two surveys did not read alike."""


class Month(NamedTuple):
    """One of the two surveys."""

    manifest: Manifest
    columns: Columns
    of_domains: Columns | None = None
    """Those for the tables that count domains, if a joined file gives them other values."""

    def columns_for(self, *, per_domain: bool) -> Columns:
        return (per_domain and self.of_domains) or self.columns

    @property
    def compared(self) -> Compared:
        return Compared(self.columns.source, self.manifest, self.columns.facts)


class Request(NamedTuple):
    domain: str | None = None
    by: Sequence[str] = ()
    where: Sequence[str] = ()
    measures: Sequence[Measure] = ()
    """With none, each table has its own."""
    number: str | None = None
    """The expression of `--sum`."""


class _Breakdown(NamedTuple):
    """What divides a table: a column, or an expression that goes by its text."""

    column: Dimension
    is_asked: bool
    keys: tuple[Key, Key] | None
    """For each survey. It is None where they cannot be set against each other."""

    @property
    def name(self) -> str:
        return self.column.column


def compare_tables(db: DuckDBPyConnection, old: Month, new: Month, asked: Request) -> Comparison:
    """The comparison of two surveys, without the deep web."""
    breaks = Breaks(db, old.compared, new.compared)
    _refuse_across(breaks, db, new.columns, asked)
    together = new.columns.together_with([old.columns])
    breakdowns = _breakdowns(db, old.columns, together, asked.by, breaks)
    is_summed = asked.number is not None
    names = [each.name for each in breakdowns if each.is_asked or not asked.by]
    # The usual tables come with any that are asked for, unless another thing is to be counted.
    shown = [each for each in breakdowns if each.name in names or not (asked.measures or is_summed)]
    main = {
        each.name: Table(
            each.name, asked.measures[0] if asked.measures else _own_measure(each.column), is_summed
        )
        for each in shown
    }
    further = [Table(name, measure, is_summed) for measure in asked.measures for name in (WHOLE, *names)]

    same_seed = old.manifest.settings.get("seed") == new.manifest.settings.get("seed")
    # Two samples of a list hold the same names only under one share and seed.
    list_share = old.manifest.list_share
    same_draw = list_share == new.manifest.list_share and (same_seed or list_share == 1)
    comparable = {WHOLE, *(each.name for each in breakdowns if each.keys)}
    wanted = [SITES, *main.values(), *further]
    tables = [
        table for table in wanted if table.name in comparable and not breaks.breaks_measure(table.measure)
    ]
    found = _Tables(together, breakdowns, breaks)
    for sides in _sides(db, (old, new), together, asked, breakdowns, tables):
        if sides.tables[0].measure.counting.is_deep:
            found.add_deep(DeepRows(db, sides.old, sides.new, same_draw=same_draw), sides.tables)
        else:
            rows = Rows(db, sides, same_seed=same_seed, same_draw=same_draw)
            found.add(rows, sides.tables, explained=main.values())
    # The tables of names come last, and the rest of the comparison reads their pairs.
    pairs = rows.pairs

    unlike = differences(db, old.compared, new.compared)
    notes = notes_on([each.column for each in shown])
    among = {name: table.measure.value for name, table in main.items() if table.measure is not Measure.SITES}
    return {
        "format": FORMAT,
        "old": _described(old.manifest),
        "new": _described(new.manifest),
        "domain": asked.domain,
        "where": list(asked.where),
        "samples": rows.samples.value,
        "differences": unlike,
        "not_compared": breaks.facts,
        "warnings": [*warnings_of(unlike), *breaks.warnings(), *_warnings(rows, old.manifest, new.manifest)],
        "names": pairs.growth(same_draw=same_draw),
        "could_not_tell": pairs.inconclusive(),
        "sites": found.totals[SITES],
        "turnover": pairs.turnover(same_draw=same_draw),
        "by": {name: found.rows.get(table, []) for name, table in main.items()},
        "headings": notes["headings"],
        "among": among,
        "overlapping": notes["overlapping"],
        "switches": {name: found.switches.get(name, []) for name in main if found.has_switches(name)},
        "swings": [swing for table in main.values() for swing in found.swings.get(table, ())],
        "deep": None,
        "asked": [each.name for each in breakdowns if each.is_asked],
        "sum": asked.number,
        "totals": {
            table.measure.value: total
            for table, total in found.totals.items()
            if table.is_summed == is_summed
        },
        "by_measure": {
            measure.value: {name: found.rows.get(Table(name, measure, is_summed), []) for name in names}
            for measure in asked.measures
        },
        "second_look": None,
        "joins": [],
    }


def _own_measure(column: Dimension) -> Measure:
    return Measure(column.among if column.field in ("use", "use_detail") else column.base)


def _used(db: DuckDBPyConnection, columns: Columns, text: str) -> list[Dimension]:
    known = {name.casefold() for name in columns.names}
    return [columns.dimension(name) for name in parse(db, text).columns if name in known]


def _refuse_across(breaks: Breaks, db: DuckDBPyConnection, columns: Columns, asked: Request) -> None:
    """Every figure would show the break as a change."""
    advice = "which the two surveys did not read alike: run analyse on both with the same rules and facts"
    for text in filter(None, [*asked.where, asked.number]):
        for column in _used(db, columns, text):
            if breaks.breaks_column(column):
                raise Incomparable(f"{text!r} rests on {column.column}, {advice}")
    for measure in asked.measures:
        if breaks.breaks_measure(measure):
            raise Incomparable(f"{measure.label.lower()} rest on the category, {advice}")


def _breakdowns(
    db: DuckDBPyConnection, old: Columns, new: Columns, by: Sequence[str], breaks: Breaks
) -> list[_Breakdown]:
    """Use comes first, then the summary's tables, and then the others that were asked for."""
    known = {name.casefold() for name in new.names}
    expressions = [text for text in by if text.casefold() not in known and not text.isidentifier()]
    named = [text for text in by if text not in expressions]
    asked = {name.casefold() for name in named}
    use = [name.strip('"') for name in [column_of(new.facts, "use")] if name]
    found = []
    for column in sorted(new.dimensions([*use, *named]), key=lambda column: column.column not in use):
        keys = None
        if not column.fact:
            old.dimension(column.column)  # which refuses a kept column that OLD lacks
            keys = column.key, column.key
        elif not breaks.breaks_column(column, wholly=True):
            keys = next(((before.key, after.key) for before, after in matched(old.facts, [column])), None)
        found.append(_Breakdown(column, column.column.casefold() in asked, keys))
    for text in expressions:
        axis = new.axis(text)
        if any(each.name == axis.title for each in found):
            raise InputError(
                f"there would be two tables called {axis.title!r}: give one another name with AS"
            )
        keys = None
        if not any(map(breaks.breaks_column, _used(db, new, text))):
            old.axis(text)  # which refuses a column that OLD lacks
            keys = _as_text(axis.key), _as_text(axis.key)
        found.append(
            _Breakdown(Dimension(axis.title, is_list=axis.key.is_list, only=axis.key.only), True, keys)
        )
    return found


def _as_text(key: Key) -> Key:
    """With the summary's word for no value."""
    if key.is_list:
        items = f"list_transform({key.sql}, lambda item: coalesce(item::TEXT, '{UNKNOWN}'))"
        return replace(key, sql=f"list_distinct({items})")
    return replace(key, sql=f"coalesce(({key.sql})::TEXT, '{UNKNOWN}')")


def _sides(
    db: DuckDBPyConnection,
    months: Sequence[Month],
    together: Columns,
    asked: Request,
    breakdowns: Sequence[_Breakdown],
    tables: Sequence[Table],
) -> Iterator[Sides]:
    """For the tables of the deep web, those that count domains, and those that count names, in that order."""
    scope = together.population(asked.domain, asked.where).scope
    # A table that is about some names only has its own whole, so it comes apart from the others, and before them.
    narrow = {each.name: each.keys[1] for each in breakdowns if each.keys and each.keys[1].only}
    kinds = ((True, False), (False, True), (False, False))
    for (is_deep, per_domain), is_narrow in product(kinds, (True, False)):
        countings = {table: table.measure.counting for table in tables}
        own = [
            table
            for table, how in countings.items()
            if (how.is_deep, how.per_domain, table.name in narrow) == (is_deep, per_domain, is_narrow)
        ]
        if not own:
            continue
        names = {*_ALWAYS_SWITCHES, *(table.name for table in own)}
        sides = []
        for place, month in enumerate(months):
            columns = month.columns_for(per_domain=per_domain)
            keys = {each.name: each.keys[place] for each in breakdowns if each.keys and each.name in names}
            population = replace(columns.population(asked.domain, asked.where), scope=scope)
            population = population.within(narrow.values() if is_narrow else ())
            number = None
            for measure in dict.fromkeys(table.measure for table in own if table.is_summed):
                number = summed(db, together, population, str(asked.number), measure).number
            sides.append(Side(population, keys, number))
        yield Sides(sides[0], sides[1], list(dict.fromkeys([*(table.whole for table in own), *own])))


class _Tables:
    """The rows of each table, with the switches and swings of the main ones."""

    def __init__(self, columns: Columns, breakdowns: Sequence[_Breakdown], breaks: Breaks) -> None:
        self._columns = columns
        self._dimensions = {each.name: each.column for each in breakdowns}
        self._breaks = breaks
        self.totals: dict[Table, CountChange] = {}
        self.rows: dict[Table, list[ChangeRow]] = {}
        self.swings: dict[Table, list[Swing]] = {}
        self.switches: dict[str, list[Switch]] = {}

    def has_switches(self, name: str) -> bool:
        return name in _ALWAYS_SWITCHES or bool(self.switches.get(name))

    def add(self, evidence: Rows, tables: Sequence[Table], explained: Collection[Table]) -> None:
        wholes = {table: evidence.of(table)[WHOLE] for table in tables if table.name == WHOLE}
        if not any(self._dimensions[table.name].only for table in tables if table not in wholes):
            self.totals |= {table: count_change(whole) for table, whole in wholes.items()}
        for table in (table for table in tables if table not in wholes):
            whole = wholes[table.whole]
            rows = (
                cast(ChangeRow, {"key": key, **count_change(row), "share": share_change(row, whole)})
                for key, row in evidence.of(table).items()
            )
            self._keep(table, rows)
            if table in explained:
                if table.name != "network":
                    self.swings[table] = _explain(evidence.pairs, table, self.rows[table], whole)
                self._add_switches(evidence.pairs, table)

    def add_deep(self, evidence: DeepRows, tables: Sequence[Table]) -> None:
        for table in tables:
            rows = evidence.of(table)
            if table.name == WHOLE:
                total = {name: value for name, value in rows[0].items() if name not in ("key", "share")}
                self.totals[table] = cast(CountChange, total)
            else:
                self._keep(table, rows)

    def _keep(self, table: Table, rows: Iterable[ChangeRow]) -> None:
        column = self._dimensions[table.name]
        # In the table of redirects, those with no value are the sites that do not redirect.
        left_out = {UNKNOWN} if table.name == "redirect" else self._breaks.rows_of(column)
        kept = [row for row in rows if row["key"] not in left_out]
        kept.sort(key=lambda row: (-row["new"], -row["old"], row["key"]))
        if column.safe:
            kept.sort(key=lambda row: row["key"] == OTHERS)
        self._columns.sort_by_value(column, kept)
        self.rows[table] = kept

    def _add_switches(self, pairs: Pairs, table: Table) -> None:
        column = self._dimensions[table.name]
        has_none = column.is_list or (table.name in STANDARD_COLUMNS and table.name not in _ALWAYS_SWITCHES)
        if not (has_none or table.is_summed or table.measure.counting.per_address):
            left_out = self._breaks.rows_of(column)
            self.switches[table.name] = [
                switch
                for switch in pairs.switches(table)
                if left_out.isdisjoint((switch["from"], switch["to"]))
            ]


def _explain(pairs: Pairs, table: Table, rows: Sequence[ChangeRow], whole: TwoCounts) -> list[Swing]:
    """Give the top gainers and losers among `rows` the networks behind them, and find the swings."""
    moved = sorted((row for row in rows if row["change"]), key=lambda row: row["change"])
    top = [*moved[:TOP_MOVERS], *moved[-TOP_MOVERS:]]
    least = max(SWING_SITES, SWING_SHARE * max(whole.old["estimate"], whole.new["estimate"]))
    large = [row for row in rows if row["news"] and row["share"]["news"] and abs(row["change"]) >= least]
    causes = pairs.causes(table, {row["key"]: row["change"] for row in top + large})
    for row in top:
        row["networks"] = causes[row["key"]]
    return [
        Swing(table=table.name, key=row["key"], change=row["change"], networks=causes[row["key"]])
        for row in sorted(large, key=lambda row: -abs(row["change"]))
    ]


def _described(manifest: Manifest) -> Described:
    settings = manifest.settings
    return Described(
        date=manifest.date, command=manifest.command, method=settings.get("method"), seed=settings.get("seed")
    )


def _warnings(rows: Rows, old: Manifest, new: Manifest) -> list[str]:
    warnings = []
    if old.date > new.date:
        warnings.append(
            f"OLD ({old.date}) is dated after NEW ({new.date}): gains and losses may be reversed."
        )
    names = rows.pairs.growth()
    if names["old"] == names["removed"]:
        warnings.append("The surveys have no name in common, so any change is that of the list.")
    if rows.samples is Samples.INDEPENDENT:
        warnings.append(
            "The seeds differ, so the samples are independent and the intervals wider: keep one --seed."
        )
        if unreached := rows.pairs.beyond_reach():
            warnings.append(
                f"The samples share too few of {unreached:,} names on crowded addresses, so those are left out "
                "of the sites that are new, gone or switched."
            )
    return warnings


def compare_folders(
    db: DuckDBPyConnection, old: Folder, new: Folder, asked: Request, joins: Joins, smallest_group: int = 1
) -> Comparison:
    """The new survey's audit judges both, so that a change of method is no change of the web."""
    look = second_look(new).for_other_surveys
    months = []
    for folder in (old, new):
        columns = columns_of(db, folder, look, smallest_group=smallest_group)
        of_names, notes = joins.widen(columns, folder.manifest)
        of_domains = joins.widen(columns, folder.manifest, per_domain=True).columns if notes else None
        months.append(Month(folder.manifest, of_names, of_domains))
    found = compare_tables(db, months[0], months[1], asked)
    populations = [month.columns.population(asked.domain, asked.where) for month in months]
    found["deep"], warnings = compare_deep(db, [DeepSurvey(old), DeepSurvey(new)], populations)
    found["warnings"] += warnings
    found["second_look"] = _applied(look, old)
    found["warnings"] += renderings_set_aside([old, new])
    found["joins"] = notes
    return found


def _applied(look: SecondLook, old: Folder) -> AppliedLook | None:
    """None where neither survey has an audit."""
    set_aside = bool(labels_beyond_rules(old)) and set(old.hosts().labels) != set(look.answers)
    if not (look.labels or look.is_audited or set_aside):
        return None
    return AppliedLook(
        date=look.date, templates=len(look.labels), corrected=look.is_audited, set_aside=set_aside
    )
