"""Platforms, languages, HTTPS, DNS and mail, from the lab's truth to each output."""

import shutil
from collections import Counter
from itertools import islice

import pytest

import webcensus
from tests.report.pages import Report
from tests.scenarios import Result, cli, count_of, exactly, run_in
from webcensus.lab import Lab, build_months

pytestmark = pytest.mark.long

ASKING = {"method": "census", "ask": ["dns", "http"]}


@pytest.fixture(scope="module")
def months(tmp_path_factory):
    made = []
    for month in islice(build_months(900), 2):
        folder, seeded = tmp_path_factory.mktemp("month"), month.seeded
        (folder / "as.tsv").write_text(seeded.address_table)
        with Lab(seeded.world) as lab:
            options = ASKING | {"date": f"2026-0{month.number + 1}", "ip_db": folder / "as.tsv"}
            made.append((seeded, run_in(lab, folder, seeded.names, **options)))
    return made


@pytest.fixture(scope="module")
def figures(months):
    old, new = (result.survey for _, result in months)
    return new.summary(), webcensus.compare(old.path, new.path)


def true_counts(seeded, column, base):
    makeup, planted = seeded.makeup(), seeded.planted.values()
    if base == "registrations":
        units = {it.domain: it for it in planted}
    else:
        units = {(it.address, it.content): it for it in planted if it.content}
    values = ((makeup[it.name][column], it.domain) for it in units.values())
    return Counter(
        key
        for value, domain in values
        for key in (
            value or [None] if isinstance(value, list) else ["(its own)" if value == domain else value]
        )
    )


def key_of(value):
    return "(none)" if value is None else str(value).lower() if isinstance(value, bool) else value


@pytest.mark.parametrize("month", [0, 1])
def test_a_census_equals_the_truth_for_each_name(months, month):
    seeded, result = months[month]
    makeup = seeded.makeup()
    assert {name: {it: result.hosts[name][it] for it in truth} for name, truth in makeup.items()} == makeup
    for column in (
        "cms",
        "shop",
        "language",
        "https",
        "hsts",
        "tls_version",
        "issuer",
        "http_version",
        "dmarc",
    ):
        assert len({it[column] for it in makeup.values() if column in it}) > 1, column


@pytest.mark.parametrize(
    "column", ["cms", "technologies", "language", "dnssec", "dns_operator", "mail_provider"]
)
def test_the_summary_and_the_comparison_count_the_right_base(months, figures, column):
    (before, _), (after, _) = months
    summary, changes = figures
    base = summary["among"][column]
    first, second = (
        {key_of(key): n for key, n in true_counts(it, column, base).items()} for it in (before, after)
    )
    assert {row["key"]: n for row in summary["by"][column] if (n := row[base]["estimate"])} == second
    assert {row["key"]: (row["old"], row["new"]) for row in changes["by"][column]} == {
        key: (first.get(key, 0), second.get(key, 0)) for key in first | second
    }
    assert changes["among"][column] == base


def test_switches_are_those_that_were_planted(months, figures):
    (before, old), (after, new) = months
    found = figures[1]["switches"]
    first, second = before.makeup(), after.makeup()
    for column in ("cms", "dmarc"):
        pairs = [(first[it].get(column, ...), second[it].get(column, ...)) for it in first.keys() & second]
        switched = Counter((key_of(a), key_of(b)) for a, b in pairs if a != b and ... not in (a, b))
        assert {(it["from"], it["to"]): it["sites"] for it in found[column]} == switched != {}
    assert "Content sites that switched CMS" in cli("compare", old.survey.path, new.survey.path).stdout


def test_concentration_and_the_report(months):
    (_, old), (seeded, new) = months
    operators = true_counts(seeded, "dns_operator", "registrations")
    del operators[None]
    whole, _ = operators.total(), operators.pop("(its own)")
    markets = {it["column"]: it for it in new.survey.summary()["concentration"]}
    assert list(markets) == ["network", "dns_operator", "mail_provider"]
    for top in (1, 3, 10):
        share = sum(n for _, n in operators.most_common(top)) / whole
        assert markets["dns_operator"][f"top_{top}"] == pytest.approx(
            dict.fromkeys(["estimate", "low", "high", "ci_low", "ci_high"], share)
        )
    report = Report.of(old.survey, new.survey)
    signed = true_counts(seeded, "dnssec", "registrations")
    [row] = [it for it in report.rows("fact-dnssec") if it["dnssec"] == "true"]
    assert float(row["percent"]) == pytest.approx(100 * signed[True] / signed.total(), abs=0.001)
    assert report.rows("trend-fact-dnssec")[-1]["true_percent"] == row["percent"]
    heads = [it for it in new.hosts.values() if it["heads_domain"]]
    assert {it["domain"]: it["use_detail"] for it in heads} == seeded.uses()
    mail_only = Counter(seeded.uses().values())["mail_only"]
    uses = {it["use"]: float(it["domains"]) for it in report.rows("domains") if it["level"] == "class"}
    assert uses["Mail only"] == mail_only > 0
    assert Counter(it["use"] for it in heads) == {use: n for use, n in uses.items() if n}


@pytest.mark.long
def test_an_analysis_gives_the_same_in_slices(months, tmp_path, monkeypatch):
    monkeypatch.setattr("webcensus.store.memory.slice_rows", lambda: 400)
    result = months[0][1]
    again = webcensus.analyse(shutil.copytree(result.survey.path, tmp_path / "copy"), report=False)
    assert Result(again, None).hosts == result.hosts
    assert count_of(again.summary()["by"]["dnssec"][0]["registrations"]) == exactly(
        max(true_counts(months[0][0], "dnssec", "registrations").values())
    )
