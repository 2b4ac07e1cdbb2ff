"""Tables of one's own, and which surveys stand in a trend. The surveys are those that releases wrote."""

import csv

import pytest

import webcensus
from tests.release.frozen import fixtures
from tests.report.pages import Report
from tests.report.surveys import changed
from tests.scenarios import cli, survey_of
from webcensus.lab import Page, Site, World

OLD, NEW = fixtures("2", "2-full")
ONLY = {"sections": "trends"}


def written(surveys, tmp_path, **options):
    webcensus.write_report(surveys, tmp_path / "report.html", **ONLY | options)
    return Report((tmp_path / "report.html").read_text())


def domains(survey):
    found = webcensus.open_survey(survey).query("SELECT DISTINCT domain FROM hosts ORDER BY ALL")
    return found[0].to_pylist()


def test_a_config_file_gives_tables_with_the_figures_of_estimate_and_their_trends(tmp_path):
    listed = domains(NEW)
    rows = (f"{name},{'Jane Doe' if n < 3 else f'<b>{n % 2}'},{n}\n" for n, name in enumerate(listed))
    (tmp_path / "holders.csv").write_text("".join(["domain,holder,paid\n", *rows]))
    (tmp_path / "own.toml").write_text("""
        sections = ["method"]
        [[table]]
        title = "Fees <i>"
        by = "upper(holder) AS Holder"
        where = "paid > 0"
        count = "registrations"
        sum = "paid"
        join = "holders.csv"
    """)
    out = ("--out", tmp_path / "report.html", "--csv", tmp_path / "csv")
    done = cli("report", OLD, NEW, *out, "--config", tmp_path / "own.toml")
    assert (done.returncode, done.stderr) == (0, "")
    report = Report((tmp_path / "report.html").read_text())
    paid = {"<B>0": sum(range(4, len(listed), 2)), "<B>1": sum(range(3, len(listed), 2)), "others": 3}
    assert {row["Holder"]: float(row["estimate"]) for row in report.rows("own-1-fees-i")} == paid
    months = report.rows("trend-own-1-fees-i")
    assert (len(months), {key: float(months[-1][key]) for key in paid}) == (2, paid)
    assert (report.texts("#own-1 h2"), report.tree.css("b, i")) == (["Fees <i>"], [])
    assert "jane" not in report.everything.lower()
    assert {path.name: path.read_text() for path in (tmp_path / "csv").iterdir()} == report.files


@pytest.mark.parametrize(("by", "smallest_group"), [("host", 1), ("[title, domain]", 10)])
def test_it_names_no_site(tmp_path, by, smallest_group):
    report = written(NEW, tmp_path, table={"title": "Leak", "by": by}, smallest_group=smallest_group)
    assert report.rows("own-1-leak")
    assert [name for name in domains(NEW) if name in report.everything] == []


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("by registrar", "--table takes"),
        ({"by": "use"}, "with a title"),
        ({"title": " "}, "needs a title"),
        ({"title": "T", "group": "use"}, "the table 'T': 'group' is no key"),
        ({"title": "T", "by": 3}, "the table 'T': by takes a text"),
        ({"title": "T", "sum": ["a", "b"]}, "the table 'T': sum takes one text"),
        ({"title": "T", "count": "pages"}, "the table 'T': --count takes names"),
        ({"title": "T", "where": "(FROM 'x.csv')"}, "the table 'T': .* may not hold a query"),
        ({"title": "T", "join": "nowhere.csv"}, "the table 'T': there is no file"),
        ({"title": "T", "by": "colour"}, "the table 'T': .*colour"),
    ],
)
def test_a_bad_table_is_refused_by_its_title(tmp_path, table, cause):
    with pytest.raises(webcensus.InputError, match=cause):
        written(NEW, tmp_path, table=[table])
    assert list(tmp_path.iterdir()) == []


def test_a_question_of_ones_own_divides_a_table_from_the_last_survey_that_asked_it(tmp_path):
    old = changed(OLD, tmp_path, "2026-10-01")
    webcensus.audit(old, of="sector", choices="shop,club", labels=30, out=tmp_path / "sheet.csv")
    with (tmp_path / "sheet.csv").open(encoding="utf-8-sig") as file:
        rows = [row | {"sector": "club" if n % 3 else "shop"} for n, row in enumerate(csv.DictReader(file))]
    with (tmp_path / "sheet.csv").open("w") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    webcensus.audit(old, tmp_path / "sheet.csv", of="sector")
    report = written([old, NEW], tmp_path, table={"title": "Sectors", "by": "sector"})
    expected = {
        row["sector"] or "unknown": row["estimate"] for row in webcensus.estimate(old, "sector").to_pylist()
    }
    found = {row["sector"]: float(row["estimate"]) for row in report.rows("own-1-sectors")}
    assert found == pytest.approx(expected, abs=0.01)
    assert {"shop", "club"} <= found.keys()
    assert "the latest survey that has them" in report.texts("#own-1 .notice")[0]


@pytest.fixture(scope="module")
def month(tmp_path_factory):
    """A run of today, with a table of its own."""
    folder, world = tmp_path_factory.mktemp("month"), World()
    world.add("alfa.test", "127.1.0.1", Site(Page(1)))
    (folder / "mine.txt").write_text("alfa.test\n")
    table = {"title": "Mine", "where": "in_mine", "join": folder / "mine.txt"}
    return survey_of(world, folder, ["alfa.test"], date="2030-01-01", report=True, table=[table]).survey.path


def test_a_folder_remembers_its_tables_and_one_that_fails_stops_no_command(month, caplog):
    webcensus.analyse(month)
    assert Report((month / "report.html").read_text()).rows("own-1-mine")[0]["estimate"] == "1.0"
    (month.parent / "mine.txt").unlink()
    webcensus.analyse(month)
    assert "The report lacks the table 'Mine'" in caplog.text
    assert "own-1" not in (month / "report.html").read_text()


def test_surveys_of_each_release_and_their_audits_stand_in_one_trend_with_a_new_month(month, tmp_path):
    surveys = [*fixtures("1", "2-full"), month]
    report = written(surveys, tmp_path, table={"title": "Use", "by": "use", "count": "registrations"})
    summaries = [webcensus.open_survey(path).summary() for path in surveys]
    expected = sorted((each["date"], round(each["sites"]["estimate"], 2)) for each in summaries)
    assert sorted((row["date"], float(row["sites"])) for row in report.rows("trend")) == expected
    assert len(report.rows("trend-use")) == len(report.rows("trend-own-1-use")) == len(surveys)
    assert "set aside" in report.texts("#trend-audit")[0]


def test_a_run_that_stopped_early_is_no_month(month, tmp_path, caplog):
    between, newest = (changed(month, tmp_path, day, visit="pending") for day in ("2029-12-01", "2030-02-01"))
    report = written([OLD, between, month, newest], tmp_path, sections="changes,trends")
    assert [row["date"] for row in report.rows("trend")][1:] == ["2030-01-01"]
    assert ("2029" in report.html, "February 2030" in report.html) == (False, False)
    assert caplog.text.count("is not finished") == 2
    with pytest.raises(webcensus.InputError, match="is not finished"):
        written(newest, tmp_path)
    assert (tmp_path / "report.html").read_text() == report.html
