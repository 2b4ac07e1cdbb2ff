import math

import duckdb
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from webcensus.estimators.sample import bearers_sql, budget_sql, families_sql, sample_sql, u, u_sql
from webcensus.options.commands import Method


def budget(names, *, method, cap):
    """The rule of `budget_sql`, written apart from it."""
    if method == Method.CENSUS or names <= 100:
        return names
    netcraft = int(100 + math.log10(names / 100) * 100)
    return netcraft if method == Method.NETCRAFT_2000 else min(cap, max(netcraft, names // 5))


@pytest.fixture(scope="module")
def db():
    with duckdb.connect(config={"threads": 1}) as connection:
        yield connection


def draw(db, sizes, *, method=Method.DEFAULT, seed="demo", cap=999):
    """The sample of one address whose families have these sizes, a name being `member.family`."""
    rows = [
        {"host": f"{member}.f{family}", "ip": "192.0.2.1", "family": f"f{family}"}
        for family, size in enumerate(sizes)
        for member in range(size)
    ]
    db.register("listed", pa.Table.from_pylist(rows))
    return db.sql(sample_sql("listed", method=method, seed=seed, cap=cap)).to_arrow_table().to_pylist()


def drawn(rows):
    return {row["host"] for row in rows if row["sampled"]}


def test_u_has_its_published_value():
    assert u("demo", "deep", "netcraft") == 0.8488984392997779


@pytest.mark.parametrize("seed", ["demo", "", "it's'); SELECT 1; --", "a\\b\0$1?{x}", "сід", "\udcff"])
def test_sql_and_python_agree_on_u(db, seed):
    keys = ["netcraft", "xn--fa-hia", "a\\x41", "é", *map(str, range(200))]
    query = f"SELECT {u_sql(seed, 'active', 'key')} FROM unnest(?) AS keys(key)"
    assert db.execute(query, [keys]).fetchall() == [(u(seed, "active", key),) for key in keys]


@pytest.mark.parametrize(
    ("method", "names", "cap", "visits"),
    [
        (Method.DEFAULT, 100, 999, 100),
        (Method.DEFAULT, 200, 999, 130),
        (Method.DEFAULT, 2_000, 999, 400),
        (Method.DEFAULT, 1_414_626, 999, 999),
        (Method.DEFAULT, 1_414_626, 10_000, 10_000),
        (Method.NETCRAFT_2000, 1_000, 999, 200),
        (Method.NETCRAFT_2000, 100_000, 999, 400),
        (Method.NETCRAFT_2000, 1_414_626, 999, 515),
        (Method.CENSUS, 1_414_626, 999, 1_414_626),
    ],
)
def test_budget(db, method, names, cap, visits):
    assert budget(names, method=method, cap=cap) == visits
    assert db.sql(f"SELECT {budget_sql(str(names), method=method, cap=cap)}").fetchall() == [(visits,)]


def test_netcrafts_largest_address_plans_515_visits(db):
    source = "(SELECT n::TEXT AS host, '192.0.2.1' AS ip, n::TEXT AS family FROM range(1414626) AS t(n))"
    sample = sample_sql(source, method=Method.NETCRAFT_2000, seed="demo", cap=999)
    query = f"SELECT count(*), families, sampled_families FROM ({sample}) WHERE sampled GROUP BY ALL"
    assert db.sql(query).fetchall() == [(515, 1_414_626, 515)]


def test_a_key_shared_by_more_than_twelve_names_splits_into_names(db):
    rows = [{"host": f"{n}.twelve.com", "key": "twelve", "line": n} for n in range(12)]
    rows += [{"host": f"{n}.free.com", "key": "free", "line": n} for n in range(12)]
    rows += [{"host": "www.0.free.com", "key": "free", "line": 99}]
    db.register("listed", pa.Table.from_pylist(rows))
    result = db.sql(families_sql("listed"))
    assert result.columns == ["host", "line", "family"]
    family = {host: family for host, _, family in result.fetchall()}
    assert len(family) == 25
    assert family["7.twelve.com"] == "twelve"
    assert family["7.free.com"] == "7.free.com"
    assert family["www.0.free.com"] == family["0.free.com"]


@settings(max_examples=30)
@given(st.lists(st.integers(1, 12), min_size=1, max_size=150), st.integers(1, 300), st.sampled_from(Method))
def test_the_sample_is_the_first_whole_families_that_fit(db, sizes, cap, method):
    order = sorted(range(len(sizes)), key=lambda family: u("demo", "active", f"f{family}"))
    wanted = max(2, int(budget(sum(sizes), method=method, cap=cap) * len(sizes) / sum(sizes) + 0.5))
    kept = order[:wanted]
    while method != Method.CENSUS and len(kept) > 1 and sum(sizes[family] for family in kept) > cap:
        kept.pop()
    rows = draw(db, sizes, method=method, cap=cap)
    assert len(rows) == sum(sizes)
    assert drawn(rows) == {f"{member}.f{family}" for family in kept for member in range(sizes[family])}
    assert {(row["families"], row["sampled_families"]) for row in rows} == {(len(sizes), len(kept))}
    assert all(row["priority"] == u("demo", "active", row["host"].split(".")[1]) for row in rows)


def test_a_larger_cap_only_adds_names_and_another_seed_draws_others(db):
    sizes = [1, 2, 4] * 500
    small, medium, large = (drawn(draw(db, sizes, cap=cap)) for cap in (20, 300, 999))
    assert small < medium < large
    assert len(large & drawn(draw(db, sizes, seed="other"))) < len(large) / 2


def test_each_address_has_its_own_budget(db):
    source = "(SELECT n::TEXT AS host, (n < 50)::TEXT AS ip, n::TEXT AS family FROM range(2050) AS t(n))"
    sample = sample_sql(source, method=Method.DEFAULT, seed="demo", cap=999)
    query = f"SELECT families, count(*) FROM ({sample}) WHERE sampled GROUP BY ALL ORDER BY ALL"
    assert db.sql(query).fetchall() == [(50, 50), (2000, 400)]


def test_the_bearer_is_the_shortest_name_of_the_first_family(db):
    source = """(FROM (VALUES
        ('a.com', '1', 'a', 0.9, 'x'), ('www.late.com', '1', 'late', 0.1, 'x'),
        ('late.net', '1', 'late', 0.1, 'x'), ('late.com', '1', 'late', 0.1, 'x'),
        ('late.de', '1', 'late', 0.1, NULL), ('b.com', '2', 'b', 0.5, 'x'),
        ('c.com', NULL, 'c', NULL, 'x'), ('www.c.com', NULL, 'c', NULL, 'x')
    ) AS t(host, ip, family, priority, print))"""
    bearers = dict(db.sql(bearers_sql(source, "print")).fetchall())
    assert bearers == {"late.com": 2, "b.com": 1, "c.com": 1, "www.c.com": 1}
