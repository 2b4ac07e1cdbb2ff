"""Which values point to nobody."""

from collections.abc import Sequence

import duckdb
import pyarrow as pa
import pytest

from webcensus.estimators.safe_values import held_by, safe_values
from webcensus.facts.core.fact import fact
from webcensus.facts.core.observation import Observation
from webcensus.facts.core.registry import built_in
from webcensus.store.personal import Holds

FACTS = {column.name: each.declaration for each in built_in() for column in each.declaration.columns}


def safe(column: str, values: Sequence[object], domains: Sequence[str] = (), **others: list[str]) -> set[str]:
    """Three unrelated domains make a group."""
    domains = domains or [f"site{number}.test" for number in range(len(values))]
    with duckdb.connect() as db:
        db.register("hosts", pa.table({column: values, "domain": domains, **others}))
        return set(safe_values(db, "hosts", column, FACTS.get(column), 3))


@pytest.mark.parametrize(
    ("column", "ours", "theirs"),
    [
        ("vendor", ["Caddy", "(none)"], ["JaneDoe", "Caddy of Jane", "1.2"]),
        ("product", ["Apache httpd"], ["Jane's server"]),
        ("server", ["nginx/1.24.0", "cloudflare"], ["nginx/1.24.0 (Jane)", "nginx/0612345678"]),
        (
            "version",
            ["2.4.58", "1.25.3.1", "1.1.1k"],
            ["0612345678", "1.0-jane", "85.12.34.56", "6.12.34.56.78"],
        ),
        ("os_version", ["Ubuntu 22.04", "Windows XP", "13.2"], ["612345678.1"]),
        ("issuer", ["Let's Encrypt", "(not trusted)"], ["Jane Doe CA"]),
        ("declared_language", ["nl", "he"], ["jd"]),
        ("mail_provider", ["Google", "A user's label"], ["janedoe.example", "forgotten-hbf7hopet3i5"]),
        ("holder", [], ["Google", "1.2"]),
    ],
)
def test_a_rare_value_is_safe_only_as_our_own_label(column: str, ours: list[str], theirs: list[str]) -> None:
    assert safe(column, [*ours, *theirs, None]) == set(ours)


def test_one_persons_names_make_no_group() -> None:
    domains = [
        "janedoe.test",
        "janedoe.example",
        "janedoe.co.uk",
        "janedoe.test",
        "a.test",
        "b.test",
        "c.test",
    ]
    assert safe("holder", ["Jane"] * 4 + ["Firm"] * 3, domains) == {"Firm"}


def test_each_item_of_a_list_is_judged() -> None:
    lists = [["WordPress 6.4", "PHP 8-vendor"], ["PHP 8-vendor", "PHP jane"], ["PHP 8-vendor"], [], None]
    assert safe("technology_versions", lists) == {"WordPress 6.4", "PHP 8-vendor"}


def test_a_vendor_that_a_users_rule_named_is_a_label() -> None:
    evidence = ["banner names acme", "no rule knows the banner"]
    assert safe("vendor", ["Acme", "JaneDoe"], software_evidence=evidence) == {"Acme"}


def test_a_users_fact_holds_values_whatever_its_name() -> None:
    @fact(needs="page")
    def status(site: Observation) -> int:
        return len(site.title or "")

    assert held_by("status", status.declaration) is Holds.VALUE
    assert held_by("status", None) is Holds.LABEL
    assert held_by("vendor", FACTS["vendor"]) is Holds.VALUE
