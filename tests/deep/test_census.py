"""A deep-web census of a seeded lab, held to what was planted and to the lab's log."""

from collections import Counter
from urllib.parse import urlsplit

import pytest

import webcensus
from tests.scenarios import FAST, run_in
from webcensus.lab import Lab, build_world
from webcensus.lab.deep.database import Counts

DEPTH = 3


class Census:
    """Of the portals of a world; its other sites have no forms."""

    def __init__(self, folder):
        seeded = build_world(2500, "deep census")
        self.portals, self.truth = seeded.portals, seeded.deep_truth(DEPTH)
        self.site_of = {host: each.hosts[0] for each in self.portals for host in each.hosts}
        with Lab(seeded.world) as lab:
            run_in(lab, folder, self.site_of, method="census")
            options = FAST | lab.options | {"budget": 10_000, "depth": DEPTH}
            survey = webcensus.deep(folder / "survey", **options)
            self.crawled = list(lab.log.requests)
            # A mirror in another family has the rows of the name that was crawled.
            self.forms = survey.query("SELECT DISTINCT ON (url, form) * FROM forms").to_pylist()
            self.figures = survey.summary()["deep"]
            self.sized = webcensus.deep(folder / "survey", sizes=True, **options)
            self.requests = lab.log.requests

    def found(self):
        """The forms, by all that tells it from another."""
        return Counter(
            (self.site_of[row["host"]], urlsplit(row["action"]).path, row["method"], row["depth"])
            for row in self.forms
        )

    def databases(self):
        return {
            (each.hosts[0], database.action): database
            for each in self.portals
            for database in each.portal.databases()
        }

    def asked(self, requests):
        return Counter((self.site_of[each.host], each.path.partition("?")[0]) for each in requests)


@pytest.fixture(scope="module")
def census(tmp_path_factory):
    return Census(tmp_path_factory.mktemp("deep-census"))


def test_every_planted_form_within_the_depth_is_extracted_once_and_no_other(census):
    planted = Counter((f.host, f.action, f.method, f.depth) for f in census.truth.planted_forms)
    assert {depth for *_, depth in planted} == {0, 1, 2, 3}
    assert census.found() == planted


def test_the_figures_are_those_of_the_forms_that_the_classifier_flagged(census, record_property):
    """Its errors are reported and not judged: the lab's forms are no evidence for it."""
    planted = {(f.host, f.action, f.depth): f.kind for f in census.truth.planted_forms}
    sites, verdicts = set(), Counter()
    for row in census.forms:
        site = census.site_of[row["host"]]
        verdicts[str(planted[site, urlsplit(row["action"]).path, row["depth"]]), row["kind"]] += 1
        sites |= {site} if row["kind"] == "database" else set()
    record_property("planted and classified", dict(verdicts))
    print("planted and classified:", dict(verdicts))
    assert census.figures["sites"]["estimate"] == pytest.approx(len(sites))


def test_nothing_is_posted_and_no_closed_page_is_asked_for(census):
    closed = {(f.host, f.path) for each in census.portals for f in each.forms() if f.depth is None}
    assert {path.split("/")[1] for _, path in closed} == {"private", "staff"}
    forbidden = {key for key, each in census.databases().items() if each.disallowed or each.method == "post"}
    assert {each.method for each in census.requests} == {"GET"}
    assert not (closed | forbidden) & census.asked(census.requests).keys()


def test_no_form_is_queried_without_sizes(census):
    actions = {(f.host, f.action) for each in census.portals for f in each.forms() if f.action != "/"}
    assert not actions & census.asked(census.crawled).keys()
    assert not [each.path for each in census.crawled if each.path.startswith("/?s=")]


def test_stated_totals_are_exact_and_at_least_is_never_above_the_truth(census):
    planted, kinds, asked = census.databases(), Counter(), census.asked(census.requests)
    for row in census.sized.query("FROM databases").to_pylist():
        key = census.site_of[row["host"]], urlsplit(row["action"]).path
        if database := planted.get(key):
            kinds[row["evidence"]] += 1
            assert asked[key] == row["queries"] <= 75
            assert (row["evidence"] == "reported") == (database.counts is Counts.TOTAL)
            if row["evidence"] == "reported":
                assert row["records"] == database.records
            elif row["evidence"] == "at_least":
                assert 0 < row["records"] <= database.records
        else:
            assert row["records"] is None  # a site search that was taken for a database
    assert {"reported", "rough", "at_least"} <= kinds.keys()


def test_sitemaps_give_the_pages(census):
    portals = {each.hosts[0]: each.portal for each in census.portals}
    rows = census.sized.query("SELECT host, sitemap_pages FROM sizes").to_pylist()
    assert len(rows) == len(portals)
    for row in rows:
        portal = portals[census.site_of[row["host"]]]
        listed = len(portal.sitemap_paths()) if portal.sitemap else None
        assert row["sitemap_pages"] == (pytest.approx(listed, rel=0.2) if (listed or 0) > 2500 else listed)
