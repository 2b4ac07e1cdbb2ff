"""The lab's months, and what `compare` makes of surveys of them."""

import json
import re
from collections import Counter
from itertools import islice

import pytest
import typer
from typer.testing import CliRunner

from tests.scenarios import cli_process, survey_of
from webcensus.cli import figures as compare_command
from webcensus.errors import InputError
from webcensus.lab import build_world
from webcensus.lab.months import build_month, build_months
from webcensus.results import compare

NAMES = 300


@pytest.fixture(scope="module")
def months():
    return list(islice(build_months(NAMES), 3))


@pytest.fixture(scope="module")
def censuses(months, tmp_path_factory):
    """Of month 1, of month 2, and of month 2 again."""
    surveys = []
    for month in (months[1], months[2], months[2]):
        folder, seeded = tmp_path_factory.mktemp("month"), month.seeded
        (folder / "ip2asn.tsv").write_text(seeded.address_table)
        options = {"method": "census", "ip_db": [folder / "ip2asn.tsv"], "date": f"2026-0{month.number}-01"}
        surveys.append(survey_of(seeded.world, folder, seeded.names, workers=1, **options).survey)
    return surveys


def command(*arguments):
    app = typer.Typer()
    app.command()(compare_command.compare)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_later_months_leave_month_0_as_it_is_and_repeat(months):
    plain = build_world(NAMES)
    assert (months[0].seeded.planted, months[0].seeded.truth) == (plain.planted, plain.truth)
    banners = [
        {name: it.site and it.site.server for name, it in each.world.hosts.items()}
        for each in (plain, months[0].seeded)
    ]
    assert banners[0] == banners[1]
    assert build_month(NAMES, month=2).seeded.planted == months[2].seeded.planted


def test_a_tiny_world_has_months_and_none_is_negative():
    assert build_month(1, month=3).number == 3
    with pytest.raises(InputError, match="from 0"):
        build_month(1, month=-1)


@pytest.mark.long
def test_a_census_finds_the_months_own_truth(months, censuses):
    summary, truth = censuses[1].summary(), months[2].seeded.truth
    assert [summary[each]["seen"] for each in ("sites", "domains", "active_sites")] == [
        truth.sites,
        truth.domains,
        truth.active_sites,
    ]
    assert {row["key"]: row["sites"]["seen"] for row in summary["by"]["vendor"]} == truth.sites_by_vendor


@pytest.mark.long
def test_two_censuses_give_exactly_the_switches_made_and_name_the_hoster(months, censuses):
    month, found = months[2], compare(censuses[0].path, censuses[1].path)
    for table, made in (("vendor", month.vendor_switches), ("network", month.hoster_switches)):
        assert made
        reported = {(row["from"], row["to"]): row["sites"] for row in found["switches"][table]}
        assert reported == Counter((each.old, each.new) for each in made)
    assert (found["names"]["added"], found["names"]["removed"]) == (len(month.added), len(month.dropped))
    assert (found["turnover"]["new"], found["turnover"]["gone"]) == (
        len(month.added),
        len(month.dropped + month.died),
    )
    before, after = (Counter(each.seeded.truth.sites_by_vendor) for each in months[1:])
    for row in found["by"]["vendor"]:
        assert row["low"] == row["change"] == row["high"] == after[row["key"]] - before[row["key"]]
    [swing] = (it for it in found["swings"] if (it["table"], it["key"]) == ("vendor", month.migration.new))
    assert swing["networks"][0]["network"] == month.migration.hoster
    assert found["warnings"] == []


@pytest.mark.long
def test_with_nothing_changed_no_change_is_reported(censuses):
    found = compare(censuses[1].path, censuses[2].path)
    rows = [found["sites"], *(row for table in found["by"].values() for row in table)]
    assert {(row["change"], row["low"], row["high"], row["news"]) for row in rows} == {(0, 0, 0, False)}
    assert (found["switches"], found["swings"]) == ({"vendor": [], "network": []}, [])
    assert command(censuses[1].path, censuses[2].path).endswith("No change.\n")


@pytest.mark.long
def test_the_command_prints_text_or_json_for_the_list_or_a_suffix(months, censuses):
    paths, migration = (censuses[0].path, censuses[1].path), months[2].migration
    assert re.search(rf"^{migration.old} +{migration.new} +\d", command(*paths), re.MULTILINE)
    assert "Warning: OLD (2026-02-01) is dated after" in command(*reversed(paths))
    narrowed = json.loads(command(*paths, "--json", "--domain", ".Example"))
    assert narrowed["sites"]["new"] == censuses[1].summary("example")["sites"]["estimate"]
    assert [row["key"] for row in narrowed["by"]["suffix"]] == ["example"]


@pytest.mark.long
def test_the_demo_fills_a_folder_of_months(tmp_path):
    done = cli_process("demo", "--months", 2, "--names", 100, "--budget", 10, "--out", tmp_path)
    old, new = sorted(path for path in tmp_path.iterdir() if path.is_dir())
    found, month = compare(old, new), build_month(100, month=1)
    assert (found["new"]["date"], found["warnings"]) == (f"{new.name}-01", [])
    assert found["turnover"]["switched_vendor"] == len(month.vendor_switches)
    assert str(tmp_path / "report.html") in done.stdout
    page = (tmp_path / "report.html").read_text()
    hoster = month.migration.hoster.partition(" ")[2]  # without its number
    assert [it for it in ('id="trends"', 'id="deep"', hoster) if it not in page] == []
    assert (old / "report.html").is_file()
