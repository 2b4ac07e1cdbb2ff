"""Months that run themselves. Only one that needs a look makes a sound."""

import csv
import json
import re
import shutil
from types import SimpleNamespace

import pytest

import webcensus
from tests.scenarios import cli, write_list
from tests.wild.test_bans import FORBIDDEN, hoster
from webcensus.lab import Ban, Lab, Page, Site, World
from webcensus.web.catalogue import Catalogue

BANNING = "127.3.0.1"
OPTED_OUT, FORGOTTEN, ADDED = "small0.test", "small1.test", "added0.test"


class Registry:
    def __init__(self, folder, lab, names):
        self.folder, self.root, self.lab, self.names = folder, folder / "surveys", lab, names
        options = {"per_ip_rate": 500, "timeout": 1, "patience": 0, "workers": 1, "contact": "us", "pages": 2}
        options |= lab.options | {"method": "census", "budget": 10}
        self.config = folder / "survey.toml"
        self.config.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in options.items()))

    def month(self, date, *words, names=None):
        before = len(self.lab.log.requests)
        zone = write_list(self.folder, [*(names or self.names), "no name"])
        done = cli("monthly", self.root, zone, "--date", date, "--config", self.config, *words)
        report = self.root / "report.html"
        return SimpleNamespace(
            status=done.returncode,
            said=done.stdout + done.stderr,
            report=report.read_text() if report.exists() else None,
            asked={request.host for request in self.lab.log.requests[before:]},
        )

    def rows(self, month, sql):
        return [
            tuple(row.values()) for row in webcensus.open_survey(self.root / month).query(sql).to_pylist()
        ]

    def copy(self, folder):
        shutil.copytree(self.root, folder / "surveys")
        return Registry(folder, self.lab, self.names)


def label_the_template(survey):
    sheet = webcensus.audit(survey, of="category", labels=1).sheet
    [row] = (row for row in csv.DictReader(sheet.open(encoding="utf-8-sig")) if row["settles"])
    sheet.write_text(f"host,category\n{row['host']},parked\n")
    webcensus.audit(survey, sheet, of="category")


@pytest.fixture(scope="module")
def year(tmp_path_factory):
    folder, world = tmp_path_factory.mktemp("monthly"), World()
    names = hoster(world, "small", [f"127.1.{n}.1" for n in range(10)], 30) + hoster(
        world, "big", [BANNING], 40
    )
    hoster(world, "added", ["127.2.0.1"], 1)
    for name in ("ash", "birch", "cedar"):
        names.append(f"{name}.test")
        world.add(names[-1], "127.4.0.1", Site(Page(99, "We bake rye bread"), server="Ovenware/2"))
    (folder / "opt-outs.txt").write_text(f"{OPTED_OUT}\n")
    (folder / "rules").mkdir()
    (folder / "rules" / "markers.tsv").write_text(
        "category\tplace\tmarker\nparked\tcode\tour-own-parking-script\n"
    )
    with Lab(world) as lab:
        registry = Registry(folder, lab, names)
        months = {
            "healthy": registry.month(
                "2026-10", "--exclude", folder / "opt-outs.txt", "--rules", folder / "rules"
            )
        }
        label_the_template(registry.root / "2026-10")
        webcensus.forget(registry.root, FORGOTTEN)
        (registry.root / "added.txt").write_text(f"{ADDED}\n")
        months["half"] = registry.month("2026-11", names=names[:36])
        months["repaired"] = registry.month("2026-11", "--no-report")
        lab.impose(ban := Ban([BANNING], FORBIDDEN, after=16, seconds=1000))
        months["banned"] = registry.month("2026-12", "--no-report")
        lab.lift(ban)
        yield SimpleNamespace(registry=registry, **months)


@pytest.fixture
def registry(year, tmp_path):
    return year.registry.copy(tmp_path)


def test_a_healthy_month_is_published_with_no_sound(year):
    assert (year.healthy.status, year.healthy.said) == (0, "")
    assert "1 October 2026" in year.healthy.report
    assert webcensus.open_survey(year.registry.root / "2026-10").summary()["deep"]
    assert (year.registry.root / "2026-10" / "report.html").exists()


def test_half_a_zone_is_held_back_before_any_request_and_the_repaired_one_is_taken(year):
    assert (year.half.status, year.half.report, year.half.asked) == (3, year.healthy.report, set())
    assert "The list went from 73 to 37 names" in year.half.said
    assert len(year.half.said.splitlines()) == 3
    assert (year.repaired.status, year.repaired.said) == (0, "")
    assert "1 November 2026" in year.repaired.report


def test_opt_outs_rules_labels_and_added_names_are_carried_forward(year):
    registry = year.registry
    assert ADDED in year.repaired.asked
    assert not (year.repaired.asked | year.banned.asked) & {OPTED_OUT, FORGOTTEN}
    for month in ("2026-11", "2026-12"):
        assert registry.rows(month, "SELECT DISTINCT category FROM hosts WHERE ip = '127.4.0.1'") == [
            ("parked",)
        ]
        assert "our-own-parking-script" in (registry.root / month / "kept-rules.json").read_text()
    changes = webcensus.compare(registry.root / "2026-10", registry.root / "2026-11")
    assert changes["not_compared"] == []


def test_a_month_under_a_ban_is_held_back_and_stands_in_no_trend(year, registry):
    assert (year.banned.status, year.banned.report) == (3, year.repaired.report)
    assert re.search(
        r"could not tell for [3-5]\d\.\d% of the list, against 2\.7% last time", year.banned.said
    )
    assert "127.3.0.0/24" in year.banned.said
    assert len(year.banned.said.splitlines()) <= 5
    dates = webcensus.estimate(registry.root)["date"].to_pylist()
    assert list(map(str, dates)) == ["2026-10-01", "2026-11-01"]
    for root, shown in ((registry.root, ["2026-10", "2026-11"]), (registry.root / "2026-12", ["2026-12"])):
        assert [month.id for month in Catalogue(root).snapshot().months] == shown


def test_the_same_command_publishes_it_once_the_ban_is_over(registry):
    mended = registry.month(
        "2026-12", "--no-deep", "--no-report", names=registry.names[:30]
    )  # it has its own list
    assert (mended.status, mended.said) == (0, "")
    assert "1 December 2026" in mended.report
    assert not any(host.startswith("small") for host in mended.asked)


@pytest.mark.long
def test_accepted_figures_are_published_as_they_were_seen_and_then_nothing_is_left_to_do(registry):
    accepted = registry.month("2026-12", "--no-deep", "--accept")
    assert (accepted.status, accepted.said, accepted.asked) == (0, "", set())
    assert "1 December 2026" in accepted.report
    again = registry.month("2026-12", "--no-deep")
    assert (again.status, again.said, again.asked) == (0, "", set())


def test_a_headline_that_jumps_is_held_back(year, registry):
    shutil.rmtree(registry.root / "2026-12")
    hosts = registry.lab.world.hosts
    with pytest.MonkeyPatch.context() as patch:
        for name in registry.names[2:22]:
            patch.delitem(hosts, name)
        fallen = registry.month("2026-12", "--no-deep", "--no-report")
    assert (fallen.status, fallen.report) == (3, year.repaired.report)
    assert "Sites went from 72 to 52." in fallen.said


def test_another_zone_of_the_same_size_is_held_back(registry):
    other = registry.month("2027-01", names=[f"other{n}.test" for n in range(73)])
    assert other.status == 3
    assert "has lost 98.6% of its names since 2026-11-01" in other.said
    assert not (registry.root / "2027-01").exists()


def test_an_unfinished_month_is_never_published(year, registry, monkeypatch):
    def stop(*_):
        raise webcensus.RunError("the resolver is down")

    monkeypatch.setattr("webcensus.survey.run.resolve", stop)
    stopped = registry.month("2027-01", "--accept")
    assert (stopped.status, stopped.report) == (3, year.repaired.report)
    assert "The survey is unfinished: the resolver is down." in stopped.said


@pytest.mark.long
def test_a_first_month_that_was_published_from_half_a_zone_begins_again(year, tmp_path):
    registry = Registry(tmp_path, year.registry.lab, year.registry.names)
    (tmp_path / "opt-outs.txt").write_text(f"{OPTED_OUT}\n")
    assert (
        registry.month("2026-10", "--exclude", tmp_path / "opt-outs.txt", names=registry.names[:36]).status
        == 0
    )
    whole = registry.month("2026-10")
    assert (whole.status, whole.said) == (0, "")
    assert OPTED_OUT not in whole.asked
    assert webcensus.estimate(registry.root, count="names")["estimate"].to_pylist() == [73]
    assert registry.rows("replaced-2026-10-1", "SELECT count(*) FROM names") == [(36,)]


def test_a_past_month_is_not_surveyed_again(year, registry):
    longer = [*registry.names, *(f"new{n}.test" for n in range(6))]
    assert registry.month("2026-09", names=longer).status == 2
    assert not (registry.root / "2026-09").exists()


@pytest.mark.long
def test_a_past_month_keeps_its_list_and_passes_an_opt_out_on_and_new_rules_stop_nothing(year, registry):
    longer = [*registry.names, *(f"new{n}.test" for n in range(6))]
    (registry.folder / "late.txt").write_text("small2.test\n")
    again = registry.month("2026-10", "--exclude", registry.folder / "late.txt", names=longer)
    assert (again.status, again.asked) == (0, set())
    assert registry.rows("2026-10", "SELECT count(*) FROM names") == [(73,)]
    (rules := registry.folder / "rules").mkdir()
    (rules / "markers.tsv").write_text("category\tplace\tmarker\nparked\tcode\tanother-parking-script\n")
    later = registry.month("2027-01", "--no-deep", "--rules", rules)
    assert (later.status, later.said) == (0, "")
    assert "small3.test" in later.asked
    assert "small2.test" not in later.asked


@pytest.mark.long
def test_a_zone_that_stops_changing_is_held_back_and_a_fresh_one_repairs_a_stale_month(year, registry):
    shutil.rmtree(registry.root / "2026-12")
    quick, names = ("--no-deep", "--no-report"), registry.names
    assert registry.month("2026-12", *quick).status == 0
    for month, first in (("2026-12", 3), ("2027-01", 4)):
        assert registry.month(month, *quick, names=names[first:]).status == 0
        assert registry.rows(month, "SELECT count(*) FROM names") == [(74 - first,)]
    stale = registry.month("2027-02", *quick, names=names[4:])
    assert (stale.status, stale.asked) == (3, set())
    assert "The list is the same as on 2027-01-01" in stale.said


def test_it_needs_a_contact(tmp_path):
    refused = cli(
        "monthly", tmp_path / "surveys", "zone.txt", "--resolver", "127.0.0.1", "--within", "127.0.0.0/8"
    )
    assert refused.returncode == 2
    assert "--contact" in refused.stderr
    assert not (tmp_path / "surveys").exists()
