"""Comparisons of whole surveys: they have the figures of `estimate`, and an audit makes no change."""

import json
import shutil
from pathlib import Path

import pytest

import webcensus
from harness.synthetic import synthesise
from tests.cli.test_reading import printed
from webcensus.errors import InputError
from webcensus.estimators import remembered
from webcensus.store import memory
from webcensus.store.database import parquet

RELEASES = Path(__file__).parents[1] / "release"
AUDITED, SAMPLED, OF_0_1 = (RELEASES / f"format-{name}" for name in ("2-full", "2-sampled", "1"))


def estimated(survey, by, **asked):
    rows = webcensus.estimate(survey, by, **asked).to_pylist()
    keys = (
        "unknown" if row[by] is None else str(row[by]).replace("True", "true").replace("False", "false")
        for row in rows
    )
    return {key: row["estimate"] for key, row in zip(keys, rows, strict=True) if row["estimate"]}


def figures(rows, month):
    return {row["key"]: row[month] for row in rows if row[month]}


@pytest.fixture
def unaudited(tmp_path):
    copy = shutil.copytree(AUDITED, tmp_path / "unaudited")
    (copy / "category_labels.parquet").unlink()
    shutil.rmtree(copy / "audit-rules")
    return copy


def test_each_measure_has_the_figures_of_estimate(unaudited):
    measures = ["active_sites", "domains", "site_addresses"]
    counts = [word for measure in measures for word in ("--count", measure)]
    found = json.loads(printed("compare", SAMPLED, unaudited, "--by", "vendor", *counts, "--json"))
    assert list(found["by_measure"]) == measures
    assert (found["by"]["vendor"], found["among"]["vendor"]) == (
        found["by_measure"]["active_sites"]["vendor"],
        "active_sites",
    )
    for measure, tables in found["by_measure"].items():
        for month, survey in (("old", SAMPLED), ("new", unaudited)):
            assert figures(tables["vendor"], month) == pytest.approx(
                estimated(survey, "vendor", count=measure)
            )
        for row in tables["vendor"]:
            assert row["low"] <= row["ci_low"] <= row["change"] <= row["ci_high"] <= row["high"]


@pytest.mark.long
def test_a_joined_number_is_summed_as_by_estimate(unaudited, tmp_path):
    domains = webcensus.open_survey(unaudited).query("SELECT DISTINCT domain FROM hosts ORDER BY 1")["domain"]
    visits = tmp_path / "visits.csv"
    visits.write_text(
        "domain,hits\n" + "".join(f"{domain},{n}\n" for n, domain in enumerate(domains.to_pylist()))
    )
    asked = {"join": visits, "sum": "hits", "count": "sites"}
    found = webcensus.compare(SAMPLED, unaudited, by=["vendor", "hits > 50 AS busy"], **asked)
    assert (found["sum"], found["asked"], found["joins"][0]["columns"]) == (
        "hits",
        ["vendor", "busy"],
        ["hits"],
    )
    assert sorted(figures(found["by"]["busy"], "new")) == ["false", "true"]
    for month, survey in (("old", SAMPLED), ("new", unaudited)):
        assert figures(found["by"]["vendor"], month) == pytest.approx(estimated(survey, "vendor", **asked))


@pytest.mark.parametrize("is_new_audited", [True, False])
def test_an_audit_of_one_month_makes_no_change(unaudited, is_new_audited):
    old, new = (unaudited, AUDITED) if is_new_audited else (AUDITED, unaudited)
    found = webcensus.compare(old, new, by=["use", "category"], count=["registrations", "sites"])
    assert (found["differences"], found["warnings"], found["swings"]) == ([], [], [])
    assert (found["second_look"]["corrected"], found["second_look"]["set_aside"]) == (
        is_new_audited,
        not is_new_audited,
    )
    assert not any(row["change"] or row["news"] for rows in found["by"].values() for row in rows)
    assert figures(found["by"]["use"], "new") == pytest.approx(estimated(new, "use", count="registrations"))
    # What is left of the interval is the sample's, so it is that of a table which the classifier has no say in.
    content = next(row for row in found["by_measure"]["sites"]["category"] if row["key"] == "content")
    assert content["ci_high"] == -content["ci_low"] <= 2 * found["sites"]["ci_high"]


def test_use_comes_first_and_counts_registrations_also_where_it_was_not_recorded():
    found = webcensus.compare(OF_0_1, OF_0_1)
    assert (next(iter(found["by"])), found["among"]["use"]) == ("use", "registrations")
    assert figures(found["by"]["use"], "new") == pytest.approx(
        estimated(OF_0_1, "use", count="registrations")
    )


def test_the_deep_web_is_a_measure():
    found = webcensus.compare(AUDITED, AUDITED, by="suffix", count="deep_sites")
    assert figures(found["by"]["suffix"], "new") == pytest.approx(
        estimated(AUDITED, "suffix", count="deep_sites")
    )
    assert found["totals"]["deep_sites"]["new"] == found["deep"]["sites"]["new"] > 0


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"count": "pages"}, "--count takes"),
        ({"sum": "vendor", "by": "os"}, "takes a number"),
        ({"by": "nothing"}, "no column 'nothing'"),
        ({"count": "databases"}, "Only one survey has a finished deep-web survey"),
    ],
)
def test_what_cannot_be_compared_is_refused(asked, cause):
    with pytest.raises(InputError, match=cause):
        webcensus.compare(SAMPLED, AUDITED, **asked)


def test_a_copy_of_the_names_near_a_suffix_gives_the_figures_of_the_whole_table(tmp_path, monkeypatch):
    old, new = (synthesise(tmp_path / str(month), 1200, month=month, deep=False).path for month in (0, 1))
    asked = {"domain": "de", "by": "category", "where": "country = 'NL'", "count": "domains,content_sites"}
    whole = webcensus.compare(old, new, **asked)
    assert whole["samples"] == "paired"
    copies = []
    monkeypatch.setattr(remembered, "parquet", lambda files: copies.extend(files) or parquet(files))
    monkeypatch.setattr(memory, "slice_rows", lambda: 100)
    assert webcensus.compare(old, new, **asked) == whole
    assert [copy.exists() for copy in copies] == [False, False]
