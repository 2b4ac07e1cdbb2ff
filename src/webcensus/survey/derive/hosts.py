"""The last stage: from what was observed to the table `hosts`, one row a name. No network."""

from collections.abc import Sequence
from dataclasses import replace

import duckdb

from webcensus.estimate.sample import bearers_sql
from webcensus.facts.category.categories import Category
from webcensus.facts.core.declaration import Declaration
from webcensus.facts.core.observation import RECORD_KINDS
from webcensus.facts.core.registry import Registry
from webcensus.observe.engine.deadline import sample_so_far
from webcensus.outcomes import GUARDED, INCONCLUSIVE_OUTCOMES, Outcome
from webcensus.progress import Progress
from webcensus.store.database import Cut, by_slices, identifier, literal, literals
from webcensus.store.folder import DISCOVERED, Folder
from webcensus.store.hosts import placed, with_uses
from webcensus.store.manifest import Input, Stage
from webcensus.store.stamps import Stamp
from webcensus.store.tables import FIRST_COLUMNS, HOSTS, LIST_WEIGHT, NAMES, NETWORKS, NOT_TOLD, VisitState
from webcensus.store.views import discovered_sql, recorded_kinds, records_sql
from webcensus.survey.derive import placeholders
from webcensus.survey.derive.facts import SIGNATURES, FactReader
from webcensus.survey.listing import heads_sql
from webcensus.www import NAMES_ITS_DOMAIN

# What each finished visit shows of its name, in the light of the other names of its domain and address.


def yielding_sql(visits: str, names: str) -> str:
    """The hosts of `visits` that yield their page to another name, which is always of the same domain.

    A name whose redirects end at another listed name is a redirect, and of the names that end at one unlisted
    host, the shortest takes the page.
    """
    return f"""
        WITH leaving AS (SELECT host, final_host FROM {visits} WHERE final_host <> host)
        SELECT host FROM leaving
        WHERE final_host IN (SELECT host FROM {names} UNION ALL SELECT host FROM also_listed)
           OR host NOT IN (SELECT arg_min(host, (length(host), host)) FROM leaving GROUP BY final_host)
    """


def seen_sql(visits: str, *kept: str) -> str:
    """`visits` also has `ip`, `yields`, and whether the name is `balanced` over several addresses."""
    unconnected = literals([Outcome.REFUSED, Outcome.CONNECT_TIMEOUT, Outcome.UNREACHABLE])
    return f"""
        WITH shown AS NOT MATERIALIZED (
            FROM {visits}
        ), stalled AS (
            -- A connection knows no names: an address that answered for one and then not for another shut us out.
            SELECT host FROM shown
            WHERE outcome IN {unconnected} AND headers IS NULL
              AND ip IN (SELECT ip FROM shown WHERE headers NOTNULL AND found_at IS NULL AND balanced IS NOT TRUE)
        ), judged AS (
            SELECT *, CASE WHEN yields THEN coalesce(first_headers, headers) ELSE headers END AS banner FROM shown
        )
        SELECT {", ".join(["host", *kept])}, final_url, certificate, complete,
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
               regexp_extract_all(banner, '(?m)^server: (.*)', 1)[1] AS server
        FROM judged
    """


def derive(
    folder: Folder, registry: Registry, progress: Progress, carried: Sequence[Declaration] = ()
) -> None:
    """Write `hosts` anew. The facts `carried` keep the values that the present table has for them."""
    progress("Counting", 0, None)
    with folder.connect(writer=True) as db:
        source, facts = hosts_source(db, folder, registry, carried)
        folder.write_list(db, DISCOVERED, f"{discovered_sql('visits')} ORDER BY host")
        write_hosts(folder, db, f"FROM {source}", facts)


def write_hosts(
    folder: Folder, db: duckdb.DuckDBPyConnection, select: str, facts: Sequence[Declaration]
) -> None:
    """The query must have its networks from the present table `networks`."""
    ip_dbs = [each for path in folder.files(NETWORKS) for each in folder.stamp(path).ip_dbs]
    # People pass this file on, so it names the databases by their hashes alone.
    hashes = (Input(path="", sha256=each["sha256"]) for each in ip_dbs)
    folder.write(db, HOSTS, select, Stamp(tuple(facts), tuple(hashes)))
    folder.manifest.ip_dbs = ip_dbs
    folder.finish(Stage.DERIVE)


def hosts_source(
    db: duckdb.DuckDBPyConnection, folder: Folder, registry: Registry, carried: Sequence[Declaration] = ()
) -> tuple[str, list[Declaration]]:
    """Work out `hosts`, and give its SQL and its facts. Unfinished work is `pending`.

    First comes what depends on a name's domain, and then what depends on its address.
    """
    manifest, names = folder.manifest, folder.rows(NAMES)
    whole = manifest.is_done(Stage.VISIT) or manifest.command == "import"
    db.execute(f"CREATE VIEW drawn AS FROM {'sample' if whole else sample_so_far(db, names)}")
    # A visit is left out where a new sample, or one that was cut short, does not hold its name.
    db.execute(f"""
        CREATE TABLE refused AS
        SELECT host || ' ' || split_part(url, '/', 3) FROM requests
        WHERE failure = '{Outcome.BAD_CERTIFICATE}' AND EXISTS (FROM visits WHERE final_url NOTNULL AND secure ISNULL);

        CREATE VIEW finished AS
        SELECT visits.* EXCLUDE (journal, requests, looks, discovered, secure), ip, priority,
               -- Format 1 did not record this, but its requests show it.
               coalesce(secure, starts_with(final_url, 'https:')
                                AND host || ' ' || split_part(final_url, '/', 3) NOT IN (FROM refused)) AS secure
        FROM visits JOIN drawn USING (host) WHERE sampled AND state = '{VisitState.DONE}'
    """)
    with registry.rules.in_force():
        placeholders.find_across_addresses(db)
    db.execute("CREATE TABLE away AS SELECT host, final_host FROM finished WHERE final_host <> host")
    located = """(
        SELECT names.*, ip, outcome AS answer, addresses, len(addresses) > 1 AS balanced, final_host
        FROM names LEFT JOIN answers USING (host) LEFT JOIN away USING (host)
    )"""
    records = {"some_zones": Cut("zone_records", "host"), "some_answers": Cut("domain_answers_log", "host")}
    in_domains = by_slices(db, names, lambda: _in_domain(folder), located=Cut(located, "domain"), **records)
    reader = FactReader(registry, _facts_of_visits(folder, registry, carried), recorded_kinds(db))
    facts = _all_facts(folder, registry, reader, carried)
    columns = _columns(facts, manifest.kept_columns, reader, carried)
    address = "coalesce(ip, host)"  # names without one would all fall into one slice
    source = by_slices(
        db,
        names,
        lambda: _on_addresses(db, reader, columns),
        some_names=Cut(in_domains, address),
        some_drawn=Cut("drawn", address),
        some_visits=Cut("finished", address),
        some_requests=Cut("(SELECT ip, signature FROM requests WHERE signature NOTNULL)", "ip"),
        some_networks=Cut("networks", "ip"),
        some_carried=Cut(_carried_source(carried), address),
    )
    reader.warn_of_failures()
    return with_uses(db, source, names, facts), _all_facts(folder, registry, reader, carried)


def _facts_of_visits(folder: Folder, registry: Registry, carried: Sequence[Declaration]) -> list[Declaration]:
    """A user's fact that the visits were read with counts for as long as the survey names it."""
    known = {fact.declaration.name for fact in registry.facts}.union(folder.manifest.facts)
    known -= {fact.name for fact in carried}
    return [
        fact for fact in folder.facts_of_visits() or registry.declared(in_visit=True) if fact.name in known
    ]


def _all_facts(
    folder: Folder, registry: Registry, reader: FactReader, carried: Sequence[Declaration]
) -> list[Declaration]:
    """A fact that needs the page, and that no visit was read with, is not recorded."""
    facts = {it.declaration.name: replace(it.declaration, version=None) for it in registry.facts}
    facts |= {fact.name: fact for fact in (*reader.declarations(), *carried)}
    return placed(list(facts.values()), folder.manifest.kept_columns)


def _carried_source(carried: Sequence[Declaration]) -> str:
    """For each name, the present values of the carried facts, and those of them that we could not tell."""
    if not carried:
        return "(SELECT host, ip, []::TEXT[] AS not_told_before FROM answers LIMIT 0)"
    values = ", ".join(
        f"{identifier(it.field)} := {identifier(it.name)}" for fact in carried for it in fact.columns
    )
    names = ", ".join(literal(fact.name) for fact in carried)
    not_told = f"list_intersect({NOT_TOLD}, [{names}])"
    return f"(SELECT host, ip, struct_pack({values}) AS before, {not_told} AS not_told_before FROM {HOSTS})"


def _columns(
    facts: Sequence[Declaration], kept: Sequence[str], reader: FactReader, carried: Sequence[Declaration]
) -> str:
    """The select list of `hosts`."""
    values = {name: name for name in FIRST_COLUMNS} | {name: f"kept[{at}]" for at, name in enumerate(kept, 1)}
    for fact in facts:
        for column in fact.columns:
            if fact.name in (each.name for each in carried):
                values[column.name] = f"before.{identifier(column.field)}"
            elif column.name not in values or (fact.name, column.field) in reader.aliases:
                values[column.name] = reader.aliases.get((fact.name, column.field), f"NULL::{column.type}")
    values[LIST_WEIGHT] = LIST_WEIGHT
    values[NOT_TOLD] = "coalesce(not_told, []) || coalesce(not_told_before, [])"
    return ", ".join(f"{value} AS {identifier(name)}" for name, value in values.items())


def _in_domain(folder: Folder) -> str:
    """The scale of a sample of the list comes from the list's own size, which is known."""
    manifest = folder.manifest
    listed = manifest.list_size.get("names")
    scale = f"""(SELECT ({listed} - count(must_visit.host)) / (count(*) - count(must_visit.host))
                 FROM names LEFT JOIN must_visit USING (host))"""
    is_wanted, share = "host IN (FROM must_visit)", manifest.list_share
    drawn = heads_sql(manifest.settings.get("seed", ""), share)
    return f"""
    SELECT * EXCLUDE (final_host), host IN ({yielding_sql("located", "located")}) AS yields,
           host IN (SELECT arg_min(host, (ip IS NULL, length(host), host)) FROM located GROUP BY domain)
               AND ({drawn} OR ({is_wanted} AND {NAMES_ITS_DOMAIN})) AS heads_domain,
           {f"if({is_wanted}, 1, {scale})" if share < 1 else 1}::DOUBLE AS {LIST_WEIGHT}
    FROM located LEFT JOIN (
        SELECT domain, struct_pack({", ".join(RECORD_KINDS)}) AS records
        FROM ({records_sql("some_zones", "some_answers")})
    ) USING (domain)
"""


def _on_addresses(db: duckdb.DuckDBPyConnection, reader: FactReader, columns: str) -> str:
    """The rows of `hosts` for a slice of the addresses."""
    db.execute("CREATE OR REPLACE TABLE placed AS FROM some_names")
    visits = "(FROM some_visits JOIN (SELECT host, family, balanced, yields FROM placed) USING (host))"
    db.execute(f"CREATE OR REPLACE TABLE seen AS {seen_sql(visits, 'ip', 'family', 'priority')}")
    placeholders.settle(db)
    db.execute(f"CREATE OR REPLACE TABLE signatures AS {SIGNATURES}")
    reader.fill_table(db)
    return f"""
        WITH joined AS (
            SELECT placed.*, seen.* EXCLUDE (host, ip, family, priority, outcome, site, visited),
                   fact_values.* EXCLUDE (host), some_carried.* EXCLUDE (host, ip),
                   sample.priority, sample.families, sampled_families,
                   coalesce(sampled, false) AS sampled,
                   coalesce(site, false) AS site,
                   coalesce(visited, false) AS visited,
                   CASE WHEN sampled THEN {LIST_WEIGHT} * sample.families / sampled_families
                        WHEN sample.sampled IS NULL THEN nullif({LIST_WEIGHT}, 1) END AS weight,
                   coalesce(
                       seen.outcome,
                       nullif(answer, '{Outcome.OK}'),
                       CASE WHEN NOT sampled THEN '{Outcome.NOT_SAMPLED}' ELSE '{Outcome.PENDING}' END
                   ) AS outcome,
                   structures.families AS structure_families, contents.families AS content_families,
                   CASE WHEN site THEN signatures.tcp_signature END AS tcp_signature
            FROM placed
            LEFT JOIN signatures USING (ip)
            LEFT JOIN some_drawn AS sample USING (host)
            LEFT JOIN seen USING (host)
            LEFT JOIN ({bearers_sql("seen", "structure")}) AS structures USING (host)
            LEFT JOIN ({bearers_sql("seen", "content")}) AS contents USING (host)
            LEFT JOIN fact_values USING (host)
            LEFT JOIN some_carried USING (host)
        )
        SELECT {columns}
        FROM (SELECT *, outcome IN {literals(INCONCLUSIVE_OUTCOMES)} AS could_not_tell FROM joined)
    """
