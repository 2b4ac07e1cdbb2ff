import subprocess
import sys
from collections import Counter

import duckdb
import pytest
from hypothesis import given
from hypothesis import strategies as st

from webcensus.estimators.deep.sample import PARKED_BAND, allocate, chances, draw
from webcensus.estimators.sample import u
from webcensus.options.commands import Design


@pytest.fixture(scope="module")
def db():
    """3,001 families: 1,000 alone, 500 on addresses of 20, 1,500 on a parking address, and one on two addresses."""
    with duckdb.connect(config={"threads": 1}) as db:
        db.execute("""
            CREATE TABLE hosts AS
            SELECT 'f' || n || '.test' AS host, 'f' || n AS family, 0.5 AS priority,
                   CASE WHEN n < 1000 THEN 'own' || n WHEN n < 1500 THEN 'shared' || n // 20 ELSE 'park' END AS ip,
                   CASE WHEN n < 1500 THEN 'content' WHEN n < 1600 THEN 'parked' END AS category
            FROM range(3000) AS numbers(n);
            INSERT INTO hosts VALUES ('x.test', 'x', 0, NULL, NULL), ('www.x.test', 'x', 0, 'own-x', NULL),
                ('shop.x.test', 'x', 0, 'park', NULL), ('dead.test', 'dead', 0, NULL, NULL)
        """)
        yield db


def drawn(db, design, budget, seed="demo"):
    draw(db, design=design, seed=seed, budget=budget)
    return {row["unit"]: row for row in db.sql("FROM drawn_units").to_arrow_table().to_pylist()}


def test_a_family_is_drawn_where_its_u_is_below_its_chance(db):
    k = 300 / (1001 + 500 * 20**-0.2 + 1500 * 1000**-0.2)
    pi = {f"f{n}": k * (1 if n < 1000 else 20 if n < 1500 else 1000) ** -0.2 for n in range(3000)} | {"x": k}
    expected = {family: chance for family, chance in pi.items() if u("demo", "deep", family) < chance}
    units = drawn(db, Design.FAMILIES, 300)
    assert {unit: row["pi"] for unit, row in units.items()} == pytest.approx(expected)
    assert {row["band"] for row in units.values()} == {0, 2, PARKED_BAND}


def test_host_ip_takes_the_lowest_addresses_of_each_stratum_and_keeps_to_the_budget(db):
    units = drawn(db, Design.HOST_IP, 300).values()
    shared = Counter(row["ip"] for row in units if row["stratum"] == 1)
    lowest = sorted((f"shared{n}" for n in range(50, 75)), key=lambda ip: u("demo", "ip", ip))
    assert shared == dict.fromkeys(lowest[:4], 20)
    assert sum(row["ip"] == "park" for row in units) == 30
    assert len(units) == pytest.approx(300, abs=10)
    assert sum(1 / row["pi"] for row in units) == pytest.approx(3002)


@pytest.mark.parametrize(("design", "frame"), [(Design.FAMILIES, 3001), (Design.HOST_IP, 3002)])
def test_a_larger_budget_only_adds_up_to_a_census(db, design, frame):
    before = {}
    for budget in (1, 40, 300, 2000, 2900, frame):
        units = drawn(db, design, budget)
        assert before.keys() <= units.keys()
        before = units
    assert len(units) == frame
    assert {(row["pi"], row["frame_units"]) for row in units.values()} == {(1, frame)}
    assert db.sql("SELECT count(*), count(DISTINCT host) FROM drawn_names").fetchall() == [(3002, 3002)]


@pytest.mark.parametrize("design", Design)
def test_a_list_with_no_address_draws_nothing(design):
    with duckdb.connect() as db:
        db.execute("CREATE TABLE hosts (host TEXT, family TEXT, ip TEXT, category TEXT)")
        assert drawn(db, design, 10) == {}


histograms = st.dictionaries(st.integers(1, 5000), st.integers(1, 300), min_size=1, max_size=6)


@given(histograms, st.integers(1, 2000))
def test_the_chances_add_up_to_the_budget(histogram, budget):
    expected = sum(pi * histogram[names] for names, pi in chances(histogram, budget).items())
    assert expected == pytest.approx(min(budget, sum(histogram.values())))


@given(st.lists(histograms, min_size=1, max_size=3), st.integers(1, 50_000), st.integers(1, 500))
def test_an_allocation_never_shrinks(strata, budget, more):
    less, most = (allocate(dict(enumerate(strata)), each) for each in (budget, budget + more))
    assert less.families <= most.families
    assert all(less.addresses[stratum] <= count for stratum, count in most.addresses.items())


def test_the_command_line_can_import_the_designs_cheaply():
    code = (
        "import sys, webcensus.estimators.deep.sample; sys.exit(bool({'duckdb', 'numpy'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)
