"""What changed between two surveys."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

from duckdb import DuckDBPyConnection

from webcensus.estimate.cells.estimator import answer
from webcensus.estimate.cells.questions import Key, Population, Question
from webcensus.estimate.columns import Columns
from webcensus.estimate.compare.change import (
    ChangeRow,
    Comparison,
    Described,
    Swing,
    Switch,
    TwoCounts,
    count_change,
    share_change,
)
from webcensus.estimate.compare.conditions import CATEGORY, Compared, differences, unlike_facts, warnings_of
from webcensus.estimate.compare.pairs import WHOLE, Paired, Pairs, Samples
from webcensus.estimate.dimensions import STANDARD_COLUMNS, UNKNOWN, matched, notes_on
from webcensus.estimate.measures import Measure
from webcensus.facts.core.declaration import Base
from webcensus.store.manifest import Manifest

FORMAT = 1
# A swing is news both in sites and in points, of at least this many sites, and this share of all.
SWING_SITES = 5
SWING_SHARE = 0.001
TOP_MOVERS = 5

# For a column and what its table counts, the estimate of each row.
_Estimates = dict[tuple[Paired, Base], dict[str, float]]


class _Side(NamedTuple):
    """One survey's estimates."""

    every: _Estimates
    alone: _Estimates
    """Their parts on names, or domains, that the other survey's list lacks."""


def compare_tables(
    db: DuckDBPyConnection,
    old: Compared,
    new: Compared,
    *,
    domain: str | None = None,
    by: Sequence[str] = (),
    where: Sequence[str] = (),
) -> Comparison:
    """The comparison of two surveys, without the deep web."""
    unlike = differences(db, old, new)
    not_compared = unlike_facts(old, new)
    old_columns, new_columns = _columns(db, old), _columns(db, new)
    before, after = old_columns.population(domain, where), new_columns.population(domain, where)
    tables = new_columns.dimensions(by)
    # This refuses a kept column that OLD lacks.
    old_columns.dimensions([table.column for table in tables if table.is_kept])
    paired = [Paired(place, *both) for place, both in enumerate(matched(old.facts, tables), 1)]
    if CATEGORY in not_compared:  # it decides which sites are content sites
        paired = [column for column in paired if column.base is not Base.CONTENT_SITES]
    same_seed = old.manifest.settings.get("seed") == new.manifest.settings.get("seed")
    # Two samples of a list hold the same names only under one share and seed.
    list_share = old.manifest.list_share
    same_draw = list_share == new.manifest.list_share and (same_seed or list_share == 1)
    sides = (
        _read_side(db, 1, paired, before, after if same_draw else None),
        _read_side(db, 2, paired, after, before if same_draw else None),
    )

    rows: dict[str, list[ChangeRow]] = {table.column: [] for table in tables}
    switches: dict[str, list[Switch]] = {"vendor": [], "network": []}
    swings: list[Swing] = []
    # All sites come last, since the rest of the comparison reads their pairs.
    for base in reversed(Base):
        columns = [column for column in paired if column.base is base]
        if not columns and base is not Base.SITES:
            continue
        networks = [column for column in paired if column.name == "network" and column not in columns]
        pairs = Pairs(
            db, _names(before), _names(after), base, [WHOLE, *columns, *networks], same_seed=same_seed
        )
        whole = _count_rows(pairs, WHOLE, base, *sides)[""]
        swings_of_base = []
        for column in columns:
            rows[column.name] = _rows(column, _count_rows(pairs, column, base, *sides), whole)
            if column.name != "network":
                swings_of_base += _explain(pairs, column, rows[column.name], whole)
            has_switches = column.name in switches or not (column.is_list or column.name in STANDARD_COLUMNS)
            if has_switches and (switched := pairs.switches(column)):
                switches[column.name] = switched
        swings = swings_of_base + swings
    for table in tables:
        new_columns.sort_by_value(table, rows[table.column])
    return {
        "format": FORMAT,
        "old": _described(old.manifest),
        "new": _described(new.manifest),
        "domain": domain,
        "where": list(where),
        "samples": pairs.samples.value,
        "differences": unlike,
        "not_compared": list(not_compared),
        "warnings": [*warnings_of(unlike), *_warnings(pairs, old.manifest, new.manifest)],
        "names": pairs.growth(same_draw=same_draw),
        "could_not_tell": pairs.inconclusive(),
        "sites": count_change(whole),
        "turnover": pairs.turnover(same_draw=same_draw),
        "by": rows,
        **notes_on(tables),
        "switches": {name: switches[name] for name in rows if name in switches},
        "swings": swings,
        "deep": None,
    }


def _columns(db: DuckDBPyConnection, survey: Compared) -> Columns:
    manifest = survey.manifest
    return Columns(db, survey.source, survey.facts, manifest.kept_columns, list_size=manifest.list_size)


def _names(population: Population) -> str:
    """The listed names. With a condition on what visits show, a site that fails it counts as none."""
    scope = population.scope
    listed = f"(FROM {population.source} WHERE ({scope.group.sql}) IS TRUE)"
    if not scope.seen:
        return listed
    return f"""(
        SELECT * REPLACE (site AND ({scope.seen.sql}) IS TRUE AS site,
                          could_not_tell OR {scope.seen.unknown} AS could_not_tell,
                          if({scope.seen.sql}, content_families, NULL) AS content_families)
        FROM {listed}
    )"""


def _read_side(
    db: DuckDBPyConnection, n: int, paired: Sequence[Paired], own: Population, other: Population | None
) -> _Side:
    """Without `other`, no name is taken to be alone."""
    tables = [(WHOLE, base) for base in {Base.SITES, *(column.base for column in paired)}]
    tables += [(column, column.base) for column in paired]
    alone = {}
    if other:
        for unit in ("host", "domain"):
            is_alone = Key(f"{unit} NOT IN (SELECT {unit} FROM {_names(other)})")
            if db.execute(f"SELECT 1 FROM {_names(own)} WHERE {is_alone.sql} LIMIT 1").fetchall():
                alone[unit] = own.where(is_alone)

    def estimates(populations: Mapping[str, Population]) -> _Estimates:
        questions = {}
        for column, base in tables:
            dimension = column.dimension(n)
            if population := populations.get("domain" if base is Base.REGISTRATIONS else "host"):
                keys = (dimension.key,) if dimension else ()
                questions[column, base] = Question(population, keys, (Measure(base),))
        answers = answer(db, questions.values())
        return {
            (column, base): {
                "".join(keys): cell[Measure(base)]["estimate"] for keys, cell in answers[question].items()
            }
            for (column, base), question in questions.items()
        }

    return _Side(estimates({"host": own, "domain": own}), estimates(alone))


def _count_rows(pairs: Pairs, column: Paired, base: Base, old: _Side, new: _Side) -> dict[str, TwoCounts]:
    """The evidence for each value of `column` that either survey has. The whole's one value is the empty text."""
    table = column, base
    weights = pairs.weights(column)
    old_hidden, new_hidden = pairs.hidden(column, 1), pairs.hidden(column, 2)
    rows = {}
    for key in old.every[table] | new.every[table]:
        own, with_whole = pairs.moments(column, key)
        counts = TwoCounts(
            old=old.every[table].get(key, 0.0),
            new=new.every[table].get(key, 0.0),
            old_hidden=old_hidden[key] + old_hidden[None],
            new_hidden=new_hidden[key] + new_hidden[None],
            own=own,
            with_whole=with_whole,
            # A row that lives on crowded addresses can hide a larger change than the mean weight allows for.
            weight=max(pairs.mean_weight, weights.get(key, 0.0)),
            from_list=new.alone.get(table, {}).get(key, 0.0) - old.alone.get(table, {}).get(key, 0.0),
        )
        if counts.old or counts.new or column == WHOLE:
            rows[key] = counts
    return rows


def _rows(column: Paired, counts: Mapping[str, TwoCounts], whole: TwoCounts) -> list[ChangeRow]:
    rows = [
        cast(ChangeRow, {"key": key, **count_change(row), "share": share_change(row, whole)})
        for key, row in counts.items()
        if (column.name, key) != ("redirect", UNKNOWN)  # the sites that do not redirect
    ]
    return sorted(rows, key=lambda row: (-row["new"], -row["old"], row["key"]))


def _explain(pairs: Pairs, column: Paired, rows: Sequence[ChangeRow], whole: TwoCounts) -> list[Swing]:
    """Give the top gainers and losers among `rows` the networks behind them, and find the swings."""
    moved = sorted((row for row in rows if row["change"]), key=lambda row: row["change"])
    top = [*moved[:TOP_MOVERS], *moved[-TOP_MOVERS:]]
    least = max(SWING_SITES, SWING_SHARE * max(whole.old, whole.new))
    large = [row for row in rows if row["news"] and row["share"]["news"] and abs(row["change"]) >= least]
    causes = pairs.causes(column, {row["key"]: row["change"] for row in top + large})
    for row in top:
        row["networks"] = causes[row["key"]]
    return [
        Swing(table=column.name, key=row["key"], change=row["change"], networks=causes[row["key"]])
        for row in sorted(large, key=lambda row: -abs(row["change"]))
    ]


def _described(manifest: Manifest) -> Described:
    settings = manifest.settings
    return Described(
        date=manifest.date, command=manifest.command, method=settings.get("method"), seed=settings.get("seed")
    )


def _warnings(pairs: Pairs, old: Manifest, new: Manifest) -> list[str]:
    warnings = []
    if old.date > new.date:
        warnings.append(
            f"OLD ({old.date}) is dated after NEW ({new.date}): gains and losses may be reversed."
        )
    names = pairs.growth()
    if names["old"] == names["removed"]:
        warnings.append("The surveys have no name in common, so any change is that of the list.")
    if pairs.samples is Samples.INDEPENDENT:
        warnings.append(
            "The seeds differ, so the samples are independent and the intervals wider: keep one --seed."
        )
        if unreached := pairs.beyond_reach():
            warnings.append(
                f"The samples share too few of {unreached:,} names on crowded addresses, so those are left out "
                "of the sites that are new, gone or switched."
            )
    return warnings
