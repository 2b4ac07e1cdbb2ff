"""The deep-web survey's figures, which are the object `deep` of `summary --json`, and how they changed."""

from collections.abc import Mapping
from typing import Any, TypedDict, cast

import numpy as np
from duckdb import DuckDBPyConnection

from webcensus.estimate.audit.sample import FEWEST_LABELS
from webcensus.estimate.cells.questions import Scope
from webcensus.estimate.compare.change import Change, DeepChange, Movement, movement, reach
from webcensus.estimate.deep.sample import STRATA
from webcensus.estimate.deep.units import (
    Sample,
    Units,
    change,
    if_silent_twice_as_deep,
    labelled_part,
    read_units,
    share_interval,
)
from webcensus.estimate.intervals import Estimate, Floats, Share
from webcensus.options.commands import Design
from webcensus.store.database import scalar
from webcensus.store.folder import Folder
from webcensus.store.tables import LIST_WEIGHT

FEWEST_ADDRESSES = 30
_STRATUM_NAMES = (f"up to {STRATA[0]}", f"{STRATA[0] + 1} to {STRATA[1]}", f"over {STRATA[1]}")


class AuditState(TypedDict):
    """Counts of units, for the whole list."""

    wanted: int
    labelled: int
    usable: int
    """The labelled units that come before the first unlabelled one in the audit's order."""
    skipped: int
    classifier_sites: Estimate
    interim_sites: Estimate | None
    """What the usable labels of an unfinished audit give, once there are enough to say anything."""
    interim_hits: int


class FoundHosts(TypedDict):
    """Unlisted hosts that host-ip crawled too. Their chance is unknown, so they are in no estimate."""

    hosts: int
    sites: int
    deep_sites: int
    databases: int


class Sizes(TypedDict):
    """Rough weighted totals over the databases that the classifier found, audited or not."""

    records: float
    largest_share: float | None
    pages: float
    records_per_page: float | None


class DeepSummary(TypedDict):
    design: str
    audited: bool
    floor: bool
    """Whether the counts are only of the pages that an archive holds. Databases and forms then have no `high`."""
    sites: Estimate
    databases: Estimate
    forms: Estimate
    share: Share | None
    """Of content sites, those that are deep-web sites."""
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
    warnings: list[str]


def summarise_deep(
    db: DuckDBPyConnection, stored: Mapping[str, Any], *, domain: str | None = None
) -> DeepSummary:
    """The figures for the list, or for the clean name `domain` and those under it.

    They rest on a person's labels if the audit is complete, and otherwise on the classifier's verdicts.
    """
    units = read_units(db, stored, domain=domain)
    audited = units.audit.complete
    values = units.labelled if audited else units.classified

    def sample_with(rho: Floats) -> Sample:
        responding = units.drawn.thinned(rho)
        return labelled_part(responding, units.audit) if audited else responding

    sample = sample_with(units.rho)
    responded = units.rho > 0
    sites, databases, forms = map(sample.figure, values)
    if not responded.any():
        for figure in (sites, databases, forms):
            figure["high"] = max(figure["high"], float(units.frame))
    audit = _audit_state(units)
    in_scope = Scope.under(domain).condition
    names = scalar(db, f"SELECT coalesce(round(sum({LIST_WEIGHT})), 0) FROM hosts WHERE {in_scope}")
    for figure in filter(None, (sites, audit["classifier_sites"], audit["interim_sites"])):
        _keep_within(figure, names)
    if floor := bool(stored.get("archived")):
        archived_sites = scalar(db, f"SELECT count_if(distinct_site) FROM deep_sites WHERE {in_scope}")
        sites["high"] = max(sites["high"], float(archived_sites or 0))
        databases["high"] = forms["high"] = cast(float, None)
    weights = units.drawn.weights
    return {
        "design": str(stored["design"]),
        "audited": audited,
        "floor": floor,
        "sites": sites,
        "databases": databases,
        "forms": forms,
        "share": None if floor else _share(sample, values.sites, units.content_sites),
        "depth": stored["depth"],
        "frame_units": units.frame,
        "units": len(units.keys),
        "responded": int(responded.sum()),
        "hits": _hits(sample, values.sites),
        "response_rate": float(weights[responded].sum() / weights.sum()) if units.keys else None,
        "sites_if_silent_twice_as_deep": (
            sample_with(if_silent_twice_as_deep(units.rho)).total(values.sites).estimate
        ),
        "audit": audit,
        "found": _found(db, in_scope) if stored["design"] == Design.HOST_IP else None,
        "sizes": _sizes(units) if stored.get("sizes") else None,
        "warnings": _warnings(units),
    }


def _keep_within(figure: Estimate, names: float) -> None:
    """A list has no more sites than names."""
    figure["high"] = min(figure["high"], float(names))
    figure["estimate"] = min(figure["estimate"], figure["high"])
    figure["low"] = min(figure["low"], figure["high"])


def _hits(sample: Sample, y: Floats) -> int:
    return int(np.count_nonzero(y * sample.kept))


def _share(sample: Sample, deep: Floats, sites: Floats) -> Share | None:
    among = sites * sample.kept > 0
    if not among.any():
        return None
    share = sample.ratio(deep, sites)
    low = high = share.estimate
    if not sample.is_census:
        low, high = share_interval(share, units=int(among.sum()), freedom=sample.degrees_of_freedom(among))
    return {"estimate": share.estimate, "low": low, "high": high, "ci_low": low, "ci_high": high}


def _audit_state(units: Units) -> AuditState:
    audit = units.audit
    sample = labelled_part(units.responding, audit)
    interim = not audit.complete and audit.representative and audit.usable >= FEWEST_LABELS
    answered, skipped = units.candidates.answered[audit.order], units.candidates.skipped[audit.order]
    return {
        "wanted": max(audit.wanted, audit.done),
        "labelled": int((answered & ~skipped).sum()),
        "usable": audit.usable,
        "skipped": int((answered & skipped).sum()),
        "classifier_sites": units.responding.figure(units.classified.sites),
        "interim_sites": sample.figure(units.labelled.sites) if interim else None,
        "interim_hits": _hits(sample, units.labelled.sites) if interim else 0,
    }


def _found(db: DuckDBPyConnection, in_scope: str) -> FoundHosts:
    query = f"""
        SELECT count(*), count(*) FILTER (distinct_site), count(*) FILTER (distinct_site AND databases > 0),
               coalesce(sum(databases) FILTER (distinct_site), 0)
        FROM deep_sites WHERE unit IS NULL AND {in_scope}
    """
    [(hosts, sites, deep_sites, databases)] = db.execute(query).fetchall()
    return {"hosts": hosts, "sites": sites, "deep_sites": deep_sites, "databases": databases}


def _sizes(units: Units) -> Sizes:
    weights = units.responding.weights
    records, pages = float(weights @ units.records), float(weights @ units.pages)
    return {
        "records": records,
        "largest_share": float(np.max(weights * units.largest_database)) / records if records else None,
        "pages": pages,
        "records_per_page": records / pages if pages else None,
    }


def _warnings(units: Units) -> list[str]:
    warnings = []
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


def compare_deep(old: Folder, new: Folder, domain: str | None) -> tuple[DeepChange | None, list[str]]:
    """Return the change, or None unless both have a finished deep-web survey, and any warnings."""
    first, second = old.manifest.deep or {}, new.manifest.deep or {}
    if not (first.get("finished") or second.get("finished")):
        return None, []
    if not (first.get("finished") and second.get("finished")):
        return None, ["Only one survey has a finished deep-web survey."]
    if first.get("archived") or second.get("archived"):
        return None, ["The deep web of an archive is only a floor, so it is not compared."]
    with old.connect() as db:
        before = read_units(db, first, domain=domain)
    with new.connect() as db:
        after = read_units(db, second, domain=domain)
    paired = first["seed"] == second["seed"] and first["design"] == second["design"] == Design.FAMILIES
    return deep_change(before, after, paired=paired)


def deep_change(old: Units, new: Units, *, paired: bool) -> tuple[DeepChange | None, list[str]]:
    """Return the change and any warnings. `paired` says that both surveys drew families with the same seed."""
    if not (old.rho.any() and new.rho.any()):
        return None, ["No drawn family of one deep-web survey gave a verdict, so the two are not compared."]
    # A person's count set against the classifier's would show the classifier's errors as a change.
    audited = old.audit.complete and new.audit.complete
    before, after = old.responding, new.responding
    old_values, new_values = old.classified, new.classified
    if audited:
        before, after = labelled_part(before, old.audit), labelled_part(after, new.audit)
        old_values, new_values = old.labelled, new.labelled
    keys, places = np.unique(np.array(old.keys + new.keys), return_inverse=True)

    def aligned(at: slice, *arrays: Floats) -> Floats:
        spread = np.zeros((len(arrays), len(keys)))
        spread[:, places[at]] = arrays
        return spread

    def moved(y1: Floats, y2: Floats) -> Movement:
        if paired:
            found = change(
                *aligned(slice(len(y1)), y1, before.chance),
                *aligned(slice(len(y1), None), y2, after.chance),
            )
        else:
            found = _independent(before, y1, after, y2)
        return movement(before.total(y1).estimate, after.total(y2).estimate, found)

    sites, databases, forms = map(moved, old_values, new_values)
    warnings = []
    if old.audit.complete != new.audit.complete:
        warnings.append("Only one deep-web survey is audited, so the classifier's counts are compared.")
    return DeepChange(audited=audited, sites=sites, databases=databases, forms=forms), warnings


def _independent(old: Sample, y1: Floats, new: Sample, y2: Floats) -> Change:
    before, after = old.total(y1), new.total(y2)
    weight = 0.0 if old.is_census and new.is_census else max(old.typical_weight, new.typical_weight)
    moved = after.estimate - before.estimate
    error = reach(before.variance + after.variance, weight)
    return Change(moved, moved - error, moved + error)
