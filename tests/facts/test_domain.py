"""A domain's records, as receivers read them, and who runs its servers."""

import pytest

from webcensus.facts.core.observation import Observation, Records
from webcensus.facts.domain import dmarc_policy, dns_operator, mail, spf_policy
from webcensus.names.clean import is_tenant

TEN = " ".join(f"a:h{n}.test" for n in range(10))
SPF = {
    "fail": [
        "-ALL",
        "  mx   -all ",
        "ip4:192.0.2.7 ip4:192.0.2.0/24 ip6:2001:DB8::/128 ip6:::ffff:192.0.2.1 -all",
        "a/24 a//64 mx:m.test./32//0 ptr ?ptr:x.test include:_spf.x.xn--p1ai -all",
        "exists:%{ir}.%{l1r+-}._spf.%{d2} include:%{i}._ip.%%%_%-.x.test -all",
        "-all exp=why.%{d} ra=postmaster ra= all=x",
        "-all +all",
        "redirect=x.test -all",
        f"{TEN} ip4:192.0.2.1 exp=x.test -all",
        f"{TEN} -all mx include:own.test redirect=x.test",
    ],
    "softfail": ["~all -all"],
    "neutral": ["", "mx", "?all", "include=x.test"],
    "pass": ["all", "+all"],
    "redirect": ["Redirect=x.test mx"],
    "invalid": [
        *(
            "ip:192.0.2.7 -all",
            "ipv4:192.0.2.7 -all",
            "192.0.2.7 -all",
            "-all junk",
            "-all;",
            '-all"',
            "--all",
        ),
        *("include: x.test -all", "include -all", "include:x.test-all/24", "all:x.test", "- all", "a: -all"),
        *("mx\t-all", "-all\n", "mx\N{NO-BREAK SPACE}-all", "\N{EN DASH}all", "a:\N{KELVIN SIGN}.test"),
        *("ip4:192.0.2", "ip4:192.0.2.256", "ip4:192.0.02.1", "ip4:x.test", "ip6:192.0.2.1", "ip6:1::2::3"),
        *("ip4:192.0.2.1/33", "ip4:192.0.2.1/08", "ip6:::1/129", "ip6:::1//64", "a/33", "mx//129", "ptr/24"),
        *("a:192.0.2.1", "a:localhost", "a:x.-test", "include:x..test", f"include:{'x' * 64}.test"),
        *("exists:%{x}.test", "exists:%{c}.test", "exists:%{d0}.test", "exists:%d.test", "note=100%"),
        *("redirect=x.test redirect=x.test", "exp=x.test exp=y.test -all", "redirect=", "redirect:x.test"),
        *("-redirect=x.test", "1x=y", "v=spf1 -all -", "include:OWN.test. -all", "redirect=own.test"),
        *(f"{TEN} {term}" for term in ("a -all", "mx", "ptr", "exists:x.test", "include:x.test")),
        f"redirect=x.test {TEN}",
    ],
}
RUA = "rua=mailto:a@x.test"
DMARC = {
    "reject": [
        *(
            "p=reject",
            " P = Reject ;",
            "sp=none; np=none;p=reject",
            "p=reject; p=reject",
            "p=reject;; junk; x=y",
        ),
        *("p=reject; pct=100", "p=reject; pct=1", "p=reject; pct=", "p=reject; pct=0%", "p=reject; t=n"),
        *("p=reject; t=yes", "p=reject; adkim=x; rua=nobody"),
    ],
    "quarantine": ["p=quarantine", "p=reject; pct=0", "T=Y; p=reject", "p=reject; pct=00; t=y"],
    "none": [
        *("p=none", "p=none; t=y", "p=quarantine; pct=0", "p=quarantine; t=y"),
        *(RUA, f"p=block; {RUA}", f"p=reject; sp=x; {RUA}", "p=; rua=nobody, mailto:a@x.test!10m"),
    ],
    "absent": [
        *("", "p=block", "p=re ject", f"p=reject {RUA}", "p=x; rua=a@x.test", "p=x; rua="),
        *("p=reject; sp=x", "p=reject; np=x", "p=reject; p=none"),
    ],
}


@pytest.mark.parametrize("policy", SPF)
def test_spf(policy):
    found = {terms: spf_policy([f"v=spf1 {terms}"], "own.test") for terms in SPF[policy]}
    assert found == dict.fromkeys(SPF[policy], policy)


@pytest.mark.parametrize("policy", DMARC)
def test_dmarc(policy):
    found = {tags: dmarc_policy([f"v=DMARC1;{tags}"]) for tags in DMARC[policy]}
    assert found == dict.fromkeys(DMARC[policy], policy)


@pytest.mark.parametrize(
    ("records", "policy"),
    [
        ([], "absent"),
        (["v=dmarc1; p=reject"], "absent"),
        (["v=DMARC1 p=reject"], "absent"),
        (["p=reject; v=DMARC1"], "absent"),
        (["v=DMARC1; p=reject", "v=DMARC1; p=none"], "absent"),
        (["V = DMARC1 ; p=reject", "v=dmarc1; p=none"], "reject"),
    ],
)
def test_dmarc_needs_exactly_one_record_of_its_version(records, policy):
    assert dmarc_policy(records) == policy


def with_records(**records):
    return Observation(domain="own.test", records=Records(records))


@pytest.mark.parametrize(
    ("host", "operator"),
    [
        ("mx.zoho.eu", "Zoho"),
        ("mx.zoho.com.au", "Zoho"),
        ("ns-1.awsdns-07.co.uk", "Amazon"),
        ("smtp.google.com", "Google"),
        ("zoho.myfirm.test", "myfirm.test"),
        ("zoho.own.test", "own.test"),
        ("mx.zoho.myfirm.co.uk", "myfirm.co.uk"),
        ("awsdns-1.myfirm.test", "myfirm.test"),
        ("zoho.github.io", "zoho.github.io"),
        ("mx.myzoho.com", "myzoho.com"),
        ("mx.google.com.myfirm.test", "myfirm.test"),
    ],
)
def test_an_operator_is_known_by_the_end_of_the_name(host, operator):
    assert mail(with_records(mx=[f"10 {host}"])).mail_provider == operator
    assert dns_operator(with_records(ns=[host])) == operator


@pytest.mark.parametrize(
    ("servers", "operator"),
    [
        ({"nsone.net": 4, "squarespacedns.com": 4}, "Squarespace"),
        ({"nsone.net": 4}, "NS1"),
        ({"awsdns-01.com": 1, "awsdns-02.org": 1, "reseller.test": 2}, "reseller.test"),
        ({"backup.test": 2, "own.test": 2}, "own.test"),
        ({"cloudflare.com": 2, "own.test": 1}, "Cloudflare"),
    ],
)
def test_a_tie_goes_to_the_operator_nearest_to_the_holder(servers, operator):
    hosts = [f"ns{n}.{domain}" for domain, count in servers.items() for n in range(count)]
    assert dns_operator(with_records(ns=hosts)) == operator


def test_a_platform_has_tenants_and_a_registry_has_none():
    tenants = ["a.github.io", "a.myshopify.com", "a.b.compute.amazonaws.com", "a.beep.pl"]
    others = ["github.io", "a.test", "a.co.uk", "a.b.ck", "a.msk.ru", "a.de.com", "a.poznan.pl", "192.0.2.1"]
    assert list(filter(is_tenant, tenants + others)) == tenants
