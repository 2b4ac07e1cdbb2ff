"""What a person is asked in an audit of categories: the heaviest templates, and then a sample of the other sites."""

from enum import IntEnum
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from webcensus.errors import InputError
from webcensus.estimate.sample import u_sql
from webcensus.facts.category.categories import Category
from webcensus.facts.category.rulebook import LABELLED
from webcensus.options.commands import DEFAULT_SEED
from webcensus.store.database import identifier, literal
from webcensus.store.folder import Folder
from webcensus.store.hosts import Hosts, Labelled

DEFAULT_TEMPLATES, DEFAULT_LABELS = 50, 400


class Tier(IntEnum):
    """A stratum of the sample. The value is how strongly the sample leans towards it."""

    PLACEHOLDER = 2
    CONTENT = 3
    SHARED_CONTENT = 8  # a page that other families show too, which is where missed placeholders are


class Question(NamedTuple):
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


class Plan(NamedTuple):
    templates: list[Question]
    names: list[Question]
    """In the order of the sample. It goes on past `wanted` where there are more sites."""
    wanted: int


def open_pages(hosts: Hosts) -> str:
    """SQL for the sites whose page a person can judge, with its template as `_template`. It has no label in it."""
    column = identifier(hosts.template_column or "")
    return f"""(
        SELECT *, {column} AS _template FROM {hosts.unlabelled().source()}
        WHERE {column} NOTNULL AND site AND NOT could_not_tell
    )"""


def check_auditable(folder: Folder) -> None:
    if folder.hosts().template_column is None:
        raise InputError(
            f"{folder.path} has not recorded the templates of its pages, so its categories cannot be audited: "
            "run `webcensus analyse` on it if it has kept its pages, or else audit a new run"
        )


def read_plan(
    db: DuckDBPyConnection, folder: Folder, *, templates: int | None = None, labels: int | None = None
) -> Plan:
    """The numbers wanted are by default those stored with the survey. New labels of its questions do not change it."""
    check_auditable(folder)
    hosts, stored = folder.hosts(), folder.manifest.category_audit
    wanted = labels or stored.get("labels", DEFAULT_LABELS)
    answered = [it.key for it in hosts.labels if it.kind is Labelled.TEMPLATE]
    # A template that came labelled with --rules is settled, unless it was labelled in this survey.
    db.execute(
        f"CREATE OR REPLACE TEMP TABLE answered AS SELECT unnest({answered or '[]'}::TEXT[]) AS _template"
    )
    db.execute(f"""
        CREATE OR REPLACE TEMP VIEW unsettled AS FROM {open_pages(hosts)}
        WHERE evidence <> {literal(LABELLED)} OR _template IN (FROM answered);

        CREATE OR REPLACE TEMP TABLE shared AS
        SELECT _template, sum(weight) AS sites FROM unsettled GROUP BY _template HAVING min(family) <> max(family);

        CREATE OR REPLACE TEMP TABLE heavy AS
        FROM shared QUALIFY _template IN (FROM answered) OR row_number() OVER (ORDER BY sites DESC, _template)
            <= {stored.get("templates", DEFAULT_TEMPLATES) if templates is None else templates:d}
    """)
    heavy = db.execute("""
        SELECT _template, host, final_url, title, heavy.sites FROM unsettled JOIN heavy USING (_template)
        QUALIFY row_number() OVER (PARTITION BY _template ORDER BY length(host), host) = 1
        ORDER BY heavy.sites DESC, _template
    """).fetchall()
    seed = folder.manifest.settings.get("seed", DEFAULT_SEED)
    names = db.execute(f"""
        FROM (SELECT host AS key, host, final_url, title, weight::DOUBLE AS sites,
               CASE WHEN category <> '{Category.CONTENT}' THEN {Tier.PLACEHOLDER:d}
                    WHEN _template IN (SELECT _template FROM shared) THEN {Tier.SHARED_CONTENT:d}
                    ELSE {Tier.CONTENT:d} END AS _tier,
               {u_sql(seed, "category audit", "host", folder.manifest.audit_places)} AS _u
        FROM unsettled WHERE _template NOT IN (SELECT _template FROM heavy))
        ORDER BY _u / (_tier * sites), host LIMIT {max(wanted, len(hosts.labels)) + 1:d}
    """).fetchall()
    return Plan(
        [Question(Labelled.TEMPLATE, *row) for row in heavy],
        [Question(Labelled.HOST, *row) for row in names],
        min(wanted, len(names)),
    )
