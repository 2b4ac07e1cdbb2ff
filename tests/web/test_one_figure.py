"""On a survey with no audit, one question has one count, one share and one pair of bounds in every output."""

import shutil
from pathlib import Path

import pytest

import webcensus
from harness.explorer import serving
from tests.report.pages import Report
from tests.report.surveys import hosts_of, site
from tests.scenarios import count_of
from tests.web.visitors import Visitor, settings
from webcensus.estimate.cells.questions import Population
from webcensus.estimate.domain_usage import read_domain_usage
from webcensus.estimate.rows import share_in
from webcensus.facts.use import UseClass, use
from webcensus.present.figures import bounds, number, percent

FIXTURES = Path(__file__).parents[1] / "release"


def by_key(survey, column, **options):
    return {row.pop(column): row for row in survey.estimate(column, **options).to_pylist()}


def test_a_vendor_has_the_same_figure_in_every_output(tmp_path, lab):
    # A sample of the list leaves the whole in doubt too, so any other rule for a share gives other bounds.
    survey = webcensus.open_survey(shutil.copytree(FIXTURES / "format-2-sampled", tmp_path / "sampled"))
    later = webcensus.open_survey(shutil.copytree(FIXTURES / "format-2", tmp_path / "later"))
    figure = by_key(survey, "vendor")["nginx"]
    share = share_in(figure)
    assert share["low"] < share["estimate"] < share["high"]

    def nginx(rows, key="key"):
        return next(row for row in rows if row[key] == "nginx")

    assert nginx(survey.summary()["by"]["vendor"])["sites"] == figure
    change = nginx(webcensus.compare(survey.path, later.path)["by"]["vendor"])
    assert (change["old"], change["share"]["old"]) == pytest.approx(
        (figure["estimate"], 100 * figure["share"])
    )

    report = Report.of(survey)
    shown = (number(figure["estimate"]), bounds(figure).short, percent(figure["share"]))
    assert any(all(text in row for text in ("nginx", *shown)) for row in report.texts("tr"))
    row = nginx(report.rows("vendor"), "vendor")
    assert [
        float(row[name]) for name in ("sites", "sites_low", "sites_high", "sites_percent")
    ] == pytest.approx([figure["estimate"], figure["low"], figure["high"], 100 * figure["share"]], abs=0.005)
    point, _ = Report.of(survey, later).rows("trend-vendor")
    assert [float(point[f"nginx_percent{end}"]) for end in ("", "_low", "_high")] == pytest.approx(
        [100 * value for value in share.values()], abs=0.0005
    )

    with serving(settings(tmp_path, lab)) as url:
        visitor = Visitor(url)
        group = visitor.api("/vendor", key="nginx", survey="sampled")
        crossed = visitor.api("/estimate", by="vendor", survey="sampled")["rows"]
        addresses = visitor.api("/estimate", by="vendor", count="site_addresses", survey="sampled")["rows"]
        form = visitor.get("/estimate", by="vendor", count="site_addresses", survey="sampled").text
        page = visitor.get("/vendor", key="nginx", survey="sampled").text
    assert (group["figures"]["sites"], group["share"]) == (figure, share)
    assert {"keys": ["nginx"], "count": count_of(figure), "share": share} in crossed
    assert percent(figure["share"]) in page
    categories = by_key(survey, "category", where="vendor = 'nginx'")
    for part in group["parts"]["category"]:
        assert (part["estimate"], part["share"]) == (
            categories[part["key"]]["estimate"],
            categories[part["key"]]["share"],
        )
    assert {row["keys"][0]: row["count"] for row in addresses} == {
        vendor: count_of(found) for vendor, found in by_key(survey, "vendor", count="site_addresses").items()
    }
    assert "Addresses with a site" in form


def test_the_summary_works_out_the_uses_of_an_older_survey_as_estimate_does():
    survey = webcensus.open_survey(FIXTURES / "format-1")
    rows = survey.summary(by="use")["by"]["use"]
    uses = by_key(survey, "use", count="registrations")
    assert {row["key"]: row["registrations"] for row in rows} == uses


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
