"""What must hold of the figures of any survey."""

import random
from collections import defaultdict

import duckdb
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.report.surveys import blocked, dead, site, summary_of, undrawn
from tests.scenarios import exactly
from webcensus.estimators.intervals import wilson
from webcensus.estimators.sample import sample_sql
from webcensus.options.commands import Method

FIGURES = ("sites", "domains", "active_sites", "content_sites")


def is_ordered(figure, limit):
    return figure["seen"] <= figure["low"] <= figure["estimate"] <= figure["high"] <= limit


@given(st.integers(0, 10**6), st.integers(0, 10**6))
def test_a_share_lies_within_its_interval(hits, misses):
    trials = max(1, hits + misses)
    low, high = wilson(hits, trials)
    assert 0 <= low <= hits / trials <= high <= 1
    assert low < high


def random_survey(seed, *, census):
    """Addresses with families of one to three names: dead, blocked, on templates, or with pages of their own."""
    chance, rows = random.Random(seed), []
    for address in range(chance.randint(1, 6)):
        families, templates = chance.choice([1, 3, 20, 200]), chance.choice([1, 5, 1000])
        drawn = families if census else chance.randint(1, families)
        for family in range(families):
            for name in chance.sample(["{}.com", "www.{}.com", "{}.net"], chance.randint(1, 3)):
                host = name.format(f"a{address}f{family}")
                where = {"ip": f"192.0.2.{address}", "drawn": (drawn, families)}
                if family >= drawn:
                    rows.append(undrawn(host, **where))
                elif rows and chance.random() < 0.3:
                    rows.append((dead if census else chance.choice([dead, blocked]))(host, **where))
                else:
                    vendor = chance.choice(["nginx", "Apache", None])
                    rows.append(site(host, str(chance.randrange(templates)), vendor=vendor, **where))
    return rows


@pytest.mark.parametrize("seed", range(10))
def test_a_sample_has_ordered_figures_and_rows_that_add_up(seed):
    rows = random_survey(seed, census=False)
    summary = summary_of(rows)
    assert summary["sites"]["seen"] == sum(row["site"] for row in rows)
    for figure in FIGURES:
        assert is_ordered(summary[figure], len(rows))
        for column in ("vendor", "category", "os"):
            parts = [row[figure] for row in summary["by"][column]]
            assert all(is_ordered(part, len(rows)) for part in parts)
            for value in ("seen", "estimate"):
                assert sum(part[value] for part in parts) == pytest.approx(summary[figure][value])


@pytest.mark.parametrize("seed", range(4))
def test_a_census_is_exact(seed):
    rows = random_survey(seed, census=True)
    summary, sites = summary_of(rows), [row for row in rows if row["site"]]
    assert summary["sites"] == exactly(len(sites))
    assert summary["domains"] == exactly(sum(row["heads_domain"] for row in sites))
    assert summary["active_sites"] == exactly(len({(row["ip"], row["structure"]) for row in sites}))


@pytest.fixture(scope="module")
def db():
    with duckdb.connect(config={"threads": 1}) as connection:
        yield connection


@settings(max_examples=20)
@given(st.integers(0, 1000), st.integers(1, 150), st.integers(1, 300), st.sampled_from(Method))
def test_a_larger_cap_only_adds_visits_and_splits_no_family(db, seed, cap, more, method):
    columns = ("host", "ip", "family")
    rows = [{key: row[key] for key in columns} for row in random_survey(seed, census=True)]
    db.register("listed", pa.Table.from_pylist(rows))
    samples = (sample_sql("listed", method=method, seed=str(seed), cap=each) for each in (cap, cap + more))
    small, large = (
        {host for (host,) in db.sql(f"SELECT host FROM ({it}) WHERE sampled").fetchall()} for it in samples
    )
    assert small <= large
    assert {row["ip"] for row in rows if row["host"] in small} == {row["ip"] for row in rows}
    fates = defaultdict(set)
    for row in rows:
        fates[row["family"]].add(row["host"] in small)
    assert {len(each) for each in fates.values()} == {1}
