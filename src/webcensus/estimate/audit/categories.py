"""The audit of categories: what a person is asked, how far they have come, and the figures that their labels give.

They label the heaviest templates, and then a sample of the other sites.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, TypedDict, cast

import numpy as np
from duckdb import DuckDBPyConnection

from webcensus.errors import InputError
from webcensus.estimate.audit.sample import (
    Aim,
    AuditFrame,
    AuditSample,
    FinishedSample,
    StoredChance,
    audit_so_far,
    read_finished,
    store_finished,
)
from webcensus.estimate.cells.questions import Scope
from webcensus.estimate.intervals import NOTHING, Estimate, gamma, with_share
from webcensus.estimate.measures import OF_SITES, Measure
from webcensus.estimate.rows import Row
from webcensus.estimate.sample import u_sql
from webcensus.estimate.summary import SiteSummary
from webcensus.facts.category.categories import Category
from webcensus.facts.category.rulebook import LABELLED
from webcensus.options.commands import DEFAULT_SEED
from webcensus.store.database import identifier, literal
from webcensus.store.folder import Folder
from webcensus.store.hosts import Hosts, Labelled
from webcensus.store.tables import VISITS

OF_CATEGORIES = "category"
DEFAULT_TEMPLATES = 50
DEFAULT_LABELS = 400
USE = "use"  # beside the summary's measures: the registered domains for which a page speaks in the table of uses

Answers = Mapping[str, Category | None]
"""By template or host. None is a skip."""


class CategoryTier(IntEnum):
    """A stratum of the sample. The value is how strongly the sample leans towards it."""

    PLACEHOLDER = 2
    CONTENT = 3
    SHARED_CONTENT = 8  # a page that other families show too, which is where missed placeholders are


class AskedPage(NamedTuple):
    """A page to label. For a template, `host` is one of the sites that show it."""

    kind: Labelled
    key: str
    host: str
    url: str
    title: str | None
    sites: float
    """How many it stands for: all that show the template, or the weight of a sampled site."""
    tier: int = 0
    u: float = 0.0


class CategoryPlan(NamedTuple):
    """New labels of its pages do not change it."""

    templates: list[AskedPage]
    names: list[AskedPage]
    """The sample and some sites beyond it. One that stands for no sites was drawn, and can no longer be judged."""
    aim: Aim
    earlier: FinishedSample | None

    def sample(self, answers: Answers) -> AuditSample:
        keys = [page.key for page in self.names]
        tiers = np.array([page.tier for page in self.names], np.int64)
        frame = AuditFrame(
            keys,
            size=tiers * np.array([page.sites for page in self.names]) / max(CategoryTier),
            stratum=tiers,
            u=np.array([page.u for page in self.names], np.float64),
            answered=np.array([key in answers for key in keys], np.bool_),
            skipped=np.array([answers.get(key) is None for key in keys], np.bool_),
        )
        is_final = self.earlier is not None and self.earlier.covers(self.aim)
        return audit_so_far(frame, self.aim.labels, earlier=self.earlier, is_final=is_final)

    def sampled(self, sample: AuditSample) -> list[AskedPage]:
        return [self.names[place] for place in sample.asked]

    def has_all_templates(self, answers: Answers) -> bool:
        return all(page.key in answers for page in self.templates)


def answers_of(hosts: Hosts) -> Answers:
    return {label.key: label.category for label in hosts.labels}


def read_plan(db: DuckDBPyConnection, folder: Folder) -> CategoryPlan:
    hosts, wanted = folder.hosts(), folder.manifest.category_audit
    if hosts.template_column is None:
        raise InputError(
            f"{folder.path} has not recorded the templates of its pages, so its categories cannot be audited: "
            "run `webcensus analyse` on it if it has kept its pages, or else audit a new run"
        )
    answers = answers_of(hosts)
    earlier = read_finished(db, OF_CATEGORIES)
    if earlier and any(row.unit not in answers for row in earlier.units):
        earlier = None  # its labels were deleted
    usual = earlier.aim if earlier else Aim(DEFAULT_LABELS, DEFAULT_TEMPLATES, frame=0)
    aim = Aim(
        wanted.get("labels", usual.labels), wanted.get("templates", usual.templates), folder.rows(VISITS)
    )
    # The templates of a finished audit are those that have labels, whichever are the heaviest by now.
    has_templates = earlier and earlier.aim.frame == aim.frame and earlier.aim.templates >= aim.templates
    templates = _heavy_templates(db, hosts, 0 if has_templates else aim.templates)
    drawn = [row.unit for row in earlier.units if row.stratum] if earlier else []
    names = _first_names(db, folder, drawn, more=max(aim.labels, len(answers)) + 1)
    gone = sorted(set(drawn) - {page.key for page in names})
    names += [AskedPage(Labelled.HOST, host, host, url="", title=None, sites=0) for host in gone]
    return CategoryPlan(templates, names, aim, earlier)


def _open_pages(hosts: Hosts) -> str:
    """SQL for the sites whose page a person can judge, with its template as `_template`. It has no label in it."""
    column = identifier(hosts.template_column or "")
    return f"""(
        SELECT *, {column} AS _template FROM {hosts.unlabelled().source()}
        WHERE {column} NOTNULL AND site AND NOT could_not_tell
    )"""


def _heavy_templates(db: DuckDBPyConnection, hosts: Hosts, heaviest: int) -> list[AskedPage]:
    """The heaviest and the labelled. It leaves `unsettled`, `shared` and `heavy` for `_first_names`."""
    answered = [label.key for label in hosts.labels if label.kind is Labelled.TEMPLATE]
    db.execute("CREATE OR REPLACE TEMP TABLE answered AS SELECT unnest(?::TEXT[]) AS _template", [answered])
    # A template that came labelled with --rules is settled, unless it was labelled in this survey.
    db.execute(f"""
        CREATE OR REPLACE TEMP VIEW unsettled AS FROM {_open_pages(hosts)}
        WHERE evidence <> {literal(LABELLED)} OR _template IN (FROM answered);

        CREATE OR REPLACE TEMP TABLE shared AS
        SELECT _template, sum(weight) AS sites FROM unsettled GROUP BY _template HAVING min(family) <> max(family);

        CREATE OR REPLACE TEMP TABLE heavy AS FROM shared
        QUALIFY _template IN (FROM answered) OR row_number() OVER (ORDER BY sites DESC, _template) <= {heaviest:d}
    """)
    rows = db.execute("""
        SELECT _template, host, final_url, title, heavy.sites FROM unsettled JOIN heavy USING (_template)
        QUALIFY row_number() OVER (PARTITION BY _template ORDER BY length(host), host) = 1
        ORDER BY heavy.sites DESC, _template
    """).fetchall()
    return [AskedPage(Labelled.TEMPLATE, *row) for row in rows]


def _first_names(db: DuckDBPyConnection, folder: Folder, drawn: list[str], more: int) -> list[AskedPage]:
    """Of the sites that show no heavy template, those `drawn` before and the first `more` of the others."""
    seed = folder.manifest.settings.get("seed", DEFAULT_SEED)
    query = f"""
        FROM (SELECT host AS key, host, final_url, title, weight::DOUBLE AS sites,
               CASE WHEN category <> '{Category.CONTENT}' THEN {CategoryTier.PLACEHOLDER:d}
                    WHEN _template IN (SELECT _template FROM shared) THEN {CategoryTier.SHARED_CONTENT:d}
                    ELSE {CategoryTier.CONTENT:d} END AS _tier,
               {u_sql(seed, "category audit", "host", folder.manifest.audit_places)} AS _u
        FROM unsettled WHERE _template NOT IN (SELECT _template FROM heavy))
        ORDER BY host NOT IN (SELECT unnest(?::TEXT[])), _u / (_tier * sites), host LIMIT {len(drawn) + more:d}
    """
    return [AskedPage(Labelled.HOST, *row) for row in db.execute(query, [drawn]).fetchall()]


def keep_category_chances(folder: Folder) -> None:
    """Store the sample of an audit that is labelled to its end. The caller holds the folder's lock."""
    hosts = folder.hosts()
    if not (hosts.labels and hosts.template_column):
        return
    with folder.connect(writer=True) as db:
        plan, answers = read_plan(db, folder), answers_of(hosts)
        sample = plan.sample(answers)
        if plan.has_all_templates(answers) and (sample.finished or not plan.names):
            units = [StoredChance(page.key, page.tier, 1.0) for page in plan.templates]
            units += sample.chances([page.key for page in plan.names])
            store_finished(db, folder, OF_CATEGORIES, FinishedSample(units, sample.scale, plan.aim))


class Checked(NamedTuple):
    """A labelled site or, with no label, the sites of a skipped template."""

    given: str
    label: str | None
    chance: float
    values: Mapping[str, float]
    """What it adds to each measure, in whichever category it is."""


class Shift(NamedTuple):
    change: float
    below: float
    """How far the lower bound lies below the changed estimate, beyond where it lay before."""
    above: float

    def applied(self, figure: Estimate, limit: float) -> Estimate:
        def moved(end: float) -> float:
            return min(max(0.0, end + self.change), limit)

        low, high = moved(figure["low"] - self.below), moved(figure["high"] + self.above)
        seen = min(figure["seen"], math.floor(low))
        return Estimate(
            seen=seen, estimate=moved(figure["estimate"]), low=low, high=high, ci_low=low, ci_high=high
        )


@dataclass(frozen=True, slots=True)
class Corrections:
    """The difference estimator: by how much a sample of labels moves the figure of a category.

    Each site that a person put in another category than the classifier moves what it counts for, divided by its
    chance of being labelled, from the one category to the other.
    """

    checked: Sequence[Checked]
    reach: float
    """How many unlabelled sites one more error in the sample could stand for."""

    def shift(self, categories: Collection[str], measure: str) -> Shift:
        """For the sum of some categories. The margins also allow for the pages that a person could not see."""
        labelled = [site for site in self.checked if site.label]
        gained = [site for site in labelled if site.label in categories and site.given not in categories]
        lost = [site for site in labelled if site.given in categories and site.label not in categories]
        gain, gain_low, gain_high = self._total(gained, measure)
        loss, loss_low, loss_high = self._total(lost, measure)
        below = math.hypot(gain - gain_low, loss_high - loss)
        above = math.hypot(gain_high - gain, loss - loss_low)
        for site in self.checked:
            unseen = site.values[measure] / site.chance
            if site.label is None and site.given in categories:
                below += unseen
            elif site.label is None or (site.label == Category.BLOCKED and site.label not in categories):
                above += unseen
        return Shift(gain - loss, below, above)

    def _total(self, errors: Sequence[Checked], measure: str) -> tuple[float, float, float]:
        """What some errors stand for, and the ends of its 95% interval."""
        seen = sum(site.values[measure] for site in errors)
        total = sum(site.values[measure] / site.chance for site in errors)
        variance = sum((1 - site.chance) * (site.values[measure] / site.chance) ** 2 for site in errors)
        low, high = gamma(total - seen, variance, self.reach)
        return total, min(total, seen + low), max(total, seen + high)


class LabelCounts(TypedDict):
    wanted: int
    labelled: int
    skipped: int


class CategoryAudit(TypedDict):
    """The object `category_audit` of `summary --json`. Its counts are for the whole list."""

    audited: bool
    """Whether the sample corrects the figures. The labels of templates count at once."""
    templates: LabelCounts
    settled_sites: float
    """The sites that show a labelled template."""
    sample: LabelCounts
    uncorrected_content_sites: Estimate


class LabelledPlan(NamedTuple):
    plan: CategoryPlan
    answers: Answers
    sample: AuditSample
    corrections: Corrections | None
    """None until the audit is complete."""


def read_audit(db: DuckDBPyConnection, folder: Folder, domain: str | None) -> LabelledPlan | None:
    """None where nothing is labelled. The corrections are those for the names under `domain`."""
    hosts = folder.hosts()
    if not (hosts.labels and hosts.template_column):
        return None
    plan, answers = read_plan(db, folder), answers_of(hosts)
    sample = plan.sample(answers)
    if not plan.has_all_templates(answers) or (plan.names and not sample.complete):
        return LabelledPlan(plan, answers, sample, None)
    labelled = {
        page: float(kept) for page, kept in zip(plan.names, sample.kept, strict=True) if kept and page.sites
    }
    chances = {page.key: kept for page, kept in labelled.items()}
    chances |= {page.key: 1.0 for page in plan.templates if answers[page.key] is None}
    checked = [
        Checked(given, answers[key], chances[key], values)
        for key, given, values in _values(db, hosts, list(chances), domain)
    ]
    # The most unlabelled sites that one label stands for, or that one more in the likeliest stratum would.
    reach = max(0.0, 1 / sample.scale - 1, *(page.sites * (1 / kept - 1) for page, kept in labelled.items()))
    return LabelledPlan(plan, answers, sample, Corrections(checked, reach))


def _values(
    db: DuckDBPyConnection, hosts: Hosts, keys: list[str], domain: str | None
) -> Iterator[tuple[str, str, dict[str, float]]]:
    """For some hosts and templates, and each category that they were given, what they add to each measure."""
    target = "regexp_extract(final_url, '^[a-z]+://([^/:?#]+)', 1)"
    distinct = "CASE WHEN {0} = 1 THEN weight WHEN {0} > 1 THEN 1 ELSE 0 END"
    values = {
        Measure.SITES: "weight",
        Measure.DOMAINS: "if(heads_domain, weight, 0)",
        Measure.ACTIVE_SITES: distinct.format("structure_families"),
        Measure.CONTENT_SITES: distinct.format(
            f"if(category = '{Category.CONTENT}', content_families, structure_families)"
        ),
        USE: "if(heads_domain, weight, coalesce(_head_weight, 0))",
    }
    query = f"""
        WITH keys AS (SELECT unnest($keys::TEXT[])), inward AS (
            SELECT domain, {target} AS _target, weight AS _head_weight FROM {hosts.unlabelled().source()}
            WHERE heads_domain AND redirect = 'same_domain'
        ), chosen AS (
            SELECT *, {target} AS _target, if(host IN (FROM keys), host, _template) AS _key FROM {_open_pages(hosts)}
            WHERE _key IN (FROM keys) AND {Scope.under(domain).condition}
        )
        SELECT _key, category, {", ".join(f"sum({value})::DOUBLE" for value in values.values())}
        FROM chosen LEFT JOIN inward USING (domain, _target) GROUP BY ALL ORDER BY ALL
    """
    for key, given, *sums in db.execute(query, {"keys": keys}).fetchall():
        yield key, given, dict(zip(values, sums, strict=True))


def correct(summary: SiteSummary, audit: LabelledPlan) -> CategoryAudit:
    """Correct the content sites and the table of categories in `summary`, if the audit is complete."""
    plan, answers, sample, corrections = audit
    state = CategoryAudit(
        audited=corrections is not None,
        templates=_counts(plan.templates, answers),
        settled_sites=sum(page.sites for page in plan.templates if answers.get(page.key)),
        sample=_counts(plan.sampled(sample), answers),
        uncorrected_content_sites=summary["content_sites"],
    )
    summary["warnings"] += sample.warnings()
    if corrections:
        shift = corrections.shift([Category.CONTENT], Measure.CONTENT_SITES)
        summary["content_sites"] = shift.applied(summary["content_sites"], summary["sites"]["high"])
        summary["by"]["category"] = _rows(summary, corrections)
    return state


def _counts(pages: Sequence[AskedPage], answers: Answers) -> LabelCounts:
    given = [answers[page.key] for page in pages if page.key in answers]
    return LabelCounts(wanted=len(pages), labelled=len(given) - given.count(None), skipped=given.count(None))


def _rows(summary: SiteSummary, corrections: Corrections) -> list[Row]:
    """The table of categories, with shares of the summary's corrected figures."""
    rows = {row["key"]: cast(dict[str, Estimate], row) for row in summary["by"]["category"]}
    for label in {site.label for site in corrections.checked if site.label} - rows.keys():
        rows[str(label)] = dict.fromkeys(map(str, OF_SITES), NOTHING)
    wholes = cast(Mapping[str, Estimate], summary)
    for key, row in rows.items():
        for measure in OF_SITES:
            figure = row[measure]
            if (
                measure is not Measure.CONTENT_SITES or key == Category.CONTENT
            ):  # no other row has content sites
                figure = corrections.shift([key], measure).applied(figure, summary["sites"]["high"])
            row[measure] = with_share(figure, wholes[measure])
    corrected = [cast(Row, row | {"key": key}) for key, row in rows.items()]
    return sorted(corrected, key=lambda row: (-row["sites"]["estimate"], row["key"]))
