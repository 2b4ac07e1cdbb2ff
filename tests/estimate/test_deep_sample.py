from collections import Counter

import duckdb
import pytest
from hypothesis import given
from hypothesis import strategies as st

from webcensus.estimators.deep.sample import PARKED_BAND, FirstPhase, Hint, allocate, draw, leaning, rate_for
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
                   CASE WHEN n < 1500 THEN 'content' WHEN n < 1600 THEN 'parked' END AS category,
                   host AS final_url, host AS content
            FROM range(3000) AS numbers(n);
            INSERT INTO hosts (host, family, priority, ip, category)
            VALUES ('x.test', 'x', 0, NULL, NULL), ('www.x.test', 'x', 0, 'own-x', NULL),
                ('shop.x.test', 'x', 0, 'park', NULL), ('dead.test', 'dead', 0, NULL, NULL)
        """)
        yield db


def drawn(db, design, budget, seed="demo", **more):
    draw(db, design=design, seed=seed, budget=budget, **more)
    return {row["unit"]: row for row in db.sql("FROM drawn_units").to_arrow_table().to_pylist()}


def test_a_family_is_drawn_where_its_u_is_below_its_chance(db):
    k = 300 / (1001 + 500 * 20**-0.2 + 1500 * 1000**-0.2)
    pi = {f"f{n}": k * (1 if n < 1000 else 20 if n < 1500 else 1000) ** -0.2 for n in range(3000)} | {"x": k}
    expected = {family: chance for family, chance in pi.items() if u("demo", "deep", family) < chance}
    units = drawn(db, Design.FAMILIES, 300)
    assert {unit: row["pi"] for unit, row in units.items()} == pytest.approx(expected)
    assert {row["band"] for row in units.values()} == {0, 2, PARKED_BAND}


OF_NAME = f"""CASE category WHEN 'content' THEN {Hint.CONTENT:d} WHEN 'parked' THEN {Hint.NO_CONTENT:d}
                            ELSE {Hint.UNKNOWN:d} END"""


def forms_on(families, asked=None):
    def read_pages(urls):
        if asked is not None:
            asked.extend(urls)
        return [(host, Hint.DATABASE) for host in urls if host.removesuffix(".test") in families]

    return FirstPhase(OF_NAME, read_pages)


def test_only_the_pages_that_could_decide_are_read_and_the_total_stays_fair(db):
    deep = {f"f{n}" for n in range(0, 1500, 15)}
    totals, sizes = [], []
    for seed in map(str, range(30)):
        asked = []
        units = drawn(db, Design.FAMILIES, 100, seed, first_phase=forms_on(deep, asked))
        assert len(asked) < 400
        assert {unit for unit, row in units.items() if row["hint"] == Hint.DATABASE} == deep & units.keys()
        totals.append(sum(1 / row["pi"] for unit, row in units.items() if unit in deep))
        sizes.append(len(units))
    assert sum(totals) / 30 == pytest.approx(len(deep), rel=0.1)
    assert sum(sizes) / 30 == pytest.approx(100, rel=0.06)


def test_a_stored_sample_keeps_its_chances_whatever_the_pages_show_later(db):
    first = drawn(db, Design.FAMILIES, 200, first_phase=forms_on({f"f{n}" for n in range(300)}))
    db.execute("CREATE OR REPLACE TABLE stored AS FROM drawn_units")
    later = {"first_phase": forms_on({f"f{n}" for n in range(300, 600)})}
    assert drawn(db, Design.FAMILIES, 200, earlier="stored", **later) == first
    fresh = drawn(db, Design.FAMILIES, 210, **later)
    more = drawn(db, Design.FAMILIES, 210, earlier="stored", **later)
    assert first.keys() - fresh.keys()
    assert more.keys() == first.keys() | fresh.keys()
    for unit, row in more.items():
        assert row["pi"] >= max(each[unit]["pi"] for each in (first, fresh) if unit in each)
    assert drawn(db, Design.FAMILIES, 50, earlier="stored", **later) == drawn(
        db, Design.FAMILIES, 50, **later
    )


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
    kinds = {(names, list(Hint)[names % len(Hint)]): count for names, count in histogram.items()}
    rate = rate_for(kinds, budget)
    expected = sum(min(1, rate * leaning(*kind)) * count for kind, count in kinds.items())
    assert expected == pytest.approx(min(budget, sum(histogram.values())))


@given(st.lists(histograms, min_size=1, max_size=3), st.integers(1, 50_000), st.integers(1, 500))
def test_an_allocation_never_shrinks(strata, budget, more):
    less, most = (allocate(dict(enumerate(strata)), each) for each in (budget, budget + more))
    assert less.families <= most.families
    assert all(less.addresses[stratum] <= count for stratum, count in most.addresses.items())
