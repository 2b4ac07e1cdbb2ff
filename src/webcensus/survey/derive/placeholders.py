"""The placeholders that only a survey can see: one page under many names, and names delegated to a parking service."""

from collections.abc import Sequence

import duckdb

from webcensus.facts.category.categories import Category
from webcensus.facts.category.rulebook import LABELLED, parking_dns
from webcensus.facts.template import template
from webcensus.outcomes import Outcome
from webcensus.store.database import literal

# A real site may have a dozen aliases, and one with much to say may have any number. It seldom prints each alias.
PLACEHOLDER_FAMILIES = 20
PLACEHOLDER_LETTERS = 1000
NAMED_DOMAINS = 10

_OPEN_TO_DOUBT = f"evidence IS DISTINCT FROM {literal(LABELLED)}"


def _reading(field: str) -> str:
    """SQL for a column of the fact `template`, as text, from the column `facts` of a visit."""
    declared = template.declaration
    place = [column.field for column in declared.columns].index(field)
    return f"""(facts ->> '$."{declared.key}"[{place}]')"""


_IS_SHELL = f"({_reading('shell')} = 'true') IS TRUE"
_SHOWS_NAME = f"({_reading('shows_own_name')} = 'true') IS TRUE"


def find_across_addresses(db: duckdb.DuckDBPyConnection) -> None:
    """Make the tables `crowded_templates` and `delegated`, from the view `finished`. The rules must be in force."""
    db.execute(f"""
        CREATE VIEW named_pages AS
        SELECT host, {_reading("template")} AS template FROM finished
        WHERE category = '{Category.CONTENT}' AND {_SHOWS_NAME} AND NOT {_IS_SHELL};

        CREATE TABLE crowded_templates AS
        SELECT template, least(count(DISTINCT family), count(DISTINCT domain)) AS domains
        FROM named_pages JOIN names USING (host)
        WHERE template IN (SELECT template FROM named_pages GROUP BY template HAVING count(*) >= {NAMED_DOMAINS})
        GROUP BY template HAVING domains >= {NAMED_DOMAINS}
    """)
    _find_delegated(db, parking_dns())


def _find_delegated(db: duckdb.DuckDBPyConnection, services: Sequence[str]) -> None:
    """A delegation holds for the registered domain, and so for each listed name in it but the service's own."""
    service = "list_filter($services, lambda it: ends_with('.' || server, '.' || it))[1]"
    db.execute(
        f"""
        CREATE TABLE delegated AS
        WITH pointers AS NOT MATERIALIZED (
            SELECT host AS owner, value AS server, true AS is_zone FROM zone_records WHERE type = 'NS'
            UNION ALL
            SELECT host, unnest(ns), true FROM domain_answers_log
            UNION ALL
            SELECT host, rtrim(unnest(cnames), '.'), false FROM answers
        ), services AS (
            SELECT server, {service} AS service FROM (SELECT DISTINCT server FROM pointers) WHERE service NOTNULL
        ), parked AS (
            FROM pointers JOIN services USING (server)
        )
        SELECT host, min(service) AS service FROM (
            SELECT host, domain, service FROM names JOIN parked ON owner = host
            UNION ALL
            SELECT host, domain, service FROM names JOIN parked ON owner = domain AND is_zone
        ) WHERE NOT ends_with('.' || service, '.' || domain) GROUP BY host
        """,
        {"services": services},
    )


def mark(db: duckdb.DuckDBPyConnection) -> None:
    """Update the table `seen` of a slice. `settled` has the content of its pages, with near-duplicates as one."""
    parked = f"UPDATE seen SET category = '{Category.PARKED}', content = NULL, redirect = NULL"
    db.execute(f"""
        CREATE TABLE suspects AS
        SELECT settled.*, {_reading("template")} AS template, {_SHOWS_NAME} AS shows_name
        FROM settled JOIN (SELECT host, facts, evidence FROM some_visits) USING (host)
        WHERE {_OPEN_TO_DOUBT} AND NOT {_IS_SHELL};

        {parked}, evidence = crowds.families || ' families on its address show this one page'
        FROM suspects JOIN (
            SELECT ip, content, count(DISTINCT family) AS families FROM suspects
            WHERE letters <= {PLACEHOLDER_LETTERS} OR shows_name
            GROUP BY ALL HAVING families >= {PLACEHOLDER_FAMILIES}
        ) AS crowds USING (ip, content)
        WHERE seen.host = suspects.host;

        {parked}, evidence = domains || ' unrelated domains show this one page, each with its own name put in'
        FROM suspects JOIN crowded_templates USING (template)
        WHERE seen.host = suspects.host AND category = '{Category.CONTENT}';

        {parked}, evidence = 'it is delegated to ' || service || ', which parks or sells names'
        FROM delegated
        WHERE seen.host = delegated.host AND outcome = '{Outcome.OK}' AND {_OPEN_TO_DOUBT}
          AND category <> '{Category.PARKED}' AND redirect IS DISTINCT FROM 'same_domain';

        DROP TABLE suspects
    """)
