"""Every command that only reads, in every format, on three months of the seeded lab."""

import csv
import io
import itertools
import json
import random

import pytest
from typer.testing import CliRunner

import webcensus
from tests.scenarios import FAST, write_list
from webcensus.cli.main import app
from webcensus.lab import Lab, build_months
from webcensus.lab.seeded import register_of

NAMES = 900
MEASURES = ("names", "registrations", "sites", "domains", "active_sites", "content_sites")
# One expression for each family of DuckDB's types, and for the values that Python lacks or finds unequal.
EXPRESSIONS = (
    "(status - 200) / 0",
    "'nan'::DOUBLE",
    "[status / 0 - status / 0, 1]",
    "make_time(length(host) % 24, 0, 0)",
    "current_time",
    "now()",
    "to_months(length(host))",
    "to_timestamp(length(host))",
    "make_timestamp_ns(length(host))",
    "make_date(9990 + length(host), 1, 1)",
    "if(site, 'infinity', '2026-01-01')::DATE",
    "hash(suffix)",
    "md5_number(vendor)",
    "suffix::BLOB",
    "md5(category)::UUID",
    "length(host)::DECIMAL(9, 2)",
    "{'vendor': vendor, 'site': site}",
    "[1, length(suffix)]::INT[2]",
    "NULL",
)


@pytest.fixture(scope="module")
def months(tmp_path_factory):
    folder, made = tmp_path_factory.mktemp("months"), []
    for number, month in enumerate(itertools.islice(build_months(NAMES, "reading"), 0, 9, 4), 1):
        (folder / "ip2asn.tsv").write_text(month.seeded.address_table)
        (folder / "register.csv").write_text(register_of(month.seeded.planted.values()))
        made.append(folder / f"2026-0{number}")
        with Lab(month.seeded.world) as lab:
            options = FAST | lab.options | {"per_ip_rate": 2000, "report": False}
            own = {"ask": ["dns", "http"], "ip_db": folder / "ip2asn.tsv", "date": made[-1].name}
            webcensus.run(write_list(folder, month.seeded.names), made[-1], **options, **own)
            if number > 1:
                webcensus.deep(made[-1], budget=40, pages=10, **options)
    return made


def printed(*words):
    done = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def rows_in_every_format(*words):
    """The rows as JSON gives them, once the other formats have given as many."""
    rows = json.loads(printed(*words, "--format", "json"))
    assert len(list(csv.DictReader(io.StringIO(printed(*words, "--format", "csv"))))) == len(rows)
    assert len(printed(*words).splitlines()) > len(rows)
    return rows


def by_every_table(figures):
    return [word for column in figures["by"] for word in ("--by", column)]


def test_a_summary_of_each_month(months):
    every_table = by_every_table(json.loads(printed("summary", months[2], "--json")))
    narrowed = (["--domain", "test", "--where", "category = 'parked'"], ["--where", "false"])
    for month, words in zip(itertools.cycle(months[::-1]), ([], every_table, *narrowed)):
        assert month.name in printed("summary", month, *words)


def test_a_comparison_of_each_pair_of_months(months):
    first, second, third = months
    found = json.loads(printed("compare", first, third, "--json"))
    assert max(map(len, found["switches"].values())) > 10, "no table of switches is long enough to be cut"
    for old, new, *words in (
        (first, third),
        (second, third, *by_every_table(found)),
        (second, first, "--domain", "test", "--where", "vendor = 'nginx'"),
    ):
        assert f"From {old.name}-01 to {new.name}-01" in printed("compare", old, new, *words)


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_the_rows_of_any_expression_add_up(months, expression):
    month = random.Random(expression).choice(months)
    rows = rows_in_every_format("estimate", month, "--by", f"{expression} AS key", "--count", "names")
    assert sum(row["estimate"] for row in rows) == pytest.approx(
        webcensus.open_survey(month).query("SELECT count(*) FROM hosts")[0][0].as_py()
    )
    assert len({json.dumps(row["key"]) for row in rows}) == len(rows)


def test_drawn_tables_of_estimate(months):
    draw, join = random.Random(1), ["--join", months[0].with_name("register.csv")]
    columns = [*webcensus.open_survey(months[0]).summary()["by"], "registrar", "created", "use", *EXPRESSIONS]
    for measure, month in zip(MEASURES, itertools.cycle(months)):
        keys = [word for column in draw.sample(columns, 2) for word in ("--by", column)]
        rows = rows_in_every_format("estimate", month, *join, *keys, "--count", measure)
        assert rows, keys
        assert all(row["low"] <= row["estimate"] <= row["high"] for row in rows)


def test_a_query_of_every_view_and_every_type(months):
    survey = webcensus.open_survey(months[2])
    for view in survey.query("SHOW TABLES")["name"].to_pylist():
        assert len(rows_in_every_format("query", survey.path, f"FROM {view} LIMIT 3")) <= 3
    every_type = f"SELECT {', '.join(EXPRESSIONS)} FROM hosts WHERE site LIMIT 9"
    assert len(rows_in_every_format("query", survey.path, every_type)) == 9


def test_a_report_and_an_export(months, tmp_path):
    for number, words in enumerate((["--list-sites"], ["--domain", "test", "--where", "false"])):
        page, tables = tmp_path / f"{number}.html", tmp_path / str(number)
        printed("report", *months, "--out", page, "--csv", tables, *words)
        assert page.read_text().rstrip().endswith("</html>")
        for table in tables.glob("*.csv"):
            assert len(set(map(len, csv.reader(io.StringIO(table.read_text()))))) == 1, table.name
    for name in ("rows.csv", "rows.parquet"):
        assert " rows." in printed("export", months[2], "--out", tmp_path / name)
