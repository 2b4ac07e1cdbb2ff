"""A deep-web survey's tables as the arrays that the estimators take: one entry for each drawn unit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from duckdb import DuckDBPyConnection

from webcensus.estimate.audit.sample import (
    Aim,
    AuditFrame,
    AuditSample,
    FinishedSample,
    audit_so_far,
    read_finished,
    store_finished,
)
from webcensus.estimate.cells.questions import Scope
from webcensus.estimate.deep.sample import scale
from webcensus.estimate.deep.totals import Sample, Stages, response_chances
from webcensus.estimate.intervals import Floats
from webcensus.estimate.sample import u_sql
from webcensus.options.commands import Design
from webcensus.store.damage import damage_named
from webcensus.store.database import scalar
from webcensus.store.folder import Folder
from webcensus.store.tables import AUDIT, LIST_WEIGHT

OF_DEEP_WEB = "deep"
DEFAULT_LABELS = 600
# A person who says "deep" and gives no number confirms the classifier's, or adds the one that it missed.
_LABELLED_DATABASES = "coalesce(audit.databases, greatest(1, sites.databases))"
_VALUES = {
    "sites": "(sites.databases > 0)::INTEGER",
    "databases": "sites.databases",
    "forms": "sites.search_forms",
    "labelled_sites": "deep::INTEGER",
    "labelled_databases": f"deep::INTEGER * {_LABELLED_DATABASES}",
    "labelled_forms": f"deep::INTEGER * greatest(sites.search_forms, {_LABELLED_DATABASES})",
    "content_sites": "1",
    "pages": "pages",
    "records": "records",
}


class DeepTier(IntEnum):
    """What the crawl found in a unit. The value is how strongly the audit leans towards it."""

    NO_SITE = 0
    NO_FORM = 1
    FORM = 4
    FLAGGED = 12


def audit(frame: AuditFrame, aim: Aim, earlier: FinishedSample | None = None) -> AuditSample:
    """Which units a person labels, in what order, and what chance each label stands for."""
    c = scale([(tier, int(np.sum(frame.stratum == tier))) for tier in DeepTier if tier], aim.labels)
    sized = frame.size > 0
    wanted = int(np.count_nonzero(frame.u[sized] / frame.size[sized] < c))
    is_final = False
    if earlier:
        # A smaller budget or another design leaves some of the earlier units out of the frame.
        answered = dict(zip(frame.keys, frame.answered, strict=True))
        is_final = earlier.covers(aim) and all(row.unit in answered for row in earlier.units)
        if not all(answered.get(row.unit, True) for row in earlier.units):
            earlier = None  # its labels were deleted
    return audit_so_far(frame, wanted, scale=c, earlier=earlier, is_final=is_final)


def labelled_part(sample: Sample, so_far: AuditSample) -> Sample:
    """Its typical weight grows by the factor by which the sample shrinks."""
    heavier = sample.typical_weight * max(1, len(so_far.order)) / max(1, so_far.usable)
    return replace(sample.thinned(so_far.kept), typical_weight=heavier)


class Values(NamedTuple):
    """What each unit adds to the three headline figures, before weighting."""

    sites: Floats
    databases: Floats
    forms: Floats


@dataclass(frozen=True, slots=True)
class Units:
    keys: list[str]
    frame: int
    drawn: Sample
    rho: Floats
    audit: AuditSample
    candidates: AuditFrame
    aim: Aim
    classified: Values
    labelled: Values
    content_sites: Floats
    pages: Floats
    records: Floats
    largest_database: Floats

    @property
    def responding(self) -> Sample:
        return self.drawn.thinned(self.rho)


def read_units(db: DuckDBPyConnection, stored: Mapping[str, Any], *, domain: str | None = None) -> Units:
    """The units of `deep_units`, with what `deep_sites` and `audit` say of them. Outside `domain`, values are 0.

    `stored` is the manifest's `deep`.
    """
    u = u_sql(stored["seed"], "audit", "unit", stored.get("audit_places"))
    fetched = db.execute(_units_sql(u, domain)).fetchnumpy()
    column = {name: np.asarray(values) for name, values in fetched.items()}

    def floats(name: str) -> Floats:
        return np.asarray(column[name], dtype=np.float64)

    keys, pi = column["unit"].tolist(), floats("pi")
    stages = None
    if stored["design"] == Design.HOST_IP:
        stages = Stages(
            column["stratum"],
            np.unique(column["ip"], return_inverse=True)[1],
            floats("drawn_addresses") / floats("stratum_addresses"),
            floats("drawn_units") / floats("address_units"),
        )
    if keys:
        frame = int(column["frame_units"][0])
    else:  # a tiny budget may draw no unit
        frame = scalar(db, "SELECT count(DISTINCT family) FROM hosts WHERE ip NOTNULL")
    # A run on a sample of its list had drawn each family once before.
    if (list_weight := scalar(db, f"SELECT max({LIST_WEIGHT}) FROM hosts") or 1) > 1:
        select = f"""SELECT coalesce(min({LIST_WEIGHT}), 1) AS weight FROM deep_units LEFT JOIN deep_names USING (unit)
                     LEFT JOIN hosts USING (host) GROUP BY unit ORDER BY unit"""
        pi = pi / db.execute(select).fetchnumpy()["weight"]
        frame = round(frame * list_weight)
    candidates = AuditFrame(
        keys, floats("tier"), column["tier"], floats("u"), column["answered"], column["skipped"]
    )
    earlier = read_finished(db, OF_DEEP_WEB)
    labels = stored.get("audit_labels", earlier.aim.labels if earlier else DEFAULT_LABELS)
    aim = Aim(labels, templates=0, frame=len(keys))
    return Units(
        keys=keys,
        frame=frame,
        drawn=Sample.drawn(pi, frame, stages),
        rho=response_chances(pi, column["band"], column["responded"]),
        audit=audit(candidates, aim, earlier),
        candidates=candidates,
        aim=aim,
        classified=Values(*map(floats, Values._fields)),
        labelled=Values(*(floats(f"labelled_{name}") for name in Values._fields)),
        content_sites=floats("content_sites"),
        pages=floats("pages"),
        records=floats("records"),
        largest_database=floats("largest_database"),
    )


def keep_deep_chances(folder: Folder) -> None:
    """Store the sample of an audit that is labelled to its end. The caller holds the folder's lock."""
    stored = folder.manifest.deep
    if not (stored and stored.get("finished") and folder.files(AUDIT)):
        return
    with damage_named(folder), folder.connect(writer=True) as db:
        units = read_units(db, stored)
        if units.audit.finished:
            sample = FinishedSample(units.audit.chances(units.keys), units.audit.scale, units.aim)
            store_finished(db, folder, OF_DEEP_WEB, sample)


def _units_sql(u: str, domain: str | None) -> str:
    counted = f"FILTER (distinct_site AND {Scope.under(domain).condition})"
    values = ", ".join(
        f"coalesce(sum({value} / coalesce(copies, 1)) {counted}, 0) AS {name}"
        for name, value in _VALUES.items()
    )
    return f"""
        WITH found AS (
            SELECT unit, {values},
                   coalesce(max(largest_database / coalesce(copies, 1)) {counted}, 0) AS largest_database,
                   bool_and(coalesce(told, false)) AS responded,
                   CASE WHEN NOT responded OR count(*) FILTER (distinct_site) = 0 THEN {DeepTier.NO_SITE:d}
                        WHEN bool_or(distinct_site AND sites.databases > 0) THEN {DeepTier.FLAGGED:d}
                        WHEN bool_or(distinct_site AND sites.forms > 0) THEN {DeepTier.FORM:d}
                        ELSE {DeepTier.NO_FORM:d} END AS tier,
                   count(*) FILTER (distinct_site AND audit.host IS NULL) = 0 AS answered,
                   count(audit.host) FILTER (distinct_site AND deep IS NULL) > 0 AS skipped
            FROM deep_units LEFT JOIN deep_sites AS sites USING (unit) LEFT JOIN audit USING (host)
            GROUP BY unit
        )
        SELECT *, {u} AS u FROM deep_units JOIN found USING (unit) ORDER BY unit
    """
