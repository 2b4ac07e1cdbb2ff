"""Which DNS records a run asks for after its visits, and what they say of a domain's use.

With `--ask dns` every domain is asked for every kind. Otherwise only the domains without content are asked, for NS and
MX. Those are no sample of the list, so their records decide categories and uses, and make no table of their own.
The tenants of a platform are never asked.
"""

from duckdb import DuckDBPyConnection

from webcensus.facts.category.categories import Category
from webcensus.facts.core.registry import ASKS_NS_AND_MX
from webcensus.facts.domain import has_mail_sql
from webcensus.facts.template import template
from webcensus.observe.engine.rounds import RunContext
from webcensus.observe.resolving.passes import look_up_records
from webcensus.options.commands import Ask
from webcensus.outcomes import INCONCLUSIVE_OUTCOMES, Outcome
from webcensus.store.database import literals
from webcensus.store.folder import Folder
from webcensus.store.manifest import Manifest, Stage
from webcensus.store.tables import VisitState, stored_value_sql
from webcensus.store.views import less_tenants
from webcensus.www import NAMES_ITS_DOMAIN

IS_SHELL = f"({stored_value_sql(template.declaration, 'shell')} IS TRUE)"  # of a row of `visits`

# A name with one of these has no site, though its domain may have mail.
_WITHOUT_SERVER = [
    Outcome.NO_ADDRESS,
    Outcome.PRIVATE_ADDRESS,
    Outcome.NXDOMAIN,
    Outcome.DANGLING_CNAME,
    Outcome.CNAME_LOOP,
]
# A domain with one of these has no record that a resolver could give.
_WITHOUT_RECORDS = [
    outcome
    for outcome in Outcome
    if outcome.stage == "dns" and not outcome.could_not_tell and outcome is not Outcome.NO_ADDRESS
]
_VISITED = f"(FROM visits WHERE state = '{VisitState.DONE}')"
_SITELESS_NAMES = f"""
    SELECT host FROM answers WHERE outcome IN {literals(_WITHOUT_SERVER)}
    UNION ALL
    SELECT host FROM {_VISITED} WHERE headers ISNULL AND outcome NOT IN {literals(INCONCLUSIVE_OUTCOMES)}
"""


def _domains_of(names: str) -> str:
    return f"""
        SELECT DISTINCT domain FROM names SEMI JOIN ({names}) USING (host)
        WHERE suffix <> '' AND domain NOT IN (SELECT host FROM answers WHERE outcome IN {literals(_WITHOUT_RECORDS)})
    """


# A name that was not drawn is not among them: those that were drawn stand for it, with their records.
_WITHOUT_CONTENT = f"""
    WITH sites AS MATERIALIZED (
        SELECT host, if(category = '{Category.CONTENT}', NOT {IS_SHELL}, false) AS has_content
        FROM {_VISITED} WHERE headers NOTNULL
    )
    {_domains_of(f"{_SITELESS_NAMES} UNION ALL SELECT host FROM sites WHERE NOT has_content")}
    EXCEPT SELECT domain FROM names SEMI JOIN (FROM sites WHERE has_content) USING (host) WHERE {NAMES_ITS_DOMAIN}
"""


def has_all_records(folder: Folder) -> bool:
    """Whether the survey has begun to ask every domain for every kind."""
    return Ask.DNS in folder.manifest.settings.get("ask", ()) and folder.has_begun(Stage.RECORDS)


def answers_sql(folder: Folder) -> str:
    """The look-ups that fill the columns of DNS and mail. A domain that is an alias hides its name servers."""
    aliases = "SELECT host FROM answers WHERE cnames <> [] AND resolved_as ISNULL"
    return f"""(
        SELECT * REPLACE (if(ns = [] AND host IN ({aliases}), NULL, ns) AS ns)
        FROM domain_answers_log WHERE {has_all_records(folder)}
    )"""


def ask_for_records(context: RunContext) -> None:
    if Ask.DNS in context.folder.manifest.settings["ask"]:
        look_up_records(context)
    else:
        look_up_records(context, _WITHOUT_CONTENT, ("ns", "mx"))


def mail_sql(db: DuckDBPyConnection, manifest: Manifest) -> str:
    """A source of `domain` and `has_mail`, null where a look-up failed or is due. Other domains have no mail."""
    answered = "(SELECT host AS domain, mx FROM domain_answers_log WHERE mx NOTNULL)"
    select = f"SELECT domain, true AS has_mail FROM {answered} WHERE {has_mail_sql('mx')}"
    if ASKS_NS_AND_MX in manifest.versions or Ask.DNS in manifest.settings.get("ask", ()):
        select += f"""
            UNION ALL SELECT domain, NULL FROM ({_domains_of(_SITELESS_NAMES)}) ANTI JOIN {answered} USING (domain)
        """
    return f"({less_tenants(db, select)})"
