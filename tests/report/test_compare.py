"""Comparisons of small `hosts` tables made by hand."""

import json
import math
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import pyarrow as pa
import pytest

from tests.report.surveys import FACTS, SCHEMA, blocked, dead, site, summary_of, undrawn, unresolved
from tests.report.test_figures import printed
from webcensus.errors import InputError
from webcensus.estimators.columns import Columns
from webcensus.estimators.compare.tables import Month, Request, compare_tables
from webcensus.estimators.intervals import Z_95
from webcensus.estimators.measures import Measure
from webcensus.facts.core.declaration import MIXED, Base
from webcensus.present.sections.changes import comparison, lead
from webcensus.results import compare
from webcensus.store import memory
from webcensus.store.database import open_database
from webcensus.store.manifest import Manifest

RUN = Manifest(
    "run",
    "2026-11-01",
    versions={"webcensus": "1", "rules": "a", "suffix_list": "b", "root_certificates": "c"},
    settings={"seed": "one", "method": "default"},
    network={"robots": "always", "scheme": "auto"},
)
RESEEDED = replace(RUN, settings={"seed": "two", "method": "default"})
COLUMNS = SCHEMA.append(pa.field("tcp_signature", pa.string()))


def compared(old, new, first=RUN, second=RUN, facts=FACTS, **asked):
    with tempfile.TemporaryDirectory() as spill, open_database(Path(spill)) as db:
        for name, rows in (("earlier", old), ("later", new)):
            db.from_arrow(pa.Table.from_pylist(rows, COLUMNS)).create(f"{name}_rows")
            db.execute(
                f"CREATE VIEW {name} AS SELECT *, NULL::INT AS structure_families, "
                f"NULL::INT AS content_families FROM {name}_rows"
            )
        months = (
            Month(manifest, Columns(db, name, facts, ["Registrar"]))
            for name, manifest in (("earlier", first), ("later", second))
        )
        return compare_tables(db, *months, Request(**asked))


def row(found, table, key):
    [match] = (each for each in found["by"][table] if each["key"] == key)
    return match


def figures(each):
    return tuple(each[name] for name in ("old", "new", "change", "low", "high"))


def crowd(drawn, names=1000, **columns):
    """An address of `names` sites, of which those numbered in `drawn` were visited."""
    size = (len(drawn), names)
    return [
        site(f"n{n}.com", drawn=size, **columns) if n in drawn else undrawn(f"n{n}.com", drawn=size)
        for n in range(names)
    ]


@pytest.mark.parametrize("slice_names", [2, 1000])
def test_two_censuses_give_exact_changes_with_the_list_apart(monkeypatch, slice_names):
    monkeypatch.setattr(memory, "slice_rows", lambda: slice_names)
    old = [site("same.com"), site("turns.com"), site("dies.com"), site("dropped.com"), dead("wakes.com")]
    new = [site("same.com"), site("turns.com", vendor="Caddy"), dead("dies.com"), site("wakes.com")]
    found = compared(old, [*new, site("a.com", vendor="Caddy"), site("b.com", vendor="Caddy")])
    nginx, caddy = row(found, "vendor", "nginx"), row(found, "vendor", "Caddy")
    assert (figures(nginx), nginx["on_both_lists"], nginx["from_list"]) == ((4, 2, -2, -2, -2), -1, -1)
    assert (figures(caddy), caddy["on_both_lists"], caddy["from_list"]) == ((0, 3, 3, 3, 3), 1, 2)
    assert figures(caddy["share"]) == (0, 60, 60, 60, 60)
    assert found["names"] == {"old": 5, "new": 6, "added": 2, "removed": 1}
    assert [found["turnover"][each] for each in ("new", "gone", "switched")] == [3, 2, 1]
    assert found["switches"]["vendor"] == [{"from": "nginx", "to": "Caddy", "sites": 1, "seen": 1}]
    assert json.loads(json.dumps(found, allow_nan=False)) == found


def test_what_we_could_not_tell_widens_and_is_neither_gone_nor_switched():
    old = [site("a.com"), site("b.com"), site("c.com", vendor="Caddy"), unresolved("never.com")]
    new = [unresolved("a.com"), blocked("b.com", vendor="Cloudflare"), *old[2:]]
    found = compared(old, new)
    assert figures(found["sites"]) == (3, 2, -1, -1, 0)
    assert (found["sites"]["ci_low"], found["sites"]["ci_high"], found["sites"]["news"]) == (-1, -1, False)
    assert figures(row(found, "category", "content")) == (3, 1, -2, -2, 0)
    assert figures(row(found, "vendor", "Caddy")) == (1, 1, 0, 0, 0)
    assert not row(found, "vendor", "Caddy")["share"]["news"]
    assert not any(found["turnover"].values())
    assert found["could_not_tell"] == {"old": 1, "new": 2, "both": 1}
    assert figures(compared(new, old)["sites"]) == (2, 3, 1, 0, 1)


def test_a_site_that_was_unreachable_or_only_relabelled_has_not_switched():
    old = [site(f"{name}.com", network="A") for name in ("down", "relabelled", "moved")]
    new = [
        dead("down.com", ip="192.0.2.9", network="B"),
        site("relabelled.com", network="C"),
        site("moved.com", ip="192.0.2.9", network="B"),
    ]
    assert compared(old, new)["switches"] == {
        "vendor": [],
        "network": [{"from": "A", "to": "B", "sites": 1, "seen": 1}],
    }


def test_a_sample_against_itself_has_the_summarys_figures_and_no_news():
    rows = [*crowd(range(70)), site("own.org", ip="192.0.2.2", vendor="Caddy")]
    rows += [
        site(f"www.n{n}.com", drawn=(70, 1000)) for n in range(30)
    ]  # more weight than the list has names
    found, summary = compared(rows, rows), summary_of(rows)
    assert list(found["by"]) == list(summary["by"])
    for table, expected in summary["by"].items():
        assert {each["key"]: each["new"] for each in found["by"][table]} == pytest.approx(
            {each["key"]: each["sites"]["estimate"] for each in expected}
        )
        assert not any(each["change"] or each["news"] or each["share"]["news"] for each in found["by"][table])
    assert (found["swings"], found["warnings"]) == ([], [])


def test_a_switch_weighs_by_its_chance_of_being_in_both_samples():
    old = crowd(range(200))
    paired = compared(old, crowd(range(100), vendor="Caddy"))
    assert paired["switches"]["vendor"] == [{"from": "nginx", "to": "Caddy", "sites": 1000, "seen": 100}]
    apart = compared(old, crowd(range(180, 280), vendor="Caddy"), second=RESEEDED)
    assert apart["switches"]["vendor"] == [{"from": "nginx", "to": "Caddy", "sites": 1000, "seen": 20}]
    sparse = compared(crowd(range(20)), crowd(range(19, 39), vendor="Caddy"), second=RESEEDED)
    assert sparse["switches"]["vendor"] == []
    assert "too few of 1,000 names" in sparse["warnings"][-1]


def mixed_crowd(drawn, names=1000, turned=()):
    """Every fourth name runs Caddy, as do those `turned`. Every third is of another registrar."""
    rows = crowd(drawn, names)
    for n, each in enumerate(rows):
        each["Registrar"] = "Small" if n % 3 == 0 else "Large"
        if each["site"] and (n % 4 == 0 or n in turned):
            each |= {"vendor": "Caddy", "category": "parked"}
    return rows


def half_width(moved):
    return (moved["ci_high"] - moved["ci_low"]) / 2


def test_one_seed_cancels_the_noise_that_two_seeds_add():
    rows = mixed_crowd(range(100))
    assert half_width(row(compared(rows, rows), "vendor", "Caddy")) == pytest.approx(
        Z_95 * math.sqrt(2 * 10**2)
    )
    variance = 2 * 100 * 0.9 * 10**2 * 0.25 * 0.75
    apart = row(compared(rows, rows, second=RESEEDED), "vendor", "Caddy")
    assert half_width(apart) == pytest.approx(Z_95 * math.sqrt(variance + 2 * 10**2))


@pytest.mark.parametrize(
    ("asked", "table", "key", "registrars"),
    [
        ({}, "vendor", "Caddy", ("Small", "Large")),
        ({"where": ["Registrar = 'Small'"]}, "vendor", "Caddy", ("Small",)),
        ({"by": ["registrar"], "where": ["vendor = 'Caddy'"]}, "Registrar", "Small", ("Small",)),
    ],
)
def test_the_variance_is_that_of_each_familys_residuals(asked, table, key, registrars):
    months = mixed_crowd(range(200)), mixed_crowd(range(125), turned=range(20))
    residuals = []
    for month, weight in zip(months, (5, 8), strict=True):
        drawn = [
            (each["Registrar"] in registrars, each["vendor"] == "Caddy") for each in month if each["sampled"]
        ]
        mean = fmean(y for _, y in drawn)
        residuals.append([weight * x * (y - mean) for x, y in drawn])
    old, new = residuals
    variance = 0.8 * sum(z**2 for z in old) + 0.875 * sum(z**2 for z in new)
    variance -= 2 * 0.8 * sum(z1 * z2 for z1, z2 in zip(old, new, strict=False))
    found = row(compared(*months, **asked), table, key)
    missed = math.sqrt(((half_width(found) / Z_95) ** 2 - variance) / 2)
    assert 5 < missed < 8  # the weight of one family, between those of the two months


def test_what_the_list_itself_tells_is_exact():
    old, new = mixed_crowd(range(100)), mixed_crowd(range(100), names=1003)
    found = compared(old, new, by=["registrar"], measures=[Measure.REGISTRATIONS, Measure.SITES])
    small = row(found, "Registrar", "Small")
    assert (figures(small), small["from_list"]) == ((334, 335, 1, 1, 1), 1)
    assert half_width(small["share"]) == 0
    assert found["among"]["Registrar"] == "registrations"
    assert all(half_width(each) > 0 for each in found["by_measure"]["sites"]["Registrar"])


def test_a_table_has_the_same_intervals_whichever_others_are_compared():
    rows = mixed_crowd(range(100))
    # The tables of content sites are compared apart from the others, which leaves a gap among those.
    [system] = (fact for fact in FACTS if fact.name == "system")
    columns = tuple(
        replace(column, heading="OS") if column.name == "os" else column for column in system.columns
    )
    facts = [
        replace(fact, among=Base.CONTENT_SITES, columns=columns) if fact is system else fact for fact in FACTS
    ]
    usual, found = (compared(rows, rows, second=RESEEDED, facts=given) for given in (FACTS, facts))
    assert found["among"] == {"os": "content_sites"}
    assert found["by"] | {"os": []} == usual["by"] | {"os": []}
    assert half_width(row(found, "category", "parked")) == half_width(row(found, "vendor", "Caddy")) > 100


def test_slices_give_the_intervals_of_one_piece(monkeypatch):
    old, new = crowd(range(200)), crowd(range(100), vendor="Caddy")
    whole = compared(old, new)
    monkeypatch.setattr(memory, "slice_rows", lambda: 140)
    assert compared(old, new) == whole


def test_a_swing_names_its_networks():
    networks = ["Big"] * 8 + ["Small"] * 2
    old = [site(f"n{n}.com", vendor="Apache", network=name) for n, name in enumerate(networks)]
    swings = compared(old, [each | {"vendor": "nginx"} for each in old])["swings"]
    assert {each["key"]: [tuple(it.values()) for it in each["networks"]] for each in swings} == {
        "nginx": [("Big", 8, 0.8, 0.8), ("Small", 2, 0.2, 0.2)],
        "Apache": [("Big", -8, 0.8, 0.8), ("Small", -2, 0.2, 0.2)],
    }


def told(old, new):
    """The lead of the report, and all that the terminal prints. A site is given as its vendor and its network."""
    found = compared(
        *(
            [site(f"n{n}.com", vendor=vendor, network=network) for n, (vendor, network) in enumerate(month)]
            for month in (old, new)
        )
    )
    return "".join(lead(found).phrases[1:]), printed(comparison(found), 160)


@pytest.mark.parametrize(
    ("gains", "losses", "is_named"),
    [("AAABBB", "", False), ("AAAABBBBC", "DDDD", False), ("AAAABB", "", True)],
)
def test_a_cause_is_named_only_where_it_has_over_half(gains, losses, is_named):
    old = [("nginx", network) for network in gains] + [("Apache", network) for network in losses]
    new = [("Apache", network) for network in gains] + [("nginx", network) for network in losses]
    sentence, terminal = told(old, new)
    assert ("Apache gained the most sites, 6, most of them hosted by A." in sentence) == is_named
    assert ("most of them" in sentence, "Mostly at" in terminal, " at the hoster A" in terminal) == (
        is_named,
    ) * 3


def test_a_tie_is_a_tie():
    sentence, _ = told([("nginx", "A")] * 4, [("Apache", "A"), ("Caddy", "A")] * 2)
    assert "Apache and Caddy each gained 2 sites, and none gained more." in sentence
    assert "gained the most" not in sentence
    assert "nginx lost the most sites, 4" in sentence


def test_a_table_shows_the_95_percent_interval_unless_much_could_not_be_told():
    old = [site(f"n{n}.com") for n in range(20)]

    def terminal(lost):
        new = [*(unresolved(each["host"]) for each in old[:lost]), *old[lost:]]
        return printed(comparison(compared(old, new)), 160)

    assert "may move any row's change by up to 2 sites more" in terminal(2)
    assert "over a quarter of the table: up to 8 sites" in terminal(8)


def test_nothing_that_rests_on_changed_rules_is_compared():
    rows = [site("a.com")]
    facts = [replace(fact, version=MIXED) if fact.name == "category" else fact for fact in FACTS]
    found = compared(rows, rows, facts=facts, by=["category = 'content' AS is_real", "vendor || '!'"])
    assert (found["by"]["category"], found["by"]["is_real"]) == ([], [])
    assert [each["key"] for each in found["by"]["vendor || '!'"]] == ["nginx!"]
    for asked in ({"where": ["category = 'content'"]}, {"measures": [Measure.CONTENT_SITES]}):
        with pytest.raises(InputError, match="did not read alike"):
            compared(rows, rows, facts=facts, **asked)


@pytest.mark.parametrize(
    ("changed", "what", "table"),
    [
        ({"versions": RUN.versions | {"webcensus": "2"}}, "program", "sites"),
        ({"versions": RUN.versions | {"suffix_list": "z"}}, "suffix list", "suffix"),
        ({"versions": RUN.versions | {"root_certificates": "z"}}, "root certificates", "https"),
        ({"network": RUN.network | {"ca_file": "/own.pem"}}, "root certificates", "certificate"),
        ({"ip_dbs": [{"path": "x", "sha256": "ab"}]}, "address database", "country"),
        ({"network": RUN.network | {"robots": "crawl"}}, "--robots", "category"),
        ({"network": RUN.network | {"scheme": "http"}}, "--scheme", "sites"),
        ({"command": "import", "network": {}, "settings": {}}, "command", "sites"),
    ],
)
def test_other_conditions_are_flagged(changed, what, table):
    found = compared([site("a.com")], [site("a.com")], second=replace(RUN, **changed))
    [difference] = found["differences"]
    assert difference["what"] == what
    assert table in difference["tables"]
    assert what in found["warnings"][0]


def test_another_os_capture_and_reversed_dates_are_flagged():
    old, new = ([site("a.com", tcp_signature=each)] for each in ("ttl=64 win=1", "win=1"))
    capture, dates = compared(old, new, second=replace(RUN, date="2026-10-01"))["warnings"]
    assert "OS capture" in capture
    assert "is dated after" in dates


def test_surveys_without_sites_compare():
    assert figures(compared([], [])["sites"]) == (0, 0, 0, 0, 0)
    assert not row(compared([dead("a.com")], [site("a.com")]), "vendor", "nginx")["share"]["news"]


@pytest.mark.parametrize(
    ("manifest", "cause"), [(RUN, "not finished"), (Manifest("rsip", ""), "runs and imports")]
)
def test_a_folder_that_cannot_be_compared_is_refused(tmp_path, manifest, cause):
    (tmp_path / "survey.json").write_text(manifest.to_json())
    with pytest.raises(InputError, match=cause):
        compare(tmp_path, tmp_path)
