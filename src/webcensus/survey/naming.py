"""A run's names: storing them, or making sure that a run which goes on has the same ones."""

from collections.abc import Mapping, Sequence

import duckdb
from duckdb import DuckDBPyConnection

from webcensus.erasures import is_stand_in_sql
from webcensus.errors import InputError
from webcensus.estimators.sample import LIST, u
from webcensus.facts.core.registry import Registry
from webcensus.names.clean import split_name
from webcensus.names.lists import Entry, read_list
from webcensus.names.stand_ins import Eraser
from webcensus.options.commands import RunKeywords
from webcensus.options.declaring import several
from webcensus.progress import Progress, log
from webcensus.store.database import literal, scalar, sql_words, stream
from webcensus.store.folder import Folder
from webcensus.store.manifest import Manifest, Stage, describe_input, hashes_of
from webcensus.store.tables import FIRST_COLUMNS, INVALID, MUST_VISIT, NAMES, ZONE_RECORDS
from webcensus.survey import listing
from webcensus.survey.listing import ListSample, listed_digest
from webcensus.survey.settings import remember, require_registry
from webcensus.www import with_www, without_www, without_www_sql

MOST_WANTED = 2_000_000


def read_names(
    folder: Folder, lists: Sequence[str], settings: RunKeywords, registry: Registry, progress: Progress
) -> None:
    """A larger `--sample`, or more names to `--visit`, adds to a run that has begun."""
    manifest = folder.manifest
    share = float(settings["sample"])
    has_names = manifest.is_done(Stage.NAMES)
    if has_names:
        _check_draw(folder, settings)
    inputs = list(map(describe_input, lists))
    eraser = Eraser(manifest.forgotten)
    as_given = _names_in(several(settings["visit"]))
    given = set(map(eraser.host, as_given))
    with folder.connect(writer=True) as db:
        wanted_before = set(stream(db, f"FROM {MUST_VISIT.name}"))
        wanted = wanted_before | _with_twins(given)
        grows = share > manifest.list_share or (share < 1 and wanted != wanted_before)
        if grows or wanted != wanted_before:
            require_registry(folder, registry)
        if not lists and (grows or not has_names):
            raise InputError("give the host lists to survey")
        is_stream = not all(hashes_of(inputs))
        same_files = not is_stream and hashes_of(inputs) == hashes_of(manifest.inputs)
        same_cells = all(settings.get(name) == manifest.settings.get(name) for name in ("column", "sheet"))
        if lists and (grows or not (has_names and same_files and same_cells)):
            sample = (
                ListSample(settings["seed"], share, wanted | _with_twins(as_given)) if share < 1 else None
            )
            whole = listing.read_lists(db, folder.work, lists, settings, sample=sample, progress=progress)
            digest = listing.listed_digest(db)
            stand_ins = put_stand_ins(db, eraser)
            is_same = manifest.names_digest in (None, digest) or (eraser and lists_the_same_others(db))
            only_adds = grows and not scalar(db, "SELECT EXISTS (FROM names ANTI JOIN listed USING (host))")
            if not (is_same or (only_adds and (same_files or is_stream))):
                raise InputError(
                    f"{folder.path} was begun with another list: give that list, or another --out"
                )
            if grows or not has_names:
                if has_names:
                    manifest.names_digest = None  # after a kill, the table may hold either list
                manifest.list_size, manifest.list_tlds = whole
                _keep_places(manifest, settings["seed"], stand_ins)
                folder.reopen(Stage.NAMES)
                _store(folder, db)
                manifest.inputs, manifest.names_digest = inputs, digest
                manifest.kept_columns = sql_words(settings["keep"], FIRST_COLUMNS, "list")
                remember(RunKeywords, settings, folder)
    if wanted != wanted_before:
        _want(folder, wanted, given)
    manifest.settings["visits_wanted"] = bool(wanted)
    folder.finish(Stage.NAMES)


def _with_twins(names: set[str]) -> set[str]:
    return names | set(map(with_www, names)) | set(map(without_www, names))


def _keep_places(manifest: Manifest, seed: str, stand_ins: Mapping[str, str]) -> None:
    """A stand-in was drawn from the list as the name that it stands for."""
    for host, stand_in in stand_ins.items():
        if (key := split_name(stand_in).key) != split_name(host).key:
            manifest.places.setdefault(LIST, {})[key] = u(seed, LIST, split_name(host).key)


def _check_draw(folder: Folder, settings: RunKeywords) -> None:
    """A sample of the list fixes the seed before any visit does, and a deep-web survey fixes that sample."""
    manifest = folder.manifest
    if manifest.list_share < 1 and settings["seed"] != str(manifest.settings["seed"]):
        raise InputError(
            f"{folder.path} drew its list under another --seed: keep to that, or give another --out"
        )
    if manifest.deep and float(settings["sample"]) > manifest.list_share:
        raise InputError(
            f"{folder.path} has a deep survey of its --sample {100 * manifest.list_share:g}%: "
            "keep to that, or give another --out"
        )


def _names_in(paths: Sequence[str]) -> set[str]:
    names = set()
    for path in paths:
        for record in read_list(path, lacks=lambda *_: None):
            if isinstance(record, Entry):
                names.add(record.name)
            else:
                log.warning(f"{path}, line {record.line}: {record.reason}: it is left out of --visit")
            if len(names) > MOST_WANTED:
                raise InputError(
                    f"--visit takes up to {MOST_WANTED:,} names: survey those as a list of their own"
                )
    return names


def _store(folder: Folder, db: duckdb.DuckDBPyConnection) -> None:
    if not scalar(db, "SELECT EXISTS (FROM listed)"):
        raise InputError("--sample drew no name of the list: give a larger share")
    listing.store_names(folder, db)
    folder.write(db, INVALID.name, "FROM unusable")
    if scalar(db, "SELECT EXISTS (FROM of_zones)"):
        folder.write(db, ZONE_RECORDS.name, "FROM of_zones")
    if invalid := scalar(db, "SELECT count(*) FROM unusable"):
        log.warning(
            f"{invalid:,} invalid lines were left out; see: webcensus query {folder.path} 'FROM invalid'"
        )


def _want(folder: Folder, wanted: set[str], given: set[str]) -> None:
    folder.reopen(Stage.SAMPLE)
    with folder.connect(writer=True) as db:
        for name, hosts in (("all_wanted", wanted), ("given", given)):
            db.from_arrow(MUST_VISIT.batch([(host,) for host in hosts])).create(name)
        folder.write(db, MUST_VISIT.name, "FROM all_wanted ORDER BY host")
        bare = without_www_sql("host")
        unlisted = f"SELECT count(*), min(host) FROM given WHERE {bare} NOT IN (SELECT {bare} FROM names)"
        [(count, first)] = db.execute(unlisted).fetchall()
    if count:
        log.warning(f"{count:,} names of --visit, such as {first}, are not on the list, and are not visited")


# A list that has a forgotten name gives its stand-in in its place.

_IS_STAND_IN = is_stand_in_sql("host")


def put_stand_ins(db: DuckDBPyConnection, eraser: Eraser) -> dict[str, str]:
    """Change the views that `read_lists` has made. It gives each forgotten host's stand-in.

    This comes after the draw of a `--sample`, so that the same names are drawn in every month. A stand-in that the
    survey has already keeps its row.
    """
    if not eraser:
        return {}
    covered = f"SELECT host, domain, suffix, family FROM listed WHERE {eraser.erasures.covers_sql('host')}"
    stand_ins = {row[0]: _stand_in_row(eraser, *row) for row in db.execute(covered).fetchall()}
    db.from_arrow(NAMES.batch(list(stand_ins.values()))).create("new_stand_ins")
    db.execute("CREATE TABLE forgotten_hosts AS SELECT unnest(?::TEXT[]) AS host", [list(stand_ins)])
    cell = _erased_sql(db, eraser, "cell", "(SELECT unnest(kept) AS cell FROM listed)")
    listed = f"""
        WITH others AS (
            SELECT host, domain, suffix, family, [{cell} FOR cell IN kept] AS kept
            FROM listed_as_given ANTI JOIN forgotten_hosts USING (host)
        ), stand_ins AS (
            SELECT *, 1 AS rank FROM names WHERE {_IS_STAND_IN}
            UNION ALL BY NAME SELECT *, 2 AS rank FROM new_stand_ins
            UNION ALL BY NAME SELECT *, 3 AS rank FROM others WHERE {_IS_STAND_IN}
        )
        FROM others WHERE NOT {_IS_STAND_IN}
        UNION ALL BY NAME
        SELECT * EXCLUDE (rank) FROM stand_ins QUALIFY rank = min(rank) OVER (PARTITION BY host)
    """
    text, value = _erased_sql(db, eraser, "text", "unusable"), _erased_sql(db, eraser, "value", "of_zones")
    views = {
        "listed": listed,
        "unusable": f"SELECT * REPLACE ({text} AS text) FROM unusable_as_given",
        "of_zones": f"""
            SELECT * REPLACE ({value} AS value) FROM of_zones_as_given ANTI JOIN forgotten_hosts USING (host)
        """,
    }
    for name, select in views.items():
        db.execute(f"ALTER VIEW {name} RENAME TO {name}_as_given; CREATE VIEW {name} AS {select}")
    return {host: eraser.host(host) for host in stand_ins}


def _stand_in_row(eraser: Eraser, host: str, domain: str, suffix: str, family: str) -> tuple[str | None, ...]:
    """A row of `names`, with no kept cells. A family is called after a host, or after its domains' first label."""
    stand_in = eraser.host(host)
    family = eraser.host(family) if "." in family else split_name(stand_in).key
    return stand_in, eraser.host(domain), suffix, None, family


def lists_the_same_others(db: DuckDBPyConnection) -> bool:
    """Whether the list differs from the survey's in forgotten names alone, as it does once they are deleted from it."""
    listed, stored = (listed_digest(db, f"{table} WHERE NOT {_IS_STAND_IN}") for table in ("listed", "names"))
    return listed == stored


def _erased_sql(db: DuckDBPyConnection, eraser: Eraser, column: str, source: str) -> str:
    """SQL for a column of text, with stand-ins in the few values that mention a forgotten name."""
    texts = stream(db, f"SELECT DISTINCT {column} FROM {source} WHERE contains({column}, '.')")
    cases = [
        f"WHEN {literal(text)} THEN {literal(new)}" for text in texts if (new := eraser.text(text)) != text
    ]
    return f"CASE {column} {' '.join(cases)} ELSE {column} END" if cases else column
