"""What only a whole survey can see: near-duplicates, one page under many names, and parking services' delegations."""

from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from operator import itemgetter

import duckdb
import pyarrow as pa

from webcensus.facts.category.categories import Category
from webcensus.facts.category.rulebook import LABELLED, parking_dns
from webcensus.facts.template import template
from webcensus.outcomes import Outcome
from webcensus.page.duplicates import representatives
from webcensus.store.database import batches, literal

# The placeholders that only a survey can see: one page under many names, and names delegated to a parking service.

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


# Which pages of an address are near-duplicates.

_ROWS_AT_ONCE = 50_000


def settle(db: duckdb.DuckDBPyConnection) -> None:
    """Update `content`, `category` and `evidence` in the table `seen`."""
    db.execute(f"""
        UPDATE seen SET content = NULL WHERE content IS NOT NULL AND category IS DISTINCT FROM '{Category.CONTENT}';
        CREATE VIEW pages AS SELECT host, ip, family, content FROM seen WHERE content IS NOT NULL;
        CREATE TABLE merged (ip VARCHAR, content VARCHAR, representative VARCHAR);
    """)
    merges = _merges(db)
    while rows := list(islice(merges, _ROWS_AT_ONCE)):
        db.from_arrow(pa.table(list(zip(*rows, strict=True)), names=["a", "b", "c"])).insert_into("merged")
    db.execute("""
        CREATE TABLE settled AS
        SELECT host, ip, family, md5(coalesce(representative, content)) AS content,
               try_cast(split_part(coalesce(representative, content), ':', 3) AS INTEGER) AS letters
        FROM pages LEFT JOIN merged USING (ip, content);

        UPDATE seen SET content = settled.content FROM settled WHERE seen.host = settled.host;
    """)
    mark(db)
    db.execute("DROP TABLE settled; DROP TABLE merged; DROP VIEW pages")


def _merges(db: duckdb.DuckDBPyConnection) -> Iterator[tuple[str, str, str]]:
    """The fingerprints that another on their address stands for. One address is in memory at a time."""
    # Near-duplicates agree on the name in one of their readings, so all other pages stay in the database.
    db.execute("""
        CREATE TABLE rivals AS
        WITH named AS (
            SELECT DISTINCT ip, content, split_part(unnest(string_split(content, ' ')), ':', 1) AS name
            FROM pages WHERE ip IN (SELECT ip FROM pages GROUP BY ip HAVING count(*) > 1)
        )
        SELECT DISTINCT ip, content
        FROM named SEMI JOIN (SELECT ip, name FROM named GROUP BY ALL HAVING count(*) > 1) USING (ip, name)
    """)
    # A connection of its own, since a write on `db` would end the stream.
    with db.cursor() as reader:
        rows = (
            row
            for batch in batches(reader.sql("FROM rivals ORDER BY ip"))
            for row in zip(*batch.to_pydict().values(), strict=True)
        )
        for ip, pages in groupby(rows, itemgetter(0)):
            chosen = representatives(content for _, content in pages)
            yield from ((ip, content, other) for content, other in chosen.items() if content != other)
    db.execute("DROP TABLE rivals")
