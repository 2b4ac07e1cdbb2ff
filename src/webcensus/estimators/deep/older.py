"""The figures of `rsip` and `overlap`, each with the assumption that it rests on."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from duckdb import DuckDBPyConnection

from webcensus.errors import InputError
from webcensus.estimators.deep.figures import allowance_for
from webcensus.estimators.deep.units import SITE_VALUES, SITES_AND_CRAWLS, Counted
from webcensus.estimators.intervals import Z_95, Estimate, fraction, gamma
from webcensus.www import without_www


def scaled_up(values: Sequence[float], sample: int, population: int) -> Estimate:
    """The total from a simple random sample of addresses; `values` are those that are not zero."""
    seen = sum(values)
    weight = population / sample
    spread = (sum(value**2 for value in values) - seen**2 / sample) / max(1, sample - 1)
    low, high = gamma((weight - 1) * seen, population**2 * (1 - 1 / weight) * spread / sample, weight - 1)
    return Estimate(
        seen=round(seen),
        estimate=weight * seen,
        low=seen + low,
        high=seen + high,
        ci_low=seen + low,
        ci_high=seen + high,
    )


def from_overlap(first: int, second: int, both: int) -> Estimate:
    """Capture and recapture, with the usual log-normal interval on the number that neither listing has."""
    seen = first + second - both
    total = first * second / both
    unseen = total - seen
    variance = total * (first - both) * (second - both) / both**2
    factor = math.exp(Z_95 * math.sqrt(math.log1p(variance / unseen**2))) if unseen > 0 else 1.0
    return Estimate(
        seen=seen,
        estimate=total,
        low=seen + unseen / factor,
        high=seen + unseen * factor,
        ci_low=seen + unseen / factor,
        ci_high=seen + unseen * factor,
    )


class RsipFigures(TypedDict):
    design: str
    addresses: int
    sampled: int
    could_not_tell: int
    servers: Estimate
    sites: Estimate
    databases: Estimate
    forms: Estimate
    assumption: str


class OverlapFigures(TypedDict):
    first: int
    second: int
    both: int
    total: Estimate
    assumption: str


def rsip_figures(db: DuckDBPyConnection, settings: Mapping[str, Any]) -> RsipFigures:
    def total(select: str) -> Estimate:
        values = [value for (value,) in db.execute(select).fetchall() if value]
        return scaled_up(values, settings["sample"], settings["population"])

    def of_sites(value: str) -> Estimate:
        return total(f"SELECT {SITE_VALUES[value]} FROM {SITES_AND_CRAWLS} WHERE distinct_site")

    untold = total(
        "SELECT 1 FROM hosts LEFT JOIN deep_sites USING (host) WHERE coalesce(NOT told, could_not_tell)"
    )
    sites = of_sites(Counted.SITES)

    def with_untold(figure: Estimate, hidden: Estimate, each: float = 1.0) -> Estimate:
        return {**figure, "high": figure["high"] + (each * hidden["high"] if hidden["seen"] else 0)}

    def classified(counted: Counted) -> Estimate:
        figure, allowance = of_sites(counted), allowance_for(counted)
        sure = figure["low"] * fraction(of_sites(f"sure_{counted}")["estimate"], figure["estimate"])
        low, high = (
            allowance.fewest(sure, of_sites("other_forms")["estimate"]),
            allowance.most(figure["high"]),
        )
        per_site = figure["estimate"] / sites["estimate"] if sites["estimate"] else 1.0
        return with_untold(
            {**figure, "low": low, "high": high, "ci_low": low, "ci_high": high}, untold, per_site
        )

    return RsipFigures(
        design="rsip",
        addresses=settings["population"],
        sampled=settings["sample"],
        could_not_tell=untold["seen"],
        servers=with_untold(
            total("SELECT 1 FROM hosts WHERE site"),
            total("SELECT 1 FROM hosts WHERE could_not_tell AND NOT site"),
        ),
        sites=classified(Counted.SITES),
        databases=classified(Counted.DATABASES),
        forms=classified(Counted.FORMS),
        assumption="This assumes that each site has one address to itself, and answers on it under its bare "
        "address or its reverse-DNS name. Sites that share an address are missed, so on today's web the figures "
        "are far too low, and their bounds do not show it. The forms are the classifier's, unaudited.",
    )


def overlap_figures(first: set[str], second: set[str]) -> OverlapFigures:
    """Estimate the number of sites from two listings, in which `x` and `www.x` count as one site."""
    first = set(map(without_www, first))
    second = set(map(without_www, second))
    both = len(first & second)
    if not both:
        raise InputError(
            f"the listings have no site in common, so they show only that there are {len(first | second):,} "
            "or more: give longer listings of the same population"
        )
    return OverlapFigures(
        first=len(first),
        second=len(second),
        both=both,
        total=from_overlap(len(first), len(second), both),
        assumption="This assumes that the two listings are independent, and that every site has the same chance "
        "of being listed. Real listings favour the same well-known sites, so the figure is too low, and its "
        "bounds do not show it.",
    )
