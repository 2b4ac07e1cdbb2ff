"""The last stage: from what was observed to the table `hosts`, one row a name. No network."""

import duckdb
import pyarrow as pa

from webcensus.identify.software import TELLING_HEADERS, read_software
from webcensus.outcomes import GUARDED, Outcome
from webcensus.page.category import Category
from webcensus.stats.distinct import bearers_sql
from webcensus.store.database import identifier, literal, literals, stream
from webcensus.store.folder import DISCOVERED, Folder
from webcensus.store.manifest import Stage
from webcensus.store.tables import HOSTS, Table, VisitState
from webcensus.survey.progress import Progress


COLUMNS = (
    *("host", "domain", "suffix", "ip", "visited", "outcome", "site", "could_not_tell"),
    *("status", "final_url", "title", "complete", "certificate", "server", "vendor", "product", "version"),
    *("os", "asn", "network", "country", "category", "structure", "content", "weight"),
    *("family", "priority", "sampled", "families", "sampled_families", "heads_domain"),
    *("structure_families", "content_families"),
)

_SOFTWARE = Table(
    "software", pa.schema(dict.fromkeys(["telling", "vendor", "product", "version", "os"], pa.string()))
)

# A name whose redirects end at another listed name is a redirect, and of the names that end at one unlisted
# host, the shortest takes the page.
_YIELDING = """
    WITH away AS (SELECT host, final_host FROM finished WHERE final_host <> host)
    SELECT host FROM away
    WHERE final_host IN (SELECT host FROM names UNION ALL SELECT host FROM also_listed)
       OR host NOT IN (SELECT arg_min(host, (length(host), host)) FROM away GROUP BY final_host)
"""


def derive(folder: Folder, progress: Progress) -> None:
    if folder.manifest.is_done(Stage.DERIVE):
        return
    progress("Counting", 0, None)
    with folder.connect(writer=True) as db:
        folder.write(db, HOSTS, hosts_sql(db, folder.manifest.kept_columns))
        with folder.writing(folder.path / DISCOVERED) as draft, draft.open("w") as file:
            file.writelines(f"{host}\n" for host in stream(db, _DISCOVERED))
    folder.finish(Stage.DERIVE)


_LABEL_END = "([a-z0-9-]{0,61}[a-z0-9])?"
_DISCOVERED = rf"""
    SELECT DISTINCT host FROM (SELECT unnest(discovered) AS host FROM visits) ANTI JOIN names USING (host)
    WHERE length(host) <= 253 AND regexp_full_match(host, '([a-z0-9]{_LABEL_END}\.)+[a-z]{_LABEL_END}')
    ORDER BY host
"""


def hosts_sql(db: duckdb.DuckDBPyConnection, kept_columns: list[str]) -> str:
    """Make the tables that `hosts` is joined from, and give its SELECT. Unfinished stages give `pending`."""
    db.execute(f"CREATE VIEW finished AS FROM visits WHERE state = '{VisitState.DONE}'")
    db.execute(f"CREATE TABLE seen AS {_seen_sql()}")
    _identify_software(db)
    db.execute("""
        CREATE VIEW fingerprints AS
        SELECT host, ip, family, priority, structure, content
        FROM seen JOIN names USING (host) JOIN sample USING (host)
    """)
    untold = literals(outcome for outcome in Outcome if outcome.could_not_tell)
    kept = [f"kept[{place}] AS {identifier(name)}" for place, name in enumerate(kept_columns, 1)]
    return f"""
        WITH located AS (
            SELECT names.*, ip, outcome AS answer FROM names LEFT JOIN answers USING (host)
        ), heads AS (
            SELECT arg_min(host, (ip IS NULL, length(host), host)) AS host, true AS head FROM located GROUP BY domain
        ), joined AS (
            SELECT located.*, seen.* EXCLUDE (host, outcome, site, visited), software.* EXCLUDE (telling),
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
                   NULL::BIGINT AS asn, NULL::TEXT AS network, NULL::TEXT AS country
            FROM located
            LEFT JOIN sample USING (host)
            LEFT JOIN seen USING (host)
            LEFT JOIN heads USING (host)
            LEFT JOIN ({bearers_sql("fingerprints", "structure")}) AS structures USING (host)
            LEFT JOIN ({bearers_sql("fingerprints", "content")}) AS contents USING (host)
            LEFT JOIN software USING (telling)
        )
        SELECT {", ".join([*COLUMNS, *kept])} FROM (SELECT *, outcome IN {untold} AS could_not_tell FROM joined)
    """


def _seen_sql() -> str:
    """What each finished visit shows of its name."""
    telling = "|".join(f"{name}:{'.*' if by_value else ''}" for name, by_value in TELLING_HEADERS.items())
    return f"""
        WITH judged AS (
            SELECT *, CASE WHEN yields THEN coalesce(first_headers, headers) ELSE headers END AS banner
            FROM (SELECT *, host IN ({_YIELDING}) AS yields FROM finished)
        )
        SELECT host, final_url, certificate, complete,
               headers IS NOT NULL AS site,
               headers IS NOT NULL OR outcome NOT IN {literals(GUARDED)} AS visited,
               CASE WHEN yields THEN '{Outcome.OK}' ELSE outcome END AS outcome,
               CASE WHEN yields THEN coalesce(first_status, status) ELSE status END AS status,
               CASE WHEN yields THEN '{Category.REDIRECT}' ELSE category END AS category,
               CASE WHEN NOT yields THEN title END AS title,
               CASE WHEN NOT yields THEN structure END AS structure,
               CASE WHEN NOT yields THEN structure END AS content,
               regexp_extract_all(banner, '(?m)^server: (.*)', 1)[1] AS server,
               array_to_string(regexp_extract_all(banner, {literal(f"(?m)^(?:{telling})")}), chr(10)) AS telling
        FROM judged
    """


def _identify_software(db: duckdb.DuckDBPyConnection) -> None:
    """Make the table `software`, reading each distinct set of telling headers once."""
    rows = []
    for telling in stream(db, "SELECT DISTINCT telling FROM seen WHERE site"):
        fields = (line.partition(":") for line in telling.split("\n"))
        software = read_software((name, value.strip()) for name, _, value in fields)
        rows.append((telling, software.vendor, software.product, software.version, software.os))
    db.from_arrow(_SOFTWARE.batch(rows)).create(_SOFTWARE.name)
