"""Domains whose records are another's: the tenants of a platform, and an alias."""

import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import webcensus
from tests.scenarios import Result, addresses, run_in
from webcensus.lab import Lab, Site, World, Zone
from webcensus.lab.world import Host

SITES = ["strict.test", "lax.test", "a.github.io", "a.myshopify.com"]
ALIASES = ["alias.test", "dangling.test"]
TABLES = ("dns_operator", "dnssec", "mail", "mail_provider", "spf", "dmarc", "dns_operator_country")


@pytest.fixture(scope="module")
def surveyed(tmp_path_factory):
    world = World(
        zones={
            "strict.test": Zone(("kim.ns.cloudflare.com",), dmarc="v=DMARC1; p=reject"),
            "lax.test": Zone(("ns.lax.test",), dmarc="v=dmarc1; p=reject"),
        }
    )
    for name, address in zip(SITES, addresses(), strict=False):
        world.add(name, address, Site())
    world.hosts |= {"alias.test": Host(cname="lax.test"), "dangling.test": Host(cname="gone.test")}
    world.hosts["idle.github.io"] = Host()
    with Lab(world) as lab:
        names = [*SITES, *ALIASES, "idle.github.io"]
        return run_in(lab, tmp_path_factory.mktemp("tenants"), names, ask="dns", workers=1), lab.log.queries


def dmarc_shares(survey):
    return {row["key"]: row["registrations"]["share"] for row in survey.summary()["by"]["dmarc"]}


def test_a_tenant_is_not_asked_for_records(surveyed):
    result, queries = surveyed
    asked = {query.name for query in queries if query.type in ("NS", "DS", "MX", "TXT")}
    assert {name.rpartition(".")[2] for name in asked} == {"test"}
    assert result.facts("a.github.io", *TABLES, "_inconclusive_facts") == (*[None] * len(TABLES), [])
    assert result.facts("idle.github.io", "use") == ("Errors",)


def test_no_table_of_dns_or_mail_counts_a_tenant(surveyed):
    survey = surveyed[0].survey
    summary = survey.summary()
    assert summary["registrations"] == 7
    for table in TABLES:
        assert sum(row["registrations"]["estimate"] for row in summary["by"][table]) == 4
    rows = webcensus.estimate(survey.path, by="dmarc = 'reject'", count="registrations").to_pylist()
    assert sorted(row["share"] for row in rows) == [0.25, 0.75]
    changes = webcensus.compare(survey.path, survey.path)
    assert {row["key"]: row["share"]["new"] / 100 for row in changes["by"]["dmarc"]} == dmarc_shares(survey)
    assert changes["totals"]["registrations"]["new"] == 7


def test_nor_in_a_survey_that_has_asked_for_their_records(surveyed, tmp_path):
    old = shutil.copytree(surveyed[0].survey.path, tmp_path / "old")

    def edit(path, change):
        table = pq.read_table(path)
        pq.write_table(pa.Table.from_pylist(change(table.to_pylist()), table.schema), path)

    answer = {"host": "a.github.io", "step": 2, "ns": [], "ds": [], "mx": [], "spf": [], "dmarc": []}
    edit(min((old / "domain_answers").iterdir()), lambda rows: [*rows, answer])
    edit(old / "hosts.parquet", lambda rows: [row | {"dmarc": row["dmarc"] or "absent"} for row in rows])
    expected = {"absent": 0.75, "reject": 0.25}
    assert dmarc_shares(webcensus.Survey(old)) == expected
    assert webcensus.Survey(old).summary(where="dmarc = 'absent'")["registrations"] == 3
    analysed = webcensus.analyse(old, workers=1, report=False)
    assert dmarc_shares(analysed) == expected
    assert Result(analysed, None).facts("a.github.io", "dmarc", "dnssec") == (None, None)


@pytest.mark.parametrize("name", ALIASES)
def test_an_alias_hides_its_dns_operator(surveyed, name):
    operator, not_told = surveyed[0].facts(name, "dns_operator", "_inconclusive_facts")
    assert operator is None
    assert "dns_operator" in not_told
