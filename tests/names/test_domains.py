import re
from pathlib import Path

import pytest
from publicsuffixlist import PSLFILE, PublicSuffixList

from webcensus.names.clean import public_suffix, registrable_domain, split_name, suffix_list_version


@pytest.mark.parametrize(
    ("name", "domain", "suffix", "key"),
    [
        ("example.com", "example.com", "com", "example"),
        ("a.b.example.com", "example.com", "com", "example"),
        ("www.example.co.uk", "example.co.uk", "co.uk", "example"),
        ("docs.example.github.io", "example.github.io", "github.io", "example"),
        ("www.example.unlisted", "example.unlisted", "unlisted", "example"),
        ("www.example.anything.ck", "example.anything.ck", "anything.ck", "example"),
        ("a.www.ck", "www.ck", "ck", "www"),
        ("www.example.xn--55qx5d.cn", "example.xn--55qx5d.cn", "xn--55qx5d.cn", "example"),
        ("gov.ru", "gov.ru", "ru", "gov"),
        ("www.gov.uk", "gov.uk", "uk", "gov"),
        ("assets.www.gov.uk", "gov.uk", "uk", "gov"),
        ("www.github.io", "github.io", "io", "github"),
        ("www.com", "www.com", "com", "www"),
        ("s3.amazonaws.com", "s3.amazonaws.com", "amazonaws.com", "s3"),
    ],
)
def test_a_name_is_split_at_its_public_suffix(name, domain, suffix, key):
    parts = split_name(name)
    assert (parts.domain, parts.suffix, parts.key) == (domain, suffix, key)


@pytest.mark.parametrize("host", ["192.0.2.1", "2001:db8::1", "[::ffff:192.0.2.1]", "localhost", "", ".."])
def test_an_odd_host_is_its_own_domain(host):
    assert split_name(host) == (host, "", host)


def test_every_rule_agrees_with_the_library():
    library = PublicSuffixList()
    lines = Path(PSLFILE).read_text(encoding="utf-8").splitlines()
    rules = [line.lstrip("!").replace("*", "any") for line in lines if line and not line.startswith("//")]
    assert len(rules) > 5000
    for rule in rules:
        suffix = rule.encode("idna").decode()
        for name in (suffix, f"a.{suffix}", f"b.a.{suffix}", suffix.split(".", 1)[-1]):
            assert registrable_domain(name) == (library.privatesuffix(name) or name)
            assert public_suffix(name) == library.publicsuffix(name)


def test_the_list_has_a_dated_version():
    assert re.match(r"20\d\d-\d\d-\d\d", suffix_list_version())
