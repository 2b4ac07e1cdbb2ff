"""The domains that a platform hands out under its own, such as `a.github.io`. They have no DNS or mail of their own."""

from functools import cache, lru_cache
from pathlib import Path

from publicsuffixlist import PSLFILE

from webcensus.erasures import and_parents
from webcensus.names.clean import split_name

# The private section of the Public Suffix List also has registries, which delegate their names as any other does.
# It does not say which they are. Each of these stands for all the suffixes of its owner.
_REGISTRIES = """
    bielsko.pl biz.ng co.ca co.com co.krd co.nl co.scot co.ua eu.org gda.pl gov.de gov.nl gov.ru gov.scot hk.com in.net
    it.com krakow.pl lodz.pl ltd.ua lublin.pl net.ru priv.at spb.ru torun.pl uk.com us.org v.ua za.net
"""


def is_tenant(domain: str) -> bool:
    return domain.count(".") > 1 and has_tenants(split_name(domain).suffix)


@lru_cache(maxsize=2**12)
def has_tenants(suffix: str) -> bool:
    return "." in suffix and not _platforms().isdisjoint(and_parents(suffix))


@cache
def _platforms() -> set[str]:
    private = Path(PSLFILE).read_text(encoding="utf-8").partition("===BEGIN PRIVATE DOMAINS===")[2]
    registries = set(_REGISTRIES.split())
    platforms: set[str] = set()
    for of_owner in private.split("\n\n"):
        rules = {line.removeprefix("*.") for line in of_owner.splitlines() if line and line[0] != "/"}
        if rules.isdisjoint(registries):
            platforms.update(rule if rule.isascii() else rule.encode("idna").decode() for rule in rules)
    return platforms
