"""The fact `technologies`."""

from typing import NamedTuple

from webcensus.facts.core.fact import fact, ruled_by, titled, with_labels
from webcensus.facts.core.observation import Observation
from webcensus.facts.technologies.matcher import Places, matcher
from webcensus.facts.technologies.rules import TECHNOLOGIES, TechnologyKind

_HEADINGS = {
    "cms": "CMS",
    "shop": "Shop platform",
    "technologies": "Technology",
    "technology_kinds": "Kind of technology",
}


class Technologies(NamedTuple):
    cms: str | None
    cms_version: str | None
    shop: str | None
    technologies: list[str]
    technology_kinds: list[str]
    technology_versions: list[str]
    technology_evidence: list[str]


@ruled_by(TECHNOLOGIES)
@titled(technology_versions="Versions", technology_evidence="Signs")
@with_labels(cms={"(none)": "(none found)"}, shop={"(none)": "(none found)"})
@fact(needs="page", label=_HEADINGS, among="content_sites", none="(none)", version="1")
def technologies(site: Observation) -> Technologies:
    """Of several platforms of one kind, the one with the surest sign is the site's."""
    front, *framed = site.pages
    found = matcher().find([Places(front, [site.headers]), *map(Places, framed)])
    cms = next((it for it in found if it.kind in (TechnologyKind.CMS, TechnologyKind.SITE_BUILDER)), None)
    shop = next((it.name for it in found if it.kind is TechnologyKind.SHOP), None)
    found.sort(key=lambda it: it.name.casefold())
    return Technologies(
        cms.name if cms else None,
        cms.version if cms else None,
        shop,
        [it.name for it in found],
        sorted({it.kind.value for it in found}),
        [f"{it.name} {it.version}" for it in found if it.version],
        [f"{it.name}: {it.evidence}" for it in found],
    )
