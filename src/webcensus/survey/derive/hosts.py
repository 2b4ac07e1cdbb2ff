"""The last stage: from what was observed to the table `hosts`, one row a name. No network."""

from collections.abc import Sequence

import duckdb

from webcensus.estimate.distinct import bearers_sql
from webcensus.observe.deadline import sample_so_far
from webcensus.outcomes import INCONCLUSIVE_OUTCOMES, Outcome
from webcensus.progress import Progress
from webcensus.store.database import identifier, literals
from webcensus.store.folder import DISCOVERED, Folder
from webcensus.store.manifest import Stage
from webcensus.store.slices import Cut, by_slices
from webcensus.store.tables import HOSTS, NAMES, VisitState
from webcensus.survey.derive import contents, systems
from webcensus.survey.derive.seen import seen_sql, yielding_sql

COLUMNS = (
    *("host", "domain", "suffix", "ip", "visited", "outcome", "site", "could_not_tell"),
    *("status", "final_url", "title", "complete", "certificate", "server"),
    *systems.COLUMNS,
    *("asn", "network", "country", "category", "evidence", "redirect", "structure", "content", "weight"),
    *("family", "priority", "sampled", "families", "sampled_families", "heads_domain"),
    *("structure_families", "content_families"),
)


def derive(folder: Folder, progress: Progress) -> None:
    if folder.manifest.is_done(Stage.DERIVE):
        return
    progress("Counting", 0, None)
    with folder.connect(writer=True) as db:
        folder.write(db, HOSTS, f"FROM {hosts_source(db, folder)}")
        folder.write_list(db, DISCOVERED, f"{discovered_sql('visits')} ORDER BY host")
    folder.finish(Stage.DERIVE)


def discovered_sql(source: str) -> str:
    """The valid, unlisted hosts in the `discovered` lists of `source`."""
    rest = "([a-z0-9-]{0,61}[a-z0-9])?"
    return rf"""
        SELECT DISTINCT host FROM (SELECT unnest(discovered) AS host FROM {source}) ANTI JOIN names USING (host)
        WHERE length(host) <= 253 AND regexp_full_match(host, '([a-z0-9]{rest}\.)+[a-z]{rest}')
    """


def hosts_source(db: duckdb.DuckDBPyConnection, folder: Folder) -> str:
    """Work out `hosts`: first what depends on a name's domain, then on its address. Unfinished work is `pending`."""
    manifest, names = folder.manifest, folder.rows(NAMES)
    whole = manifest.is_done(Stage.VISIT) or manifest.command == "import"
    db.execute(f"CREATE VIEW drawn AS FROM {'sample' if whole else sample_so_far(db, names)}")
    # A visit is left out where a new sample, or one that was cut short, does not hold its name.
    db.execute(f"""
        CREATE VIEW finished AS
        SELECT visits.* EXCLUDE (journal, requests, discovered), ip, priority
        FROM visits JOIN drawn USING (host) WHERE sampled AND state = '{VisitState.DONE}'
    """)
    db.execute("CREATE TABLE away AS SELECT host, final_host FROM finished WHERE final_host <> host")
    located = """(
        SELECT names.*, ip, outcome AS answer, len(addresses) > 1 AS balanced, final_host
        FROM names LEFT JOIN answers USING (host) LEFT JOIN away USING (host)
    )"""
    placed = by_slices(db, names, lambda: _IN_DOMAIN, located=Cut(located, "domain"))
    address = "coalesce(ip, host)"  # names without one would all fall into one slice
    return by_slices(
        db,
        names,
        lambda: _on_addresses(db, manifest.kept_columns),
        some_names=Cut(placed, address),
        some_drawn=Cut("drawn", address),
        some_visits=Cut("finished", address),
        some_requests=Cut("(SELECT ip, signature FROM requests WHERE signature NOTNULL)", "ip"),
        some_networks=Cut("networks", "ip"),
    )


_IN_DOMAIN = f"""
    SELECT * EXCLUDE (final_host), host IN ({yielding_sql("located", "located")}) AS yields,
           host IN (SELECT arg_min(host, (ip IS NULL, length(host), host)) FROM located GROUP BY domain)
               AS heads_domain
    FROM located
"""


def _on_addresses(db: duckdb.DuckDBPyConnection, kept_columns: Sequence[str]) -> str:
    """The rows of `hosts` for a slice of the addresses."""
    db.execute("CREATE OR REPLACE TABLE placed AS FROM some_names")
    visits = "(FROM some_visits JOIN (SELECT host, family, balanced, yields FROM placed) USING (host))"
    db.execute(f"CREATE OR REPLACE TABLE seen AS {seen_sql(visits, 'ip', 'family', 'priority')}")
    contents.settle(db)
    kept = [f"kept[{place}] AS {identifier(name)}" for place, name in enumerate(kept_columns, 1)]
    return f"""
        WITH joined AS (
            SELECT placed.*, seen.* EXCLUDE (host, ip, family, priority, outcome, site, visited),
                   systems.* EXCLUDE (host), sample.priority, sample.families, sampled_families,
                   coalesce(sampled, false) AS sampled,
                   coalesce(site, false) AS site,
                   coalesce(visited, false) AS visited,
                   CASE WHEN sampled THEN sample.families / sampled_families END AS weight,
                   coalesce(
                       seen.outcome,
                       nullif(answer, '{Outcome.OK}'),
                       CASE WHEN NOT sampled THEN '{Outcome.NOT_SAMPLED}' ELSE '{Outcome.PENDING}' END
                   ) AS outcome,
                   structures.families AS structure_families, contents.families AS content_families,
                   asn, network, country
            FROM placed
            LEFT JOIN some_networks USING (ip)
            LEFT JOIN some_drawn AS sample USING (host)
            LEFT JOIN seen USING (host)
            LEFT JOIN ({bearers_sql("seen", "structure")}) AS structures USING (host)
            LEFT JOIN ({bearers_sql("seen", "content")}) AS contents USING (host)
            LEFT JOIN ({systems.systems_sql(db, "some_requests")}) AS systems USING (host)
        )
        SELECT {", ".join([*COLUMNS, *kept])}
        FROM (SELECT *, outcome IN {literals(INCONCLUSIVE_OUTCOMES)} AS could_not_tell FROM joined)
    """
