"""The kinds of parking and the operators' countries, which follow from other columns."""

from dataclasses import replace
from pathlib import Path

import duckdb
import pytest

import webcensus
from tests.scenarios import addresses, survey_of
from webcensus.facts.category.categories import Category
from webcensus.facts.domain import COUNTRIES, OPERATORS
from webcensus.lab import Response, Site, World
from webcensus.lab.world import Zone
from webcensus.store.folder import Folder
from webcensus.store.hosts import CategoryLabel, Labelled

ADS = '<script src="//ads.test/adsense/domains/caf.js"></script>'
PAGES = {
    "lapsed.test": (f"<p>This domain has expired. Sponsored listings displayed above.</p>{ADS}", "expired"),
    "offered.test": (f"<h1>Diese Domain steht zum Verkauf</h1>{ADS}", "for_sale"),
    "ads.test": (ADS, "advertising"),
    "held.test": ("<h1>This domain has been registered</h1><p>Servers for sale</p>", "holding"),
    "delegated.test": ("<h1>Fine teas</h1><p>We ship leaves from Assam.</p>", "advertising"),
    "baker.test": ("<h1>Rye bread</h1><p>We bake it every morning.</p>", None),
}
ZONES = {
    "lapsed.test": Zone(name_servers=("a.ns.cloudflare.com",), mail_hosts=("mx.home.pl",)),
    "offered.test": Zone(name_servers=("ns1.hoster.test",)),
    "ads.test": Zone(name_servers=("ns1.stranger.test",)),
    "held.test": Zone(name_servers=("ns1.held.test",), mail_hosts=("mx.held.test",)),
    "delegated.test": Zone(name_servers=("ns1.bodis.com",)),
    "baker.test": Zone(name_servers=("ns1.nazwa.pl",)),
}


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder, world = tmp_path_factory.mktemp("derived"), World()
    for (name, (page, _)), address in zip(PAGES.items(), addresses(), strict=False):
        world.add(name, address, Site(Response(200, page)))
    world.zones.update(ZONES)
    (rules := folder / "rules").mkdir()
    (rules / "operator_countries.csv").write_text("Operator;Country\nHoster.test;pl\n")
    return survey_of(world, folder, PAGES, scheme="http", ask=["dns"], rules=rules, workers=1)


def test_each_parked_name_has_its_kind(result):
    assert {name: result.hosts[name]["parking"] for name in PAGES} == {
        name: kind for name, (_, kind) in PAGES.items()
    }


def test_the_kind_follows_a_persons_labels(result):
    labels = {"baker.test": Category.PARKED, "ads.test": Category.CONTENT, "offered.test": Category.PARKED}
    hosts = replace(
        Folder.open(result.survey.path).hosts(),
        labels=[
            CategoryLabel(Labelled.TEMPLATE, result.hosts[name]["template"], labels[name]) for name in labels
        ],
    )
    with duckdb.connect() as db:
        kinds = dict(db.execute(f"SELECT host, parking FROM {hosts.source()}").fetchall())
    assert [kinds[name] for name in labels] == ["holding", None, "for_sale"]


@pytest.mark.parametrize(
    ("column", "rows", "abroad"),
    [
        ("dns_operator_country", {"PL": 2, "US": 1, "unknown": 3}, (1, 4)),
        ("mail_provider_country", {"(none)": 4, "DE": 1, "unknown": 1}, (1, 2)),
    ],
)
def test_an_unknown_operator_is_neither_at_home_nor_abroad(result, column, rows, abroad):
    table = result.survey.summary()["by"][column]
    assert {row["key"]: row["registrations"]["estimate"] for row in table} == rows
    [figure] = result.survey.estimate(where=f"{column} <> 'PL'", count="registrations").to_pylist()
    assert (figure["estimate"], figure["high"]) == abroad


def test_an_older_survey_gets_the_columns_as_it_is_read():
    survey = webcensus.open_survey(Path(__file__).parents[1] / "release" / "format-2-full")
    rows = survey.query(
        "SELECT DISTINCT category = 'parked' AS parked, parking FROM hosts WHERE site"
    ).to_pylist()
    assert {(row["parked"], row["parking"]) for row in rows} == {(True, "for_sale"), (False, None)}
    assert survey.summary()["by"]["dns_operator_country"]


def test_each_country_is_of_an_operator_that_can_be_found():
    assert {name for name, _ in COUNTRIES.rules()} <= {name.lower() for _, name in OPERATORS.rules()}
