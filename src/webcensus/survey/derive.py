"""The last stage: from what was observed to the table `hosts`, one row a name. No network."""

import duckdb

from webcensus.outcomes import GUARDED, UNTOLD_OUTCOMES, Outcome
from webcensus.page.category import Category
from webcensus.stats.distinct import bearers_sql
from webcensus.store.database import identifier, literals
from webcensus.store.folder import DISCOVERED, Folder
from webcensus.store.manifest import Manifest, Stage
from webcensus.store.tables import HOSTS, VisitState
from webcensus.survey import contents, systems
from webcensus.survey.deadline import SAMPLE_SO_FAR
from webcensus.survey.progress import Progress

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
        folder.write(db, HOSTS, hosts_sql(db, folder.manifest))
        folder.write_list(db, DISCOVERED, f"{discovered_sql('visits')} ORDER BY host")
    folder.finish(Stage.DERIVE)


def discovered_sql(source: str) -> str:
    """The valid, unlisted hosts in the `discovered` lists of `source`."""
    rest = "([a-z0-9-]{0,61}[a-z0-9])?"
    return rf"""
        SELECT DISTINCT host FROM (SELECT unnest(discovered) AS host FROM {source}) ANTI JOIN names USING (host)
        WHERE length(host) <= 253 AND regexp_full_match(host, '([a-z0-9]{rest}\.)+[a-z]{rest}')
    """


def hosts_sql(db: duckdb.DuckDBPyConnection, manifest: Manifest) -> str:
    """Make the tables that `hosts` is joined from, and give its SELECT. Unfinished stages give `pending`."""
    if manifest.is_done(Stage.VISIT) or manifest.command == "import":
        db.execute("CREATE VIEW drawn AS FROM sample")
    else:
        db.execute(f"CREATE TABLE drawn AS {SAMPLE_SO_FAR}")
    # A visit is left out where a new sample, or one that was cut short, does not hold its name.
    db.execute(
        f"CREATE TABLE seen AS {seen_sql('(FROM visits SEMI JOIN (FROM drawn WHERE sampled) USING (host))')}"
    )
    contents.settle(db)
    db.execute("""
        CREATE VIEW fingerprints AS
        SELECT host, ip, family, priority, structure, content
        FROM seen JOIN names USING (host) JOIN drawn USING (host)
    """)
    untold = literals(UNTOLD_OUTCOMES)
    kept = [f"kept[{place}] AS {identifier(name)}" for place, name in enumerate(manifest.kept_columns, 1)]
    return f"""
        WITH located AS (
            SELECT names.*, ip, outcome AS answer FROM names LEFT JOIN answers USING (host)
        ), heads AS (
            SELECT arg_min(host, (ip IS NULL, length(host), host)) AS host, true AS head FROM located GROUP BY domain
        ), joined AS (
            SELECT located.*, seen.* EXCLUDE (host, outcome, site, visited), systems.* EXCLUDE (host),
                   priority, sample.families, sampled_families,
                   coalesce(sampled, false) AS sampled,
                   coalesce(site, false) AS site,
                   coalesce(visited, false) AS visited,
                   coalesce(head, false) AS heads_domain,
                   CASE WHEN sampled THEN sample.families / sampled_families END AS weight,
                   coalesce(
                       seen.outcome,
                       nullif(answer, '{Outcome.OK}'),
                       CASE WHEN NOT sampled THEN '{Outcome.NOT_SAMPLED}' ELSE '{Outcome.PENDING}' END
                   ) AS outcome,
                   structures.families AS structure_families, contents.families AS content_families,
                   asn, network, country
            FROM located
            LEFT JOIN (SELECT * EXCLUDE (ip) FROM drawn) AS sample USING (host)
            LEFT JOIN seen USING (host)
            LEFT JOIN heads USING (host)
            LEFT JOIN ({bearers_sql("fingerprints", "structure")}) AS structures USING (host)
            LEFT JOIN ({bearers_sql("fingerprints", "content")}) AS contents USING (host)
            LEFT JOIN ({systems.systems_sql(db)}) AS systems USING (host)
            LEFT JOIN networks USING (ip)
        )
        SELECT {", ".join([*COLUMNS, *kept])} FROM (SELECT *, outcome IN {untold} AS could_not_tell FROM joined)
    """


def seen_sql(visits: str) -> str:
    """What each finished visit shows of its name.

    A name whose redirects end at another listed name is a redirect, and of the names that end at one unlisted
    host, the shortest takes the page. The others yield.
    """
    unconnected = literals([Outcome.REFUSED, Outcome.CONNECT_TIMEOUT, Outcome.UNREACHABLE])
    return f"""
        WITH finished AS NOT MATERIALIZED (
            FROM {visits} WHERE state = '{VisitState.DONE}'
        ), away AS (
            SELECT host, final_host FROM finished WHERE final_host <> host
        ), yielding AS (
            SELECT host FROM away
            WHERE final_host IN (SELECT host FROM names UNION ALL SELECT host FROM also_listed)
               OR host NOT IN (SELECT arg_min(host, (length(host), host)) FROM away GROUP BY final_host)
        ), stalled AS (
            -- A connection knows no names: an address that answered for one and then not for another shut us out.
            SELECT host FROM finished JOIN all_answers USING (host)
            WHERE finished.outcome IN {unconnected} AND headers IS NULL AND ip IN (
                SELECT ip FROM finished JOIN all_answers USING (host)
                WHERE headers NOTNULL AND coalesce(len(addresses), 1) = 1
            )
        ), judged AS (
            SELECT *, CASE WHEN yields THEN coalesce(first_headers, headers) ELSE headers END AS banner
            FROM (SELECT *, host IN (FROM yielding) AS yields FROM finished)
        )
        SELECT host, final_url, certificate, complete,
               headers IS NOT NULL AS site,
               headers IS NOT NULL OR outcome NOT IN {literals(GUARDED)} AS visited,
               CASE WHEN yields THEN '{Outcome.OK}' WHEN host IN (FROM stalled) THEN '{Outcome.ADDRESS_STALLED}'
                    ELSE outcome END AS outcome,
               CASE WHEN yields THEN coalesce(first_status, status) ELSE status END AS status,
               CASE WHEN yields THEN '{Category.REDIRECT}' ELSE category END AS category,
               CASE WHEN NOT yields THEN title END AS title,
               CASE WHEN NOT yields THEN structure END AS structure,
               CASE WHEN NOT yields THEN content END AS content,
               CASE WHEN yields THEN 'its redirects end at a host that another name stands for' ELSE evidence END
                   AS evidence,
               CASE WHEN yields THEN 'same_domain'
                    WHEN category = '{Category.REDIRECT}' THEN destination END AS redirect,
               regexp_extract_all(banner, '(?m)^server: (.*)', 1)[1] AS server,
               {systems.telling_sql("banner")} AS telling,
               {systems.telling_sql("coalesce(first_headers, headers)")} AS first_telling
        FROM judged
    """
