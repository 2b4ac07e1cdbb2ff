"""What changed between two surveys."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

from duckdb import DuckDBPyConnection

from webcensus.estimate.compare import pairs
from webcensus.estimate.compare.change import (
    Cause,
    ChangeRow,
    Comparison,
    CountChange,
    Described,
    Growth,
    Inconclusive,
    Swing,
    Switch,
    Turnover,
    TwoCounts,
    count_change,
    movement,
    share,
    share_change,
    tidy,
)
from webcensus.estimate.compare.conditions import CATEGORY, Compared, differences, unlike_facts, warnings_of
from webcensus.estimate.compare.pairs import Amounts, Counted, Paired, Samples, Side, as_sites
from webcensus.estimate.dimensions import STANDARD_COLUMNS, UNKNOWN, bases, matched
from webcensus.facts.core.declaration import Base
from webcensus.store.manifest import Manifest

# Names and sites that came, went or switched, and the networks behind a swing. All read the table `pairs`.

_CAUSES = 3
_TOLD = "inconclusive1 = 0 AND inconclusive2 = 0"
_LIVE = f"sites1 > 0 AND sites2 > 0 AND {_TOLD}"
# An address that a newer database gives to another network has moved no site.
_SWITCHED = {"vendor": "vendor1 <> vendor2", "network": "(moved AND network1 <> network2)"}


def _sums(db: DuckDBPyConnection, *terms: tuple[str, str]) -> list[float]:
    """For each (value, condition), the sum of the value over the names that meet the condition."""
    columns = ", ".join(f"coalesce(sum(names * {value}) FILTER ({where}), 0)" for value, where in terms)
    [row] = db.execute(f"SELECT {columns} FROM pairs").fetchall()
    return [tidy(each) for each in row]


def _counts(db: DuckDBPyConnection, *conditions: str) -> list[int]:
    return [int(each) for each in _sums(db, *(("1", where) for where in conditions))]


def growth(db: DuckDBPyConnection, *, same_draw: bool = True) -> Growth:
    """Between two different samples of a list, only the net change can be told."""
    sides = (("stands_for1", "listed1"), ("stands_for2", "listed2"))
    old, new, added, removed = map(
        round, _sums(db, *sides, ("stands_for2", "listed1 IS NULL"), ("stands_for1", "listed2 IS NULL"))
    )
    if not same_draw:
        added, removed = max(0, new - old), max(0, old - new)
    return Growth(old=old, new=new, added=added, removed=removed)


def inconclusive(db: DuckDBPyConnection) -> Inconclusive:
    before, after = (f"inconclusive{n} > 0 AND sites{n} = 0" for n in (1, 2))
    old, new, both = _counts(db, before, after, f"{before} AND {after}")
    return Inconclusive(old=old, new=new, both=both)


def turnover(db: DuckDBPyConnection) -> Turnover:
    vendor, network = _SWITCHED.values()
    added, removed, born, died, either, by_vendor, by_network = _sums(
        db,
        ("sites2", "listed1 IS NULL"),
        ("sites1", "listed2 IS NULL"),
        ("joint_weight", "sites1 = 0 AND inconclusive1 = 0 AND sites2 > 0"),
        ("joint_weight", "sites2 = 0 AND inconclusive2 = 0 AND sites1 > 0"),
        *(("joint_weight", f"{_LIVE} AND ({how})") for how in (f"{vendor} OR {network}", vendor, network)),
    )
    return Turnover(
        new=tidy(added + born),
        new_on_added_names=added,
        gone=tidy(removed + died),
        gone_with_removed_names=removed,
        switched=either,
        switched_vendor=by_vendor,
        switched_network=by_network,
    )


def beyond_reach(db: DuckDBPyConnection, least_chance: float) -> int:
    """The names of both lists that two independent samples are too unlikely to share."""
    return _counts(db, f"p1 * p2 < {least_chance}")[0]


def switches(db: DuckDBPyConnection, column: str) -> list[Switch]:
    """`column` is its name in `pairs`."""
    switched = _SWITCHED.get(column, f"{column}1 <> {column}2 AND '{UNKNOWN}' NOT IN ({column}1, {column}2)")
    rows = db.execute(f"""
        SELECT {column}1, {column}2, round(sum(names * joint_weight), 6), sum(names)
        FROM pairs WHERE {_LIVE} AND {switched} AND joint_weight IS NOT NULL
        GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2
    """).fetchall()
    return [{"from": old, "to": new, "sites": sites, "seen": seen} for old, new, sites, seen in rows]


def swings(db: DuckDBPyConnection, column: Paired, rows: Sequence[ChangeRow]) -> list[Swing]:
    """Each of `rows` with the networks that moved it most in its direction."""
    if not rows:
        return []
    found = {
        row["key"]: Swing(table=column.name, key=row["key"], change=row["change"], networks=[])
        for row in rows
    }
    sides = (
        f"""SELECT unnest({column.keys(n)}) AS key, coalesce(network{n}, '{UNKNOWN}') AS network,
                   {sign} * names * sites{n} AS sites
            FROM pairs WHERE sites{n} > 0"""
        for n, sign in ((1, -1), (2, 1))
    )
    query = f"""
        SELECT key, network, round(sum(sites), 6) AS part
        FROM ({" UNION ALL ".join(sides)}) JOIN (SELECT unnest($keys) AS key, unnest($changes) AS swing) USING (key)
        GROUP BY key, network, swing HAVING part * swing > 0
        QUALIFY row_number() OVER (PARTITION BY key ORDER BY abs(part) DESC, network) <= {_CAUSES}
        ORDER BY abs(part) DESC, network
    """
    wanted = {"keys": list(found), "changes": [row["change"] for row in rows]}
    for key, network, part in db.execute(query, wanted).fetchall():
        found[key]["networks"].append(
            Cause(network=network, change=part, share=tidy(part / found[key]["change"]))
        )
    return list(found.values())


FORMAT = 1
# A swing is news both in sites and in points, of at least this many sites, and this share of all.
SWING_SITES, SWING_SHARE = 5, 0.001
TOP_MOVERS = 5

_Both = tuple[dict[str, Amounts], dict[str, Amounts]]


class _Tables(NamedTuple):
    rows: dict[str, list[ChangeRow]]
    switches: dict[str, list[Switch]]
    swings: list[Swing]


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
    first, second, unlike = old.manifest, new.manifest, differences(db, old, new)
    before, after = (Side(db, it, domain, where) for it in (old, new))
    tables, not_compared = after.columns.dimensions(by), unlike_facts(old, new)
    before.columns.dimensions(
        [it.column for it in tables if it.is_kept]
    )  # it refuses a column that OLD lacks
    same_seed = first.settings.get("seed") == second.settings.get("seed")
    # Two samples of a list hold the same names only under one share and seed.
    same_draw = first.list_share == second.list_share and (same_seed or first.list_share == 1)
    paired = [Paired(place, *it) for place, it in enumerate(matched(old.facts, tables), 1)]
    if CATEGORY in not_compared:  # it decides which sites are content sites
        paired = [it for it in paired if _base(it) is not Base.CONTENT_SITES]
    found = _Tables({it.column: [] for it in tables}, {"vendor": [], "network": []}, [])
    # All sites come last, since the rest of the comparison reads their pairs.
    for base in reversed(Base):
        if (columns := [it for it in paired if _base(it) is base]) or base is Base.SITES:
            earlier, later = (
                it.source if base is Base.SITES else as_sites(it.source, base) for it in (before, after)
            )
            causes = [it for it in paired if it.name == "network" and it not in columns]
            samples = pairs.pair(db, earlier, later, [pairs.WHOLE, *columns, *causes], same_seed=same_seed)
            amounts = (
                before.amounts(base, [it.old for it in columns if it.old], after if same_draw else None),
                after.amounts(base, [it.new for it in columns if it.new], before if same_draw else None),
            )
            whole = _add_tables(db, found, columns, samples, list(zip(*amounts, strict=True)))
    for it in tables:
        if places := after.columns.places(it):
            found.rows[it.column].sort(key=lambda row: places.get(row["key"], len(places)))
    return {
        "format": FORMAT,
        "old": _side(first),
        "new": _side(second),
        "domain": domain,
        "where": list(where),
        "samples": samples.value,
        "differences": unlike,
        "not_compared": list(not_compared),
        "warnings": [*warnings_of(unlike), *_warnings(db, first, second, samples)],
        "names": growth(db, same_draw=same_draw),
        "could_not_tell": inconclusive(db),
        "sites": _total(whole),
        "turnover": turnover(db),
        "by": found.rows,
        "headings": {it.column: it.heading for it in tables if it.heading},
        "among": bases(tables),
        "overlapping": [table.column for table in tables if table.is_list],
        "switches": {column: found.switches[column] for column in found.rows if column in found.switches},
        "swings": found.swings,
        "deep": None,
    }


def _add_tables(
    db: DuckDBPyConnection,
    found: _Tables,
    columns: Sequence[Paired],
    samples: Samples,
    amounts: Sequence[_Both],
) -> Counted:
    """Add the tables of one base, and give the count of that base. `amounts` are the whole's, then each table's."""
    weight = 0.0 if samples is Samples.CENSUS else pairs.mean_weight(db)
    whole, *counted = (
        pairs.count_rows(db, column, *both, least_weight=weight)
        for column, both in zip([pairs.WHOLE, *columns], amounts, strict=True)
    )
    total = whole.get("") or pairs.count_nothing(db, least_weight=weight)
    rows = {column: _rows(column, its, total.evidence) for column, its in zip(columns, counted, strict=True)}
    for column, its in rows.items():
        _add_causes(db, column, its)
    found.rows.update((column.name, its) for column, its in rows.items())
    found.swings[:0] = _swings(db, rows, total.evidence)
    for it in columns:
        if it.name in found.switches or not (it.is_list or it.name in STANDARD_COLUMNS):
            found.switches.update({it.name: some} if (some := switches(db, it.alias)) else {})
    return total


def _add_causes(db: DuckDBPyConnection, column: Paired, rows: Sequence[ChangeRow]) -> None:
    """Name the networks behind the top gainers and losers."""
    moved = sorted((row for row in rows if row["change"]), key=lambda row: row["change"])
    top = {row["key"]: row for row in (*moved[:TOP_MOVERS], *moved[-TOP_MOVERS:]) if column.name != "network"}
    for swing in swings(db, column, list(top.values())):
        top[swing["key"]]["networks"] = swing["networks"]


def _base(column: Paired) -> Base:
    """A column with no table of its own, such as `use`, is counted in sites."""
    return column.new.among if column.new and column.new.heading else Base.SITES


def _side(manifest: Manifest) -> Described:
    method, seed = (manifest.settings.get(name) for name in ("method", "seed"))
    return Described(date=manifest.date, command=manifest.command, method=method, seed=seed)


def _total(counted: Counted) -> CountChange:
    row = counted.evidence
    return {
        **movement(row.old, row.new, count_change(row)),
        "on_both_lists": tidy(row.new - row.old - counted.from_list),
        "from_list": tidy(counted.from_list),
    }


def _rows(column: Paired, counts: Mapping[str, Counted], whole: TwoCounts) -> list[ChangeRow]:
    rows: list[ChangeRow] = []
    for key, counted in counts.items():
        if (column.name, key) == ("redirect", UNKNOWN):  # the sites that do not redirect
            continue
        row = counted.evidence
        shares = share(row.old, whole.old), share(row.new, whole.new)
        moved = movement(*shares, share_change(row, whole), unit=100)
        rows.append(cast("ChangeRow", {"key": key, **_total(counted), "share": moved}))
    return sorted(rows, key=lambda row: (-row["new"], -row["old"], row["key"]))


def _swings(db: DuckDBPyConnection, by: dict[Paired, list[ChangeRow]], whole: TwoCounts) -> list[Swing]:
    least = max(SWING_SITES, SWING_SHARE * max(whole.old, whole.new))
    found = []
    for column, rows in by.items():
        if column.name != "network":
            large = [
                row for row in rows if row["news"] and row["share"]["news"] and abs(row["change"]) >= least
            ]
            found += swings(db, column, sorted(large, key=lambda row: -abs(row["change"])))
    return found


def _warnings(db: DuckDBPyConnection, old: Manifest, new: Manifest, samples: Samples) -> list[str]:
    warnings = []
    if old.date > new.date:
        warnings.append(
            f"OLD ({old.date}) is dated after NEW ({new.date}): gains and losses may be reversed."
        )
    names = growth(db)
    if names["old"] == names["removed"]:
        warnings.append("The surveys have no name in common, so any change is that of the list.")
    if samples is Samples.INDEPENDENT:
        warnings.append(
            "The seeds differ, so the samples are independent and the intervals wider: keep one --seed."
        )
        if unreached := beyond_reach(db, pairs.LEAST_JOINT_CHANCE):
            warnings.append(
                f"The samples share too few of {unreached:,} names on crowded addresses, so those are left out "
                "of the sites that are new, gone or switched."
            )
    return warnings
