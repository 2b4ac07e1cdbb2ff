"""The last stage: from what was observed to the table `hosts`, one row a name. No network.

`hosts_source` has the steps. A step takes the relations that it reads, and gives its own.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import duckdb

from webcensus.estimators.sample import bearers_sql
from webcensus.facts.core.declaration import Declaration
from webcensus.facts.core.observation import RECORD_KINDS
from webcensus.facts.core.registry import Registry
from webcensus.observe.engine.deadline import sample_so_far
from webcensus.observe.visit.reading import SIGNATURE_MARKS, is_outdated_sql
from webcensus.outcomes import INCONCLUSIVE_OUTCOMES, Outcome
from webcensus.progress import Progress
from webcensus.store.database import (
    Cut,
    as_table,
    by_overlapping_slices,
    by_slices,
    dealt,
    identifier,
    literal,
    literals,
)
from webcensus.store.derived import derived
from webcensus.store.folder import DISCOVERED, Folder
from webcensus.store.hosts import replaced, with_free_column_names, with_uses
from webcensus.store.manifest import Input, Manifest, Stage, hashes_of
from webcensus.store.old_formats import visits_with_secure
from webcensus.store.stages import label
from webcensus.store.strata import LETTERS, with_strata
from webcensus.store.tables import (
    FIRST_COLUMNS,
    HOSTS,
    LIST_WEIGHT,
    NAMES,
    NETWORKS,
    NOT_TOLD,
    STRATUM,
    Findings,
    Stamp,
    VisitState,
)
from webcensus.store.views import discovered_sql, kinds_in_zones, records_sql
from webcensus.survey import networks
from webcensus.survey.derive.facts import FAILURES, FactReader
from webcensus.survey.derive.survey_facts import (
    OF_PAGE,
    SURVEY_FACTS,
    SurveyFact,
    find_across_addresses,
    judge,
    redirects_inward_sql,
)
from webcensus.survey.listing import heads_sql
from webcensus.survey.records import answers_sql, has_all_records, mail_sql
from webcensus.www import NAMES_ITS_DOMAIN


def finish(folder: Folder, registry: Registry, databases: networks.Databases, progress: Progress) -> None:
    """Make `hosts`. In a survey that has it, a new address database changes the networks and no other fact."""
    networks.locate(folder, databases, progress)
    if not folder.manifest.is_done(Stage.DERIVE):
        derive(folder, registry, progress)
        return
    hosts = folder.hosts()
    if hashes_of(hosts.stamp.ip_dbs) != hashes_of(folder.stamp(folder.file(NETWORKS.name)).ip_dbs):
        columns = ", ".join(f"networks.{name} AS {name}" for name in NETWORKS.schema.names[1:])
        with folder.connect(writer=True) as db:
            lacking = "" if STRATUM in hosts.columns else f"EXCLUDE ({STRATUM})"  # readers work it out
            select = f"""SELECT hosts.* {lacking} REPLACE ({columns})
                         FROM hosts LEFT JOIN networks ON networks.ip = hosts.ip"""
            _write_hosts(folder, db, select, hosts.facts)


def derive(
    folder: Folder, registry: Registry, progress: Progress, carried: Sequence[Declaration] = ()
) -> None:
    """Write `hosts` anew. The facts `carried` keep the values that the present table has for them."""
    progress(label(Stage.DERIVE), 0, None)
    with folder.connect(writer=True) as db:
        source, facts = hosts_source(db, folder, registry, carried)
        folder.write_list(db, DISCOVERED, f"{discovered_sql('visits')} ORDER BY host")
        _write_hosts(folder, db, f"FROM {source}", facts)


def _write_hosts(
    folder: Folder, db: duckdb.DuckDBPyConnection, select: str, facts: Sequence[Declaration]
) -> None:
    """The query must have its networks from the present table `networks`."""
    ip_dbs = [ip_db for path in folder.files(NETWORKS) for ip_db in folder.stamp(path).ip_dbs]
    # People pass this file on, so it names the databases by their hashes alone.
    hashes = (Input(path="", sha256=ip_db["sha256"]) for ip_db in ip_dbs)
    folder.write(db, HOSTS, select, Stamp(tuple(facts), tuple(hashes)))
    folder.manifest.ip_dbs = ip_dbs
    folder.finish(Stage.DERIVE)


def hosts_source(
    db: duckdb.DuckDBPyConnection, folder: Folder, registry: Registry, carried: Sequence[Declaration] = ()
) -> tuple[str, list[Declaration]]:
    """Work out `hosts`, and give its SQL and its facts. Unfinished work is `pending`."""
    names = folder.rows(NAMES)
    drawn = _drawn(db, folder)
    of_visits = _facts_of_visits(folder, registry, carried)
    kinds = RECORD_KINDS if has_all_records(folder) else kinds_in_zones(db)
    reader = FactReader(registry, of_visits, kinds, folder.manifest.last_readings)
    facts = _all_facts(folder, registry, reader, carried)
    columns = _columns(facts, folder.manifest.kept_columns, reader, carried)

    address = "coalesce(ip, host)"  # names without one would all fall into one slice
    visits = dealt(db, names, Cut(_finished_visits(db, drawn, reader, of_visits), address))
    with registry.rules.in_force():
        found = find_across_addresses(db, visits.source)
    in_domains = _by_domain(db, folder, visits.source, with_records=reader.needs_records)
    on_addresses = by_overlapping_slices(
        db,
        names,
        lambda: f"SELECT {columns}, {FAILURES} FROM {_on_addresses(db, found, reader)}",
        some_names=Cut(in_domains, address),
        some_drawn=Cut(drawn, address),
        some_visits=visits,
        some_requests=Cut("(SELECT ip, signature FROM requests WHERE signature NOTNULL)", "ip"),
        some_networks=Cut("networks", "ip"),
        some_carried=Cut(_carried_source(carried), address),
    )
    reader.count_failures(db, on_addresses)
    in_strata = with_strata(db, f"(SELECT * EXCLUDE ({FAILURES}) FROM {on_addresses})", names, facts)
    # This reads its source several times. The derived columns decide no use, so their long SQL stays outside.
    in_use = with_uses(db, in_strata, names, facts, mail_sql(db, folder.manifest), by_www=True)
    with registry.rules.in_force():
        versioned, values = derived(_all_facts(folder, registry, reader, carried))
    return replaced(in_use, {identifier(name): value for name, value in values.items()}), versioned


def _drawn(db: duckdb.DuckDBPyConnection, folder: Folder) -> str:
    if folder.manifest.is_done(Stage.VISIT) or folder.manifest.command == "import":
        return "sample"
    return sample_so_far(db, folder.rows(NAMES))


def _finished_visits(
    db: duckdb.DuckDBPyConnection, drawn: str, reader: FactReader, of_visits: Sequence[Declaration]
) -> str:
    """A visit is left out where a new sample, or one that was cut short, does not hold its name."""
    [category] = (fact for fact in of_visits if fact.name == "category")
    done = f"""(
        SELECT host, COLUMNS({[name for name in Findings._fields if name != "discovered"]}),
               {is_outdated_sql(category)} AND outcome NOT IN {literals(INCONCLUSIVE_OUTCOMES)} AS is_open
        FROM {visits_with_secure(db)} WHERE state = '{VisitState.DONE}'
    )"""
    in_doubt = dict.fromkeys(("category", "evidence", "structure", "content"), "NULL")
    in_doubt["outcome"] = literal(Outcome.NOT_READ_AGAIN)
    visits = replaced(done, {name: f"if(is_open, {new}, {name})" for name, new in in_doubt.items()})
    return f"""(
        SELECT visits.* EXCLUDE (is_open), ip, priority
        FROM {reader.visits_sql(visits, **OF_PAGE)} AS visits JOIN {drawn} USING (host) WHERE sampled
    )"""


def _by_domain(db: duckdb.DuckDBPyConnection, folder: Folder, visits: str, *, with_records: bool) -> str:
    """The names with their answers, and with what the other names of their domain decide."""
    manifest = folder.manifest
    leaving = as_table(db, "away", f"SELECT host, final_host FROM {visits} WHERE final_host <> host")
    located = f"""(
        SELECT names.*, ip, outcome AS answer, addresses, len(addresses) > 1 AS balanced, final_host
        FROM names LEFT JOIN answers USING (host) LEFT JOIN {leaving} USING (host)
    )"""
    is_drawn = heads_sql(manifest.settings.get("seed", ""), manifest.list_share, manifest.places)
    select = f"""
        SELECT * EXCLUDE (final_host), {redirects_inward_sql("located", "located")} AS redirects_inward,
               host IN (SELECT arg_min(host, (ip IS NULL, length(host), host)) FROM located GROUP BY domain)
                   AND ({is_drawn} OR (host IN (FROM must_visit) AND {NAMES_ITS_DOMAIN})) AS heads_domain,
               {_list_weight_sql(manifest)}::DOUBLE AS {LIST_WEIGHT}
        FROM located
    """
    cuts = {"located": dealt(db, folder.rows(NAMES), Cut(located, "domain"))}
    if with_records:
        cuts |= {"some_zones": Cut("zone_records", "host"), "some_answers": Cut(answers_sql(folder), "host")}
        select += f"""LEFT JOIN (
            SELECT domain, struct_pack({", ".join(RECORD_KINDS)}) AS records
            FROM ({records_sql("some_zones", "some_answers")})
        ) USING (domain)"""
    return by_slices(db, folder.rows(NAMES), lambda: select, **cuts)


def _list_weight_sql(manifest: Manifest) -> str:
    """The scale of a sample of the list comes from the list's own size, which is known."""
    if manifest.list_share >= 1:
        return "1"
    return f"""if(host IN (FROM must_visit), 1, (
        SELECT ({manifest.list_size.get("names")} - count(must_visit.host)) / (count(*) - count(must_visit.host))
        FROM names LEFT JOIN must_visit USING (host)
    ))"""


def _on_addresses(db: duckdb.DuckDBPyConnection, found: Mapping[SurveyFact, str], reader: FactReader) -> str:
    """All that `hosts` says of the slice of the addresses that the views `some_*` show."""
    signatures = _tcp_signatures("some_requests")
    located = f"FROM some_names LEFT JOIN some_networks USING (ip) LEFT JOIN {signatures} USING (ip)"
    names = as_table(db, "sliced_names", located)
    visits = (
        f"(FROM some_visits JOIN (SELECT host, family, balanced, redirects_inward FROM {names}) USING (host))"
    )
    results = judge(db, visits, SURVEY_FACTS, found, *OF_PAGE)
    known = f"""(
        FROM {names}
        LEFT JOIN (SELECT * EXCLUDE (ip, family, priority, redirects_inward) FROM {results}) USING (host)
    )"""
    return f"""(
        WITH joined AS (
            SELECT names.* EXCLUDE (outcome, site, visited, certificate, tcp_signature),
                   own_final_url AS final_url,
                   -- Another crawler's archive has no addresses, and crawlers do not verify certificates.
                   if(addresses ISNULL, NULL, certificate) AS certificate,
                   some_carried.* EXCLUDE (host, ip),
                   sample.priority, sample.families, sampled_families,
                   coalesce(sampled, false) AS sampled,
                   coalesce(site, false) AS site,
                   coalesce(visited, false) AS visited,
                   CASE WHEN sampled THEN {LIST_WEIGHT} * sample.families / sampled_families
                        WHEN sample.sampled IS NULL THEN nullif({LIST_WEIGHT}, 1) END AS weight,
                   coalesce(
                       names.outcome,
                       nullif(answer, '{Outcome.OK}'),
                       CASE WHEN NOT sampled THEN '{Outcome.NOT_SAMPLED}' ELSE '{Outcome.PENDING}' END
                   ) AS outcome,
                   structures.families AS structure_families, contents.families AS content_families,
                   CASE WHEN site THEN tcp_signature END AS tcp_signature
            FROM {reader.read(db, known, "some_visits")} AS names
            LEFT JOIN some_drawn AS sample USING (host)
            LEFT JOIN ({bearers_sql(results, "structure")}) AS structures USING (host)
            LEFT JOIN ({bearers_sql(results, "content")}) AS contents USING (host)
            LEFT JOIN some_carried USING (host)
        )
        SELECT *, outcome IN {literals(INCONCLUSIVE_OUTCOMES)} AS could_not_tell FROM joined
    )"""


def _tcp_signatures(requests: str) -> str:
    fullness = ", ".join(f"contains(signature, {literal(mark)})" for mark in SIGNATURE_MARKS)
    return f"(SELECT ip, arg_max(signature, ({fullness}, signature)) AS tcp_signature FROM {requests} GROUP BY ip)"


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
    facts = {fact.declaration.name: replace(fact.declaration, version=None) for fact in registry.facts}
    facts |= {fact.name: fact for fact in (*reader.declarations(), *carried)}
    return with_free_column_names(list(facts.values()), folder.manifest.kept_columns)


def _carried_source(carried: Sequence[Declaration]) -> str:
    """For each name, the present values of the carried facts, and those of them that we could not tell."""
    if not carried:
        return "(SELECT host, ip, []::TEXT[] AS not_told_before FROM answers LIMIT 0)"
    values = ", ".join(
        f"{identifier(column.field)} := {identifier(column.name)}"
        for fact in carried
        for column in fact.columns
    )
    names = ", ".join(literal(fact.name) for fact in carried)
    not_told = f"list_intersect({NOT_TOLD}, [{names}])"
    return f"(SELECT host, ip, struct_pack({values}) AS before, {not_told} AS not_told_before FROM {HOSTS})"


def _columns(
    facts: Sequence[Declaration], kept: Sequence[str], reader: FactReader, carried: Sequence[Declaration]
) -> str:
    """The select list of `hosts`."""
    values = {name: name for name in FIRST_COLUMNS} | {name: f"kept[{at}]" for at, name in enumerate(kept, 1)}
    carried_names = {fact.name for fact in carried}
    for fact in facts:
        for column in fact.columns:
            if fact.name in carried_names:
                values[column.name] = f"before.{identifier(column.field)}"
            elif column.name not in values or (fact.name, column.field) in reader.aliases:
                values[column.name] = reader.aliases.get((fact.name, column.field), f"NULL::{column.type}")
    values[LIST_WEIGHT] = LIST_WEIGHT
    values[LETTERS] = "letters"
    values[NOT_TOLD] = "not_told || coalesce(not_told_before, [])"
    return ", ".join(f"{value} AS {identifier(name)}" for name, value in values.items())
