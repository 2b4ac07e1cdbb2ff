"""A deep-web survey as arrays with an entry for each drawn unit, and the estimators on them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, StrEnum
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection

from webcensus.errors import InputError
from webcensus.estimators.audit.sample import (
    Aim,
    AuditFrame,
    AuditSample,
    FinishedSample,
    Flags,
    Ints,
    audit_so_far,
    read_finished,
    store_finished,
)
from webcensus.estimators.deep.sample import scale
from webcensus.estimators.intervals import Floats, gamma, ratio
from webcensus.estimators.sample import u_sql
from webcensus.facts.category.categories import Category
from webcensus.options.commands import Design
from webcensus.outcomes import INCONCLUSIVE_OUTCOMES
from webcensus.page.forms.errors import SURE_SCORE
from webcensus.page.forms.form import FormKind
from webcensus.store.damage import damage_named
from webcensus.store.database import literals, scalar
from webcensus.store.folder import Folder
from webcensus.store.stale import DEEP_BASIS
from webcensus.store.tables import AUDIT, LIST_WEIGHT
from webcensus.www import without_www_sql

FEWEST_VERDICTS = 20
_TAIL = 0.025
_MOST_TERMS = 10_000
OF_DEEP_WEB = "deep"
DEFAULT_LABELS = 600
RATE_OF_LIST = "rate_of_list"  # in the manifest: whether unresolved names lower the response rate
UNRESOLVED = "(could_not_tell AND ip ISNULL AND NOT site)"
# `run --retry` notes, with no unit, the names that had no address at the draw.
_RESOLVED_LATE = "(ip NOTNULL AND host IN (SELECT host FROM deep_names WHERE unit ISNULL))"
# A person who says "deep" and gives no number confirms the classifier's, or adds the one that it missed.
_LABELLED_DATABASES = "coalesce(audit.databases, greatest(1, sites.databases))"
_SURE = f"list_filter(crawls.forms, lambda found: found.kind = '{FormKind.DATABASE}' AND found.score >= {SURE_SCORE})"
SITES_AND_CRAWLS = "deep_sites AS sites LEFT JOIN crawls ON crawls.host = sites.crawled_as"
SITE_VALUES = {
    "sites": "(sites.databases > 0)::INTEGER",
    "databases": "sites.databases",
    "forms": "sites.search_forms",
    "sure_sites": f"(len({_SURE}) > 0)::INTEGER",
    "sure_databases": f"len(list_distinct([found.database FOR found IN {_SURE}]))",
    "sure_forms": f"len({_SURE})",
    "other_forms": "sites.forms - sites.search_forms",
}
"""What the classifier found on a site, in SQL over `SITES_AND_CRAWLS`."""
_VALUES = SITE_VALUES | {
    "labelled_sites": "deep::INTEGER",
    "labelled_databases": f"deep::INTEGER * {_LABELLED_DATABASES}",
    "labelled_forms": f"deep::INTEGER * greatest(sites.search_forms, {_LABELLED_DATABASES})",
    "content_sites": "1",
    "cut_short": f"(told AND sites.outcome IN {literals(INCONCLUSIVE_OUTCOMES)})::INTEGER",
    "pages": "sites.pages",
    "records": "records",
    "largest_database": "largest_database",
    "rough_records": "list_sum([sized.records FOR sized IN sized_databases IF sized.evidence = 'rough'])",
    "stated_databases": "len([1 FOR sized IN sized_databases IF sized.evidence = 'reported'])",
    "unrendered": "(crawls.unrendered > 0 AND sites.databases = 0)::INTEGER",
}


class WeightedTotal(NamedTuple):
    estimate: float
    variance: float


class Stages(NamedTuple):
    """A two-stage design: each unit's stratum and address, numbered from 0, and the two sampling rates."""

    stratum: Ints
    address: Ints
    address_rate: Floats
    unit_rate: Floats

    def variance(self, z: Floats) -> float:
        _, first, address = np.unique(self.address, return_index=True, return_inverse=True)
        totals = np.bincount(address, z).astype(np.float64)
        between = _spread(totals, self.stratum[first]) @ (1 - self.address_rate[first])
        within = _spread(z, address) @ (self.address_rate * (1 - self.unit_rate))
        return float(between + within)


def _spread(values: Floats, group: Ints) -> Floats:
    """Each value's term of n s^2, where n is the size of its group and s^2 the group's sample variance."""
    n = np.bincount(group)[group]
    spread: Floats = (values - np.bincount(group, values)[group] / n) ** 2 * n / np.maximum(n - 1, 1)
    return spread


@dataclass(frozen=True, slots=True)
class Sample:
    """Drawn units with their chances. Without `stages`, each was drawn independently of the others."""

    pi: Floats
    kept: Floats
    """The chance that a drawn unit responded and, in an audit, was labelled. It is 0 for a unit that was not."""
    typical_weight: float
    """The least that one more deep-web site in the sample would have added to the estimate."""
    stages: Stages | None = None

    @classmethod
    def drawn(cls, pi: Floats, frame: int, stages: Stages | None = None) -> "Sample":
        return cls(pi, np.ones(len(pi)), frame / max(1, len(pi)), stages)

    def thinned(self, kept: Floats) -> "Sample":
        """The sample after a further phase, such as response, that keeps each unit with the chance `kept`."""
        return replace(self, kept=self.kept * kept)

    @property
    def chance(self) -> Floats:
        """The chance that a unit is drawn and its value becomes known."""
        return self.pi * self.kept

    @property
    def weights(self) -> Floats:
        return ratio(1.0, self.chance)

    @property
    def is_census(self) -> bool:
        return self.typical_weight <= 1 and bool(np.all(self.chance == 1))

    def total(self, y: Floats) -> WeightedTotal:
        z = y * self.weights
        if self.stages is None:
            variance = float((1 - self.chance) @ z**2)
        else:
            variance = self.stages.variance(z) + float((self.pi * (1 - self.kept)) @ z**2)
        return WeightedTotal(float(z.sum()), variance)

    def ratio(self, y: Floats, x: Floats) -> WeightedTotal:
        """The ratio of two totals, of which the second is not 0."""
        whole = self.total(x).estimate
        share = self.total(y).estimate / whole
        return WeightedTotal(share, self.total(y - share * x).variance / whole**2)

    def degrees_of_freedom(self, among: Flags) -> int:
        """The variance's degrees of freedom in a part of the sample: its primary units less its strata."""
        if self.stages is None:
            return int(among.sum()) - 1
        return len(np.unique(self.stages.address[among])) - len(np.unique(self.stages.stratum[among]))

    def seen(self, y: Floats) -> float:
        return float(y @ (self.kept > 0))

    def interval(self, y: Floats) -> tuple[float, float]:
        """The 95% interval of a total, by sampling alone. It never reaches below what was seen."""
        total, variance = self.total(y)
        if self.is_census:
            return total, total
        low, high = gamma(total, variance, max(variance / total if total else 0.0, self.typical_weight))
        return min(total, max(low, self.seen(y))), max(total, high)


def response_chances(pi: Floats, band: Ints, responded: Flags) -> Floats:
    """Each unit's chance of responding (rho): the weighted share of its band that did, or 0 if it did not."""
    group = _joined(np.bincount(band, responded).tolist())[band]
    rho = np.bincount(group, responded / pi)[group] / np.bincount(group, 1 / pi)[group]
    return np.where(responded, rho, 0.0)


def _joined(verdicts: list[float]) -> Ints:
    """Number the bands' groups. A band with too few verdicts joins the next one or, if last, the one before."""
    groups = []
    group = 0
    gathered = 0.0
    for count in verdicts:
        groups.append(group)
        gathered += count
        if gathered >= FEWEST_VERDICTS:
            group += 1
            gathered = 0.0
    return np.minimum(np.array(groups, dtype=np.int64), max(0, group - 1))


def share_interval(share: WeightedTotal, *, units: int, freedom: int) -> tuple[float, float]:
    """The 95% interval of a share among `units` units, whose variance has `freedom` degrees of freedom.

    It is Korn and Graubard's, which is the exact binomial one at an effective size.
    """
    if units < 2 or freedom < 1:
        return 0.0, 1.0
    p = min(1.0, share.estimate)
    size = p * (1 - p) / share.variance if share.variance > 1e-18 and 0 < p < 1 else units
    size *= _t_squared(units - 1) / _t_squared(freedom)
    hits, misses = size * p, size * (1 - p)
    return (
        _beta_quantile(_TAIL, hits, misses + 1) if hits else 0.0,
        _beta_quantile(1 - _TAIL, hits + 1, misses) if misses else 1.0,
    )


@cache
def _t_squared(freedom: int) -> float:
    """The square of Student's two-sided 95% point."""
    x = _beta_quantile(1 - 2 * _TAIL, 0.5, freedom / 2)
    return freedom * x / (1 - x)


def _beta_quantile(probability: float, a: float, b: float) -> float:
    low, high = 0.0, 1.0
    for _ in range(50):
        middle = (low + high) / 2
        if _beta_below(middle, a, b) < probability:
            low = middle
        else:
            high = middle
    return (low + high) / 2


def _beta_below(x: float, a: float, b: float) -> float:
    """The regularised incomplete beta function, by its continued fraction on the side where that is quick."""
    if x > (a + 1) / (a + b + 2):
        return 1 - _beta_fraction(1 - x, b, a)
    return _beta_fraction(x, a, b)


def _beta_fraction(x: float, a: float, b: float) -> float:
    fraction, upper, lower = 1.0, 1.0, math.inf
    for step in range(1, _MOST_TERMS):
        m = step // 2
        numerator = -(a + m) * (a + b + m) if step % 2 else m * (b - m)
        term = x * numerator / ((a + step - 1) * (a + step))
        upper, lower = 1 + term / upper, 1 + term / lower
        fraction *= upper / lower
        if abs(upper / lower - 1) < 1e-15:
            break
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta) / (a * fraction)


# The arrays, from a survey's tables.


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


class Counted(StrEnum):
    SITES = "sites"
    DATABASES = "databases"
    FORMS = "forms"


class DrawnNames(NamedTuple):
    """The names of the drawn units that are a distinct site, or may be one. A site with copies counts in part."""

    hosts: list[str]
    unit: Ints
    classified: dict[Counted, Floats]
    sure: dict[Counted, Floats]
    """The part of `classified` that rests on sure forms."""
    labelled: dict[Counted, Floats]
    other_forms: Floats
    content_sites: Floats
    silent: Floats
    """The deep-web sites that it may hide, because its unit gave no verdict."""
    cut_short: Floats
    """Whether it is a deep-web site whose crawl did not reach its end, and so may have more databases."""
    pages: Floats
    records: Floats
    largest_database: Floats
    rough_records: Floats
    """The part of `records` that was estimated from hit counts."""
    stated_databases: Floats
    """Those whose total the site states."""
    unrendered: Floats
    """Whether it showed no database, but has pages that only `deep --render` can read."""


@dataclass(frozen=True, slots=True)
class Units:
    stored: Mapping[str, Any]
    """The manifest's `deep`."""
    keys: list[str]
    frame: int
    drawn: Sample
    rho: Floats
    audit: AuditSample
    candidates: AuditFrame
    aim: Aim
    names: DrawnNames
    resolved_late: pa.Table
    """The `host`s that got their address after the draw. Like the unresolved, they had no chance in it."""
    outside: float
    """The families of the list that have a name of either kind."""

    @property
    def responding(self) -> Sample:
        return self.drawn.thinned(self.rho)


def read_units(db: DuckDBPyConnection, stored: Mapping[str, Any]) -> Units:
    """The units of `deep_units`, with what `deep_sites` and `audit` say of them."""
    u = u_sql(stored["seed"], "audit", "unit", stored.get("audit_places"))
    fetched = db.execute(_units_sql(u)).fetchnumpy()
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
    # A survey that 0.2.0 finished keeps the response rate that it was published with.
    is_outside = f"{UNRESOLVED} OR {_RESOLVED_LATE}" if stored.get(RATE_OF_LIST) else _RESOLVED_LATE
    outside = f"SELECT max({LIST_WEIGHT}) AS weight FROM hosts WHERE {is_outside} GROUP BY family"
    return Units(
        stored=stored,
        keys=keys,
        frame=frame,
        drawn=Sample.drawn(pi, frame, stages),
        rho=response_chances(pi, column["band"], column["responded"]),
        audit=audit(candidates, aim, earlier),
        candidates=candidates,
        aim=aim,
        names=_read_names(db, keys, column["responded"]),
        resolved_late=db.sql(f"SELECT host FROM hosts WHERE {_RESOLVED_LATE}").to_arrow_table(),
        outside=scalar(db, f"SELECT coalesce(sum(weight), 0) FROM ({outside})"),
    )


def _read_names(db: DuckDBPyConnection, keys: list[str], responded: Flags) -> DrawnNames:
    values = ", ".join(
        f"if(distinct_site, coalesce({value} / coalesce(copies, 1), 0), 0) AS {name}"
        for name, value in _VALUES.items()
    )
    # A name that gave no verdict hides no site if only a placeholder was seen there, and x and www.x hide one.
    column = db.execute(f"""
        WITH placeholders AS (
            SELECT host FROM hosts WHERE category <> '{Category.CONTENT}' AND NOT could_not_tell
               AND (category = '{Category.PARKED}' OR host NOT IN (SELECT host FROM deep_sites WHERE distinct_site))
        ), untold AS (
            SELECT min(host) AS host FROM deep_sites ANTI JOIN placeholders USING (host)
            WHERE told IS NOT true GROUP BY unit, {without_www_sql("host")}
        )
        SELECT sites.host, unit, untold.host NOTNULL AS is_untold, {values}
        FROM {SITES_AND_CRAWLS} LEFT JOIN audit ON audit.host = sites.host LEFT JOIN untold ON untold.host = sites.host
        LEFT JOIN (SELECT host, databases AS sized_databases FROM sizes) AS sizes ON sizes.host = sites.crawled_as
        WHERE unit NOTNULL AND (distinct_site OR untold.host NOTNULL) ORDER BY sites.host
    """).fetchnumpy()

    def floats(name: str) -> Floats:
        return np.asarray(column[name], dtype=np.float64)

    places = {key: place for place, key in enumerate(keys)}
    unit = np.array([places[key] for key in column["unit"]], np.int64)
    return DrawnNames(
        hosts=column["host"].tolist(),
        unit=unit,
        classified={counted: floats(counted) for counted in Counted},
        sure={counted: floats(f"sure_{counted}") for counted in Counted},
        labelled={counted: floats(f"labelled_{counted}") for counted in Counted},
        other_forms=floats("other_forms"),
        content_sites=floats("content_sites"),
        silent=np.maximum(floats("is_untold"), floats("sites")) * ~responded[unit],
        cut_short=floats("cut_short"),
        pages=floats("pages"),
        records=floats("records"),
        largest_database=floats("largest_database"),
        rough_records=floats("rough_records"),
        stated_databases=floats("stated_databases"),
        unrendered=floats("unrendered"),
    )


STALE_WARNING = (
    "The deep web's figures are stale: the survey's sites have changed since the crawl. "
    "Run `webcensus deep` again, which keeps the crawls that it has."
)


@dataclass(frozen=True)
class DeepSurvey:
    """A folder's deep-web survey, which is read only when a question needs it."""

    folder: Folder
    uses_labels: bool = True
    """Whether a complete audit counts in place of the classifier."""

    @property
    def is_finished(self) -> bool:
        return bool(self.folder.manifest.deep and self.folder.manifest.deep.get("finished"))

    @cached_property
    def units(self) -> Units:
        if not self.is_finished:
            raise InputError(
                f"{self.folder.path} has no finished deep-web survey: run `webcensus deep` on it first"
            )
        with damage_named(self.folder), self.folder.connect() as db:
            return read_units(db, self.folder.manifest.deep or {})

    @property
    def is_audited(self) -> bool:
        return self.uses_labels and self.units.audit.complete


def judged_alike(surveys: Sequence[DeepSurvey]) -> tuple[list[DeepSurvey], list[str]]:
    """With any warning. A person's count set against the classifier's would show its errors as a change."""
    stale = [
        f"{survey.folder.manifest.date}: {STALE_WARNING}"
        for survey in surveys
        if DEEP_BASIS in survey.units.stored
    ]
    if len({survey.is_audited for survey in surveys}) < 2:
        return list(surveys), stale
    warning = (
        "Not every month's deep web is audited, so all have the classifier's counts here. "
        "An audited month's own summary has its corrected figure."
    )
    return [replace(survey, uses_labels=False) for survey in surveys], [*stale, warning]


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


def _units_sql(u: str) -> str:
    return f"""
        WITH found AS (
            SELECT unit, bool_and(coalesce(told, false)) AS responded,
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
