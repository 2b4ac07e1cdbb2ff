"""A deep-web survey's tables as the arrays that the estimators take: one entry for each drawn unit."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from duckdb import DuckDBPyConnection

from webcensus.estimate.audit.sample import AuditSample, Flags, Floats, Ints, audit_so_far
from webcensus.estimate.deep.sample import scale
from webcensus.estimate.deep.settings import DeepSettings
from webcensus.estimate.deep.totals import Sample, Stages, response_chances
from webcensus.estimate.sample import u_sql
from webcensus.options.commands import Design
from webcensus.store.database import scalar
from webcensus.store.tables import LIST_WEIGHT

# Which crawled units a person labels, in what order, and what chance each label stands for.


class Tier(IntEnum):
    """What the crawl found in a unit. The value is how strongly the audit leans towards it."""

    NO_SITE = 0
    NO_FORM = 1
    FORM = 4
    FLAGGED = 12


def audit(tier: Ints, u: Floats, *, labels: int, answered: Flags, skipped: Flags) -> AuditSample:
    """The audit that aims at `labels` units. Those `answered` have labels, or were `skipped` as impossible to tell."""
    c = scale([(each, int(np.sum(tier == each))) for each in Tier if each], labels)
    wanted = int(np.count_nonzero(u[tier > 0] / tier[tier > 0] < c))
    size = tier.astype(np.float64)
    return audit_so_far(size, tier, u, wanted=wanted, scale=c, answered=answered, skipped=skipped)


def labelled_part(sample: Sample, so_far: AuditSample) -> Sample:
    """Its typical weight grows by the factor by which the sample shrinks."""
    heavier = sample.typical_weight * max(1, len(so_far.order)) / max(1, so_far.usable)
    return replace(sample.thinned(so_far.kept), typical_weight=heavier)


IN_SCOPE = "ends_with('.' || host, $suffix)"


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
    answered: Flags
    skipped: Flags
    classified: Values
    labelled: Values
    content_sites: Floats
    pages: Floats
    records: Floats
    largest_database: Floats

    @property
    def responding(self) -> Sample:
        return self.drawn.thinned(self.rho)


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


def scope(domain: str | None) -> dict[str, str]:
    """The parameter of `IN_SCOPE`."""
    return {"suffix": "" if domain is None else f".{domain}"}


def read_units(db: DuckDBPyConnection, settings: DeepSettings, *, domain: str | None = None) -> Units:
    """The units of `deep_units`, with what `deep_sites` and `audit` say of them. Outside `domain`, values are 0."""
    fetched = db.execute(_units_sql(settings), scope(domain)).fetchnumpy()
    column = {name: np.asarray(values) for name, values in fetched.items()}

    def floats(name: str) -> Floats:
        return np.asarray(column[name], dtype=np.float64)

    pi, stages = floats("pi"), None
    if settings.design == Design.HOST_IP:
        stages = Stages(
            column["stratum"],
            np.unique(column["ip"], return_inverse=True)[1],
            floats("drawn_addresses") / floats("stratum_addresses"),
            floats("drawn_units") / floats("address_units"),
        )
    frame = int(column["frame_units"][0]) if len(pi) else _frame(db)
    # A run on a sample of its list had drawn each family once before.
    stands_for = np.ones(len(pi))
    if (scale := scalar(db, f"SELECT max({LIST_WEIGHT}) FROM hosts") or 1) > 1:
        select = f"""SELECT coalesce(min({LIST_WEIGHT}), 1) AS it FROM deep_units LEFT JOIN deep_names USING (unit)
                     LEFT JOIN hosts USING (host) GROUP BY unit ORDER BY unit"""
        stands_for, frame = db.execute(select).fetchnumpy()["it"], round(frame * scale)
    pi = pi / stands_for
    answered, skipped, labels = column["answered"], column["skipped"], settings.audit_labels
    return Units(
        keys=column["unit"].tolist(),
        frame=frame,
        drawn=Sample.drawn(pi, frame, stages),
        rho=response_chances(pi, column["band"], column["responded"]),
        audit=audit(column["tier"], floats("u"), labels=labels, answered=answered, skipped=skipped),
        answered=answered,
        skipped=skipped,
        classified=Values(*map(floats, Values._fields)),
        labelled=Values(*(floats(f"labelled_{name}") for name in Values._fields)),
        content_sites=floats("content_sites"),
        pages=floats("pages"),
        records=floats("records"),
        largest_database=floats("largest_database"),
    )


def _frame(db: DuckDBPyConnection) -> int:
    """Count the list's families. The drawn units carry that number, but a tiny budget may have drawn none."""
    [(families,)] = db.execute("SELECT count(DISTINCT family) FROM hosts WHERE ip NOTNULL").fetchall()
    return int(families)


def _units_sql(settings: DeepSettings) -> str:
    counted = f"FILTER (distinct_site AND {IN_SCOPE})"
    values = ", ".join(
        f"coalesce(sum({value} / coalesce(copies, 1)) {counted}, 0) AS {name}"
        for name, value in _VALUES.items()
    )
    return f"""
        WITH found AS (
            SELECT unit, {values},
                   coalesce(max(largest_database / coalesce(copies, 1)) {counted}, 0) AS largest_database,
                   bool_and(coalesce(told, false)) AS responded,
                   CASE WHEN NOT responded OR count(*) FILTER (distinct_site) = 0 THEN {Tier.NO_SITE:d}
                        WHEN bool_or(distinct_site AND sites.databases > 0) THEN {Tier.FLAGGED:d}
                        WHEN bool_or(distinct_site AND sites.forms > 0) THEN {Tier.FORM:d}
                        ELSE {Tier.NO_FORM:d} END AS tier,
                   count(*) FILTER (distinct_site AND audit.host IS NULL) = 0 AS answered,
                   count(audit.host) FILTER (distinct_site AND deep IS NULL) > 0 AS skipped
            FROM deep_units LEFT JOIN deep_sites AS sites USING (unit) LEFT JOIN audit USING (host)
            GROUP BY unit
        )
        SELECT *, {u_sql(settings.seed, "audit", "unit", settings.audit_places)} AS u
        FROM deep_units JOIN found USING (unit) ORDER BY unit
    """
