"""`summary` and `estimate` give one answer to one question."""

import random
from pathlib import Path

import pytest
from typer.testing import CliRunner

import webcensus
from tests.report.surveys import FACTS, hosts_of, site, summary_of
from tests.scenarios import count_of
from webcensus.cli.main import app
from webcensus.estimators.cells.questions import Population
from webcensus.estimators.columns import Columns
from webcensus.estimators.cross_tables import cross_table
from webcensus.estimators.domain_usage import read_domain_usage
from webcensus.estimators.measures import Measure
from webcensus.facts.use import UseClass, use
from webcensus.present.figures import percent

FIXTURES = Path(__file__).parents[1] / "release"
FULL = Path(__file__).parents[1] / "release" / "format-2-full"


def by_key(survey, column, **options):
    return {row.pop(column): row for row in survey.estimate(column, **options).to_pylist()}


def as_summary_spells(key):
    if key is None:
        return "unknown"
    return str(key).lower() if isinstance(key, bool) else str(key)


def test_drawn_columns_have_the_same_rows_in_both():
    survey = webcensus.open_survey(FIXTURES / "format-2-sampled")
    draw = random.Random(1)
    # The summary leaves the sites that do not redirect out of their table.
    others = [name for name in survey.query("FROM hosts LIMIT 0").column_names if name != "redirect"]
    columns = ["language", "os", "technologies", "_inconclusive_facts", *draw.sample(others, 8)]
    tables = survey.summary(by=columns)["by"]
    for column in columns:
        measure = (
            "sites"
            if column == "language"
            else draw.choice([name for name in Measure if name in tables[column][0]])
        )
        rows = [
            row for row in survey.estimate(f'"{column}" AS key', count=measure).to_pylist() if row["estimate"]
        ]
        found = {as_summary_spells(row.pop("key")): row for row in rows}
        assert len(found) == len(rows), column
        assert found == {row["key"]: row[measure] for row in tables[column] if row[measure]["estimate"]}, (
            column
        )


@pytest.mark.parametrize(("value", "no_value"), [("Acme", "unknown"), ("Acme", ""), ("7", "n/a")])
def test_a_kept_cell_that_says_nothing_counts_with_the_empty_ones(value, no_value):
    rows = [site(f"n{n}.com", Registrar=cell) for n, cell in enumerate([*[value] * 20, no_value, None])]
    table = summary_of(rows, by=["Registrar"], kept=["Registrar"])["by"]["Registrar"]
    assert {row["key"]: row["sites"]["estimate"] for row in table} == {value: 20, "unknown": 2}
    with hosts_of(rows) as db:
        columns = Columns(db, "hosts", FACTS, ["Registrar"])
        crossed = cross_table(db, columns.population(), [columns.axis("Registrar")], Measure.SITES)
    assert {key: figure["estimate"] for (key,), figure in crossed.items()} == {value: 20, None: 2}


def test_the_summary_works_out_the_uses_of_an_older_survey_as_estimate_does():
    survey = webcensus.open_survey(FIXTURES / "format-1")
    rows = survey.summary(by="use")["by"]["use"]
    uses = by_key(survey, "use", count="registrations")
    assert {row["key"]: row["registrations"] for row in rows} == uses
    where = "use = 'High content'"
    [sites] = survey.estimate(where=where).to_pylist()
    summary = survey.summary(where=where)
    assert summary["sites"] == count_of(sites)
    assert sites["seen"] <= summary["resolved"] < survey.summary()["resolved"]


def test_a_class_of_uses_is_not_added_up_from_rounded_rows():
    details = {"parked": 50, "default": 50, "blank": 51, "content": 1118}
    rows = [
        site(f"{detail}{n}.com", category=detail) for detail, count in details.items() for n in range(count)
    ]
    with hosts_of(rows) as db:
        db.execute(f"""
            CREATE OR REPLACE TABLE hosts AS
            SELECT *, if(category = 'content', '{UseClass.HIGH}', '{UseClass.LOW}') AS "use", category AS use_detail
            FROM hosts
        """)
        usage = read_domain_usage(db, Population("hosts"), [use.declaration])
    assert [row.per_mille for row in usage.parts[UseClass.LOW] if row.per_mille] == [39, 39, 40]
    assert percent(usage.classes[UseClass.LOW].figure["share"]) == "11.9%"


@pytest.mark.parametrize("items", ["[vendor, vendor]", "[cms, shop]", "[https = 'forced', hsts]"])
def test_a_name_counts_once_under_an_item_that_its_list_repeats(items):
    survey = webcensus.open_survey(FULL)
    seen = f"SELECT item, count(DISTINCT host) AS n FROM (SELECT host, unnest({items}) AS item FROM hosts WHERE site)"
    expected = {row["item"]: row["n"] for row in survey.query(f"{seen} GROUP BY item").to_pylist()}
    assert {row["item"]: row["seen"] for row in survey.estimate(f"{items} AS item").to_pylist()} == expected


def test_a_name_that_one_sample_of_the_list_did_not_draw_is_neither_new_nor_gone():
    turnover = webcensus.compare(FULL.with_name("format-2-sampled"), FULL)["turnover"]
    assert (turnover["new_on_added_names"], turnover["gone_with_removed_names"]) == (0, 0)


def test_a_finished_audit_is_not_called_unfinished_under_a_condition():
    printed = CliRunner().invoke(app, ["summary", str(FULL), "--where", "site"]).stdout
    assert "corrects every" in " ".join(printed.split())
    assert "unfinished" not in printed
