"""What changed between two surveys."""

import os
from pathlib import Path

from duckdb import DuckDBPyConnection

from webcensus.report import compare_moves as moves
from webcensus.report import compare_pairs as pairs
from webcensus.report.compare_conditions import describe, differences, has_packets
from webcensus.report.compare_deep import compare_deep
from webcensus.report.compare_pairs import Counted, Samples
from webcensus.report.compare_records import ChangeRow, Comparison, Side, Swing, Total, movement, tidy
from webcensus.report.finished import finished
from webcensus.report.rows import asked_suffix
from webcensus.report.summary import STANDARD_COLUMNS
from webcensus.stats.change import Evidence, count_change, share, share_change
from webcensus.stats.tally import UNKNOWN
from webcensus.store.damage import damage_named
from webcensus.store.database import literal, parquet
from webcensus.store.folder import Folder
from webcensus.store.manifest import Manifest
from webcensus.store.memory import budget
from webcensus.store.tables import HOSTS

__all__ = ["Comparison", "compare"]

FORMAT = 1
# A swing is news both in sites and in points, of at least this many sites, and this share of all.
SWING_SITES, SWING_SHARE = 5, 0.001


def compare(
    old: str | os.PathLike[str],
    new: str | os.PathLike[str],
    *,
    domain: str | None = None,
    memory: str | int | None = None,
) -> Comparison:
    """What changed between two finished surveys, as `compare --json` prints it.

    `domain` narrows it to the names under a suffix. `memory` is the budget for the work, such as "4GB".
    """
    suffix = asked_suffix(domain)
    before, after = (finished(Folder.open(Path(path))) for path in (old, new))
    with budget(memory), damage_named(before), damage_named(after):
        with after.connect() as db:
            db.execute("SET preserve_insertion_order = false")
            found = compare_tables(
                db, _hosts(before, suffix), _hosts(after, suffix), before.manifest, after.manifest
            )
        found["deep"], warnings = compare_deep(before, after, suffix)
    found["domain"] = suffix
    found["warnings"] += warnings
    return found


def compare_tables(
    db: DuckDBPyConnection, old: str, new: str, first: Manifest, second: Manifest
) -> Comparison:
    """The comparison of two SQL sources with the columns of `hosts`, without the deep web."""
    samples = pairs.pair(db, old, new, same_seed=first.settings.get("seed") == second.settings.get("seed"))
    weight = 0.0 if samples is Samples.CENSUS else pairs.mean_weight(db)
    whole = pairs.count_whole(db, least_weight=weight)
    by = {column: _rows(db, column, whole.evidence, weight) for column in STANDARD_COLUMNS}
    unlike = differences(first, second, captured=[has_packets(db, old), has_packets(db, new)])
    return {
        "format": FORMAT,
        "old": _side(first),
        "new": _side(second),
        "domain": None,
        "samples": samples.value,
        "differences": unlike,
        "warnings": [*map(describe, unlike), *_warnings(db, first, second, samples)],
        "names": moves.growth(db),
        "could_not_tell": moves.untold(db),
        "sites": _total(whole),
        "turnover": moves.turnover(db),
        "by": by,
        "switches": {"vendor": moves.switches(db, "vendor"), "network": moves.switches(db, "network")},
        "swings": _swings(db, by, whole.evidence),
        "deep": None,
    }


def _hosts(folder: Folder, suffix: str | None) -> str:
    table = parquet([folder.file(HOSTS)])
    return (
        table if suffix is None else f"(FROM {table} WHERE ends_with('.' || host, {literal(f'.{suffix}')}))"
    )


def _side(manifest: Manifest) -> Side:
    method, seed = (manifest.settings.get(name) for name in ("method", "seed"))
    return Side(date=manifest.date, command=manifest.command, method=method, seed=seed)


def _total(counted: Counted) -> Total:
    row = counted.evidence
    return {
        **movement(row.old, row.new, count_change(row)),
        "on_both_lists": tidy(row.new - row.old - counted.from_list),
        "from_list": tidy(counted.from_list),
    }


def _rows(db: DuckDBPyConnection, column: str, whole: Evidence, weight: float) -> list[ChangeRow]:
    rows: list[ChangeRow] = []
    for key, counted in pairs.count_rows(db, column, least_weight=weight).items():
        if (column, key) == ("redirect", UNKNOWN):  # the sites that do not redirect
            continue
        row = counted.evidence
        shares = share(row.old, whole.old), share(row.new, whole.new)
        rows.append(
            {"key": key, **_total(counted), "share": movement(*shares, share_change(row, whole), unit=100)}
        )
    return sorted(rows, key=lambda row: (-row["new"], -row["old"], row["key"]))


def _swings(db: DuckDBPyConnection, by: dict[str, list[ChangeRow]], whole: Evidence) -> list[Swing]:
    least = max(SWING_SITES, SWING_SHARE * max(whole.old, whole.new))
    found = []
    for column, rows in by.items():
        if column != "network":
            large = [
                row for row in rows if row["news"] and row["share"]["news"] and abs(row["change"]) >= least
            ]
            found += moves.swings(db, column, sorted(large, key=lambda row: -abs(row["change"])))
    return found


def _warnings(db: DuckDBPyConnection, old: Manifest, new: Manifest, samples: Samples) -> list[str]:
    warnings = []
    if old.date > new.date:
        warnings.append(
            f"OLD ({old.date}) is dated after NEW ({new.date}): gains and losses may be reversed."
        )
    names = moves.growth(db)
    if names["old"] == names["removed"]:
        warnings.append("The surveys have no name in common, so any change is that of the list.")
    if samples is Samples.INDEPENDENT:
        warnings.append(
            "The seeds differ, so the samples are independent and the intervals wider: keep one --seed."
        )
        if unreached := moves.beyond_reach(db, pairs.LEAST_JOINT_CHANCE):
            warnings.append(
                f"The samples share too few of {unreached:,} names on crowded addresses, so those are left out "
                "of the sites that are new, gone or switched."
            )
    return warnings
