"""A kept column has one type and one convention, however its cells are spelled."""

import duckdb
import pytest

from tests.report.surveys import FACTS, hosts_of, site, summary_of
from webcensus.errors import InputError
from webcensus.estimators.columns import Columns, parse
from webcensus.estimators.cross_tables import cross_table
from webcensus.estimators.measures import Measure


@pytest.fixture(scope="module")
def db():
    with duckdb.connect() as connection:
        yield connection


def columns_with(db, cells):
    db.execute("CREATE OR REPLACE TABLE listed AS SELECT unnest(?::TEXT[]) AS x", [cells])
    return Columns(db, "listed", (), ["x"])


def values(db, cells, expression="x"):
    key, _ = columns_with(db, cells).key(parse(db, expression))
    return [value for _, value in sorted(db.execute(f"SELECT rowid, {key.sql} FROM listed").fetchall())]


def rows(db, columns):
    select = f"SELECT {columns.dimension('x').value}, count(*) FROM {columns.source} GROUP BY 1"
    return dict(db.execute(select).fetchall())


@pytest.mark.parametrize(
    "read",
    [
        {"11.50": 11.5, "1,250": 1250, "1,250.00": 1250, ".5": 0.5, "1.2E+03": 1200, "1,25,000": 125_000},
        {"11,50": 11.5, "1.250": 1250, "1,250": 1.25, "1.250.000,5": 1_250_000.5, "9,-": 9},
        {"1,500": 1500, "1500": 1500, "1 500": 1500, "1\u202f500": 1500, "1'500": 1500, "12.0": 12},
        {"€ 9,50": 9.5, "12 EUR": 12, "-€3": -3, "(4)": -4, "5-": -5, "\u22126": -6, "+7": 7},
        {"Rs.500": 500, "Rs .50": 0.5},
        {"12%": 12, "7.5 %": 7.5},
        {"9,50": 9.5, "11.50": 11.5},
        {"3": 3, "n/a": None, "-": None, "NaN": None, "#DIV/0!": None, "None": None},
    ],
)
def test_numbers(db, read):
    assert values(db, list(read)) == list(read.values())


@pytest.mark.parametrize(
    "cells",
    [
        ["3/25/19", "4/1/19 2:05 PM"],
        ["25/03/2019", "01/04/2019 14:05"],
        ["25-Mar-19", "1-APR-19"],
        ["March 25th, 2019", "Mon, 01 Apr 2019 14:05:00 GMT"],
        ["25. März 2019", "1 avril 2019"],
        ["2019-03-25T23:00:00Z", "2019/4/1"],
        ["2019-03-25", "01.04.19"],
        ["20190325", "20190401"],
    ],
)
def test_dates(db, cells):
    assert list(map(str, values(db, [*cells, "n/a"]))) == ["2019-03-25", "2019-04-01", "None"]
    assert values(db, [*cells, "n/a"], "x < '2019-04-01'") == [True, False, None]


@pytest.mark.parametrize(
    ("cells", "expression", "cause"),
    [
        (["900", "1.250"], "x > 100", "x has '1.250', which may be 1250"),
        (["9,50", "11.50", "1,250"], "x * 2", "x has '1,250'"),
        (["$5", "€5"], "x > '1'", "x has both"),
        (["5", "6", "about 7"], "x BETWEEN 1 AND 9", "x holds text, such as 'about 7'"),
        (["5", "6", "about 7"], "x = 5", "x holds text, such as 'about 7'"),
        (["3/4/19", "5/6/19"], "x < '2020-01-01'", "x has '3/4/19', whose day and month"),
        (["25/3/19", "3/25/19", "5/6/19"], "year(x)", "x has '5/6/19'"),
        (["Q1 2019"], "x < '2020-01-01' OR x LIKE 'Q%'", "x holds text, such as 'Q1 2019'"),
        (["2019-03-25"], "x < 2020", "x holds dates, and '2020' is none"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_column_and_cell(db, cells, expression, cause):
    with pytest.raises(InputError, match=f"the column {cause}"):
        values(db, cells, expression)


@pytest.mark.parametrize(
    ("cells", "expression", "expected"),
    [
        (["Acme BV", "Acme BV", "ACME bv", "Acne"], "x = 'ACME bv'", [True, True, True, False]),
        (["Acme", "Zulu"], "x < 'M'", [True, False]),
        (["007", "12"], "x IN ('007')", [True, False]),
        (["5", "n/a"], "x = 'n/a'", [False, True]),
        (["3/25/19", "1/2/21"], "x < '2020-01-01' OR x LIKE '%none'", [True, False]),
        (["20190325", "20210101"], "x < 20200101", [True, False]),
        (["Yes", "y", "NO", "-"], "NOT x", [False, False, True, None]),
        (["ja", "Ja", "nee"], "x = 'ja'", [True, True, False]),
    ],
)
def test_conditions(db, cells, expression, expected):
    assert values(db, cells, expression) == expected


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["ACME bv ", "Acme BV", "Acme\u00a0 BV", "N/A", "NA"], {"Acme BV": 3, None: 1, "NA": 1}),
        (["Müller", "Müller", "MU\u0308LLER", "Muller"], {"Müller": 3, "Muller": 1}),
        (["Yes", "Yes", "TRUE", "no"], {"Yes": 3, "no": 1}),
        ([f"{month}/1/{year}" for month in range(1, 8) for year in (19, 20)], {"2019": 7, "2020": 7}),
        ([None, "n/a"], {None: 2}),
    ],
)
def test_rows(db, cells, expected):
    assert rows(db, columns_with(db, cells)) == expected


def test_a_late_cell_counts_for_the_convention(db):
    assert values(db, [*["7"] * 60_000, "1,250.50"])[-1] == 1250.5


def test_a_stray_cell_is_named_and_raises_the_bounds_of_summary_and_estimate(caplog):
    kept = ["Registrar"]
    listed = [
        site(f"n{n}.com", Registrar=cell)
        for n, cell in enumerate([*["1,500", "1500"] * 10, "about 7", "n/a"])
    ]
    summed = {row["key"]: row["sites"] for row in summary_of(listed, by=kept, kept=kept)["by"]["Registrar"]}
    with hosts_of(listed) as db:
        columns = Columns(db, "hosts", FACTS, kept)
        crossed = cross_table(db, columns.population(), [columns.axis("Registrar")], Measure.SITES)
    assert list(summed) == ["1500", "unknown"]
    assert summed["1500"] == crossed["1500",]
    assert (summed["1500"]["estimate"], summed["1500"]["high"]) == (20, 21)
    assert "the column Registrar holds numbers, but 1 of its cells, such as 'about 7'" in caplog.text


@pytest.mark.parametrize(("old", "new"), [("28,103", "28.103"), ("25/3/19", "3/25/19")])
def test_two_surveys_whose_conventions_make_a_column_ambiguous_are_refused(db, old, new):
    shared = ["3/4/19"] if "/" in old else []
    months = [Columns(db, f"(SELECT unnest({[cell, *shared]}) AS x)", (), ["x"]) for cell in (old, new)]
    with pytest.raises(InputError, match="spell the column x in different ways"):
        months[1].together_with(months[:1]).dimension("x")
    assert months[1].together_with(months[1:]).dimension("x").kept_type
