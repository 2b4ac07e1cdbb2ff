"""How often a change's interval holds the truth. Run as a module, it measures the manual's figures."""

import random
from collections import Counter
from dataclasses import replace

import duckdb
import pyarrow as pa
import pytest

from tests.report.test_compare import RUN
from webcensus.estimate.compare.conditions import Compared
from webcensus.estimate.compare.tables import compare_tables
from webcensus.estimate.sample import sample_sql
from webcensus.options.commands import Method

VENDORS = ("nginx", "Apache", "LiteSpeed", "Caddy", None)  # None is no site


def two_months():
    """Families of one or two names: 3% come, 2% go, 2% switch, 1% move, and one address migrates."""
    draw = random.Random(5)
    homes = [f"ip{n}" for n, size in enumerate([6000, 2000, 800, 400, 400, *[8] * 300]) for _ in range(size)]
    months = [], []
    for n, ip in enumerate(homes):
        vendor, other = draw.choices(VENDORS, (50, 25, 12, 3, 10), k=2)
        chance = draw.random()
        later = other if chance > 0.98 else "LiteSpeed" if (ip, vendor) == ("ip2", "Apache") else vendor
        states = [(ip, vendor), (draw.choice(homes) if 0.5 < chance < 0.51 else ip, later)]
        listed = (chance > 0.03, not 0.03 < chance < 0.05)
        for prefix in ("", "www.") if draw.random() < 0.3 else ("",):
            for rows, (home, runs), present in zip(months, states, listed, strict=True):
                if present:
                    rows.append({"host": f"{prefix}f{n}.com", "family": f"f{n}", "ip": home, "runs": runs})
    return months


def surveyed(month, seed):
    sample = sample_sql(month, method=Method.DEFAULT, seed=seed, cap=999)
    return f"""
        SELECT *, sampled AND runs NOTNULL AS site, false AS could_not_tell,
               CASE WHEN sampled THEN runs END AS vendor, CASE WHEN sampled THEN 'ok' ELSE 'not_sampled' END AS outcome,
               CASE WHEN sampled THEN families / sampled_families END AS weight, ip AS network, '' AS product,
               '' AS os, '' AS country, '' AS category, '' AS suffix, '' AS redirect, '' AS tcp_signature,
               1::DOUBLE AS _list_weight, true AS heads_domain, host AS domain, NULL::TEXT AS structure,
               NULL::INTEGER AS structure_families, NULL::INTEGER AS content_families
        FROM {month} JOIN ({sample}) USING (host, ip)
    """


def coverage(runs, *, one_seed):
    """The shares of the vendors' intervals, in sites and in points, that hold the truth, and their mean half-width."""
    months = two_months()
    old, new = (Counter(row["runs"] for row in rows if row["runs"]) for rows in months)
    tables = [pa.Table.from_pylist(rows) for rows in months]
    sites, points, widths = [], [], []
    for run in range(runs):
        seeds = (f"a{run}", f"a{run}" if one_seed else f"b{run}")
        with duckdb.connect(config={"threads": 1}) as db:
            for n, (table, seed) in enumerate(zip(tables, seeds, strict=True)):
                db.from_arrow(table).create(f"month{n}")
                db.execute(f"CREATE TABLE hosts{n} AS {surveyed(f'month{n}', seed)}")
            found = compare_tables(
                db,
                *(
                    Compared(f"hosts{n}", replace(RUN, settings={"seed": it}), ())
                    for n, it in enumerate(seeds)
                ),
            )
        for row in found["by"]["vendor"]:
            key, share = row["key"], row["share"]
            sites.append(row["low"] <= new[key] - old[key] <= row["high"])
            points.append(
                share["low"] <= 100 * (new[key] / new.total() - old[key] / old.total()) <= share["high"]
            )
            widths.append((row["high"] - row["low"]) / 2)
    return tuple(sum(each) / len(each) for each in (sites, points, widths))


@pytest.mark.long
@pytest.mark.parametrize(("one_seed", "widest"), [(True, 150), (False, 600)])
def test_intervals_hold_the_truth_without_being_idle(one_seed, widest):
    sites, points, width = coverage(10, one_seed=one_seed)
    assert min(sites, points) >= 0.85
    assert width < widest


if __name__ == "__main__":
    for paired in (True, False):
        print("one seed" if paired else "two seeds", coverage(100, one_seed=paired), flush=True)
