"""The audit of categories: what a person is asked, how far they have come, and which of their labels count.

They label the heaviest templates, and then a sample of the other sites.
"""

from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple, TypedDict

import numpy as np
from duckdb import DuckDBPyConnection

from webcensus.errors import InputError
from webcensus.estimators.audit.sample import (
    Aim,
    AuditFrame,
    AuditSample,
    FinishedSample,
    StoredChance,
    audit_so_far,
    read_finished,
    store_finished,
)
from webcensus.estimators.intervals import Estimate
from webcensus.estimators.misjudged import LabelledSite
from webcensus.estimators.sample import u_sql
from webcensus.facts.category.categories import Category
from webcensus.facts.category.rulebook import LABELLED
from webcensus.options.commands import DEFAULT_SEED
from webcensus.store.database import identifier, literal
from webcensus.store.folder import Folder
from webcensus.store.hosts import Hosts, Labelled
from webcensus.store.tables import STRATUM, VISITS

OF_CATEGORIES = "category"
DEFAULT_TEMPLATES = 50
DEFAULT_LABELS = 400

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
        WHERE {column} NOTNULL AND site AND (NOT could_not_tell OR evidence = {literal(LABELLED)})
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


def at_other_site(
    db: DuckDBPyConnection, folder: Folder, template: AskedPage, shown_sql: Callable[[str], str]
) -> AskedPage:
    """The template at a site that may be shown, if it has one. `shown_sql` gives that condition for a source."""
    sites = f"(FROM {_open_pages(folder.hosts())} WHERE _template = {literal(template.key)})"
    query = f"SELECT host, final_url, title FROM {sites} WHERE {shown_sql(sites)} ORDER BY length(host), host LIMIT 1"
    for host, url, title in db.execute(query).fetchall():
        return template._replace(host=host, url=url, title=title)
    return template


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
    """With the labels of templates alone."""


class LabelledPlan(NamedTuple):
    plan: CategoryPlan
    answers: Answers
    sample: AuditSample

    @property
    def is_complete(self) -> bool:
        return self.plan.has_all_templates(self.answers) and (self.sample.complete or not self.plan.names)

    def state(self, uncorrected_content_sites: Estimate) -> CategoryAudit:
        plan, answers = self.plan, self.answers
        return CategoryAudit(
            audited=self.is_complete,
            templates=_counts(plan.templates, answers),
            settled_sites=sum(page.sites for page in plan.templates if answers.get(page.key)),
            sample=_counts(plan.sampled(self.sample), answers),
            uncorrected_content_sites=uncorrected_content_sites,
        )

    def labelled_sites(self, db: DuckDBPyConnection, hosts: str, page: str) -> tuple[LabelledSite, ...]:
        """Those of the sample. `hosts` is a source with STRATUM, and `page` SQL for a name's template."""
        chances = {
            site.key: float(kept)
            for site, kept in zip(self.plan.names, self.sample.kept, strict=True)
            if kept and site.sites
        }
        select = f"""SELECT host, domain, {page}, {STRATUM}, weight::DOUBLE FROM {hosts}
                     WHERE host IN (SELECT unnest(?::TEXT[])) AND {STRATUM} NOTNULL ORDER BY host"""
        return tuple(
            LabelledSite(host, domain, template, stratum, label, unlabelled=weight * (1 / chances[host] - 1))
            for host, domain, template, stratum, weight in db.execute(select, [list(chances)]).fetchall()
            if (label := self.answers.get(host))
        )


def read_audit(db: DuckDBPyConnection, folder: Folder) -> LabelledPlan | None:
    """None where nothing is labelled."""
    hosts = folder.hosts()
    if not (hosts.labels and hosts.template_column):
        return None
    plan, answers = read_plan(db, folder), answers_of(hosts)
    return LabelledPlan(plan, answers, plan.sample(answers))


def _counts(pages: Sequence[AskedPage], answers: Answers) -> LabelCounts:
    given = [answers[page.key] for page in pages if page.key in answers]
    return LabelCounts(wanted=len(pages), labelled=len(given) - given.count(None), skipped=given.count(None))
