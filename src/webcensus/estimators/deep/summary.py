"""The deep-web survey's figures, which are the object `deep` of `summary --json`."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypedDict, cast

import numpy as np
from duckdb import DuckDBPyConnection

from webcensus.estimators.audit.sample import FEWEST_LABELS
from webcensus.estimators.cells.questions import Population, Scope
from webcensus.estimators.deep.figures import DeepEstimate, Found
from webcensus.estimators.deep.placing import Placing
from webcensus.estimators.deep.sample import STRATA
from webcensus.estimators.deep.tables import DeepTable
from webcensus.estimators.deep.units import STALE_WARNING, Counted, Units, read_units
from webcensus.estimators.intervals import Share
from webcensus.options.commands import Design
from webcensus.store.stale import DEEP_BASIS
from webcensus.store.tables import HOSTS

FEWEST_ADDRESSES = 30
_ROUGH_EXCESS = 0.15  # the part of a `rough` size that may be too much. In the lab it was at most 0.12.
_STRATUM_NAMES = (f"up to {STRATA[0]}", f"{STRATA[0] + 1} to {STRATA[1]}", f"over {STRATA[1]}")


class AuditState(TypedDict):
    """Counts of units, for the whole list."""

    wanted: int
    labelled: int
    usable: int
    """The labelled units that come before the first unlabelled one in the audit's order."""
    skipped: int
    classifier_sites: DeepEstimate
    interim_sites: DeepEstimate | None
    """What the usable labels of an unfinished audit give, once there are enough to say anything."""
    interim_hits: int


class FoundHosts(TypedDict):
    """Unlisted hosts that host-ip crawled too. Their chance is unknown, so they are in no estimate."""

    hosts: int
    sites: int
    deep_sites: int
    databases: int


class Unrendered(TypedDict):
    """Sites where no database was found, and which have pages that only `deep --render` can read."""

    seen: int
    estimate: float


class Sizes(TypedDict):
    """Rough weighted totals over the databases that the classifier found, audited or not."""

    records: float
    records_low: float
    records_high: float | None
    """None unless every database was found and states its total: any other may be of any size."""
    largest_share: float | None
    pages: float
    records_per_page: float | None
    unsized: int
    """The deep-web sites seen that gave no size, and add nothing to `records`."""


class DeepSummary(TypedDict):
    design: str
    audited: bool
    floor: bool
    """Whether the counts are only of the pages that an archive holds. Databases and forms then have no `high`."""
    sites: DeepEstimate
    databases: DeepEstimate
    forms: DeepEstimate
    share: Share | None
    """Of the content sites in the crawl's own sample, those that are deep-web sites."""
    depth: int
    frame_units: int
    units: int
    responded: int
    hits: int
    """The units in which the figures' deep-web sites were seen."""
    response_rate: float | None
    sites_if_silent_twice_as_deep: float
    audit: AuditState
    found: FoundHosts | None
    sizes: Sizes | None
    unrendered: Unrendered
    warnings: list[str]


def summarise_deep(
    db: DuckDBPyConnection,
    stored: Mapping[str, Any],
    *,
    domain: str | None = None,
    population: Population | None = None,
) -> DeepSummary:
    """The figures for the list, for the clean name `domain` and those under it, or for a `population` of those.

    They rest on a person's labels if the audit is complete, and otherwise on the classifier's verdicts.
    """
    units = read_units(db, stored)
    placing = Placing(db, population or Population(HOSTS, Scope.under(domain)), (), units)
    tables = {counted: DeepTable(placing, counted, audited=units.audit.complete) for counted in Counted}
    sites, databases, forms = (table.estimate() for table in tables.values())
    if floor := bool(stored.get("archived")):
        databases["high"] = forms["high"] = cast(float, None)
    count = tables[Counted.SITES].count(())
    weights, responded = units.drawn.weights, units.rho > 0
    families = float(weights.sum()) + units.outside
    warnings = _warnings(units)
    if tables[Counted.SITES].found(()).unplaced.any():
        warnings.append(
            "For some deep-web sites the run could not tell the condition, or did not visit the name. "
            "They count in the full bounds alone."
        )
    return {
        "design": str(stored["design"]),
        "audited": units.audit.complete,
        "floor": floor,
        "sites": sites,
        "databases": databases,
        "forms": forms,
        "share": None if floor else tables[Counted.SITES].share_of_content(),
        "depth": stored["depth"],
        "frame_units": units.frame,
        "units": len(units.keys),
        "responded": int(responded.sum()),
        "hits": count.hits,
        "response_rate": float(weights[responded].sum()) / families if families else None,
        "sites_if_silent_twice_as_deep": count.estimate + count.imputed,
        "audit": _audit_state(placing),
        "found": _found(db, Scope.under(domain).condition) if stored["design"] == Design.HOST_IP else None,
        "sizes": _sizes(tables[Counted.DATABASES]) if stored.get("sizes") else None,
        "unrendered": _unrendered(placing),
        "warnings": warnings,
    }


def _audit_state(placing: Placing) -> AuditState:
    units = placing.units
    audit = units.audit
    labelled = DeepTable(placing, Counted.SITES, audited=True)
    interim = not audit.complete and audit.representative and audit.usable >= FEWEST_LABELS
    answered, skipped = units.candidates.answered[audit.order], units.candidates.skipped[audit.order]
    return {
        "wanted": max(audit.wanted, audit.done),
        "labelled": int((answered & ~skipped).sum()),
        "usable": audit.usable,
        "skipped": int((answered & skipped).sum()),
        "classifier_sites": DeepTable(placing, Counted.SITES, audited=False).estimate(),
        "interim_sites": labelled.estimate() if interim else None,
        "interim_hits": labelled.count(()).hits if interim else 0,
    }


def _found(db: DuckDBPyConnection, in_scope: str) -> FoundHosts:
    query = f"""
        SELECT count(*), count(*) FILTER (distinct_site), count(*) FILTER (distinct_site AND databases > 0),
               coalesce(sum(databases) FILTER (distinct_site), 0)
        FROM deep_sites WHERE unit IS NULL AND {in_scope}
    """
    [(hosts, sites, deep_sites, databases)] = db.execute(query).fetchall()
    return {"hosts": hosts, "sites": sites, "deep_sites": deep_sites, "databases": databases}


def _unrendered(placing: Placing) -> Unrendered:
    names, inside = placing.units.names, placing.inside(())
    sites, weights = names.unrendered[inside], placing.units.responding.weights[names.unit[inside]]
    return {"seen": int(np.count_nonzero(sites * weights)), "estimate": float(weights @ sites)}


def _fewest_records(databases: DeepTable) -> float:
    """As the databases' own `low`, this allows for sampling, for silent units and for false databases."""
    units, inside, counting = databases.placing.units, databases.placing.inside(()), databases.counting
    names = units.names
    records = names.records - _ROUGH_EXCESS * names.rough_records
    if counting.allowance is None:
        records = records * (names.labelled[Counted.SITES] > 0)
    y = np.bincount(names.unit[inside], records[inside], len(units.keys)).astype(np.float64)
    nothing = np.zeros(len(y))
    sampled = replace(counting, allowance=None).count(Found(y, y, nothing, nothing, nothing))
    return sampled.low * databases.count(()).surely_true


def _sizes(databases: DeepTable) -> Sizes:
    placing = databases.placing
    names, inside = placing.units.names, placing.inside(())
    weights = placing.units.responding.weights[names.unit[inside]]
    records, pages = float(weights @ names.records[inside]), float(weights @ names.pages[inside])
    found, stated = names.classified[Counted.DATABASES][inside], names.stated_databases[inside]
    count = databases.count(())
    is_whole = (
        math.isclose(count.high, count.seen)
        and np.all(stated >= found)
        and not (placing.units.audit.complete and np.any(stated < names.labelled[Counted.DATABASES][inside]))
    )
    return {
        "records": records,
        "records_low": min(records, _fewest_records(databases)),
        "records_high": records if is_whole else None,
        "largest_share": float(np.max(weights * names.largest_database[inside])) / records
        if records
        else None,
        "pages": pages,
        "records_per_page": records / pages if pages else None,
        "unsized": int(np.sum((names.classified[Counted.SITES] > 0)[inside] & (names.records[inside] == 0))),
    }


def _warnings(units: Units) -> list[str]:
    warnings = [STALE_WARNING] if DEEP_BASIS in units.stored else []
    if units.frame and not units.rho.any():
        warnings.append("No drawn family gave a verdict, so nothing is known of the deep web.")
    warnings += units.audit.warnings()
    if (stages := units.drawn.stages) is not None:
        for stratum, name in enumerate(_STRATUM_NAMES):
            inside = stages.stratum == stratum
            addresses = len(np.unique(stages.address[inside]))
            if addresses < FEWEST_ADDRESSES and np.any(stages.address_rate[inside] < 1):
                warnings.append(
                    f"Only {addresses} of the addresses with {name} names were drawn, so the interval may be "
                    "too narrow: raise --budget, or use --design families."
                )
    return warnings
