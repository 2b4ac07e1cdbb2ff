"""`forget`: a survey with made-up names in place of some real ones, and with the same figures."""

import contextlib
import json
import os
import secrets
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection

from webcensus.erasure import pages, scrubbing
from webcensus.erasure.scrubbing import Scrubber
from webcensus.erasure.traces import Traces, find_traces
from webcensus.erasures import Erasure, Erasures
from webcensus.errors import InputError
from webcensus.estimators.sample import ACTIVE, DEEP, LIST, QUESTION, u
from webcensus.names.clean import given_name, public_suffix
from webcensus.names.stand_ins import StandIns
from webcensus.options.commands import DEFAULT_SEED, ForgetKeywords, PreviousKeywords
from webcensus.options.declaring import with_defaults
from webcensus.present.report.publish import renew_report
from webcensus.progress import log
from webcensus.store.commits import ARCHIVE_SIZE, committed_archive_size
from webcensus.store.database import literals, stream
from webcensus.store.folder import ARCHIVE, DECIDED, MANIFEST, PAGES, WORK, Folder, replace_files
from webcensus.store.manifest import FORMAT, Manifest, Stage
from webcensus.store.opening import open_to_write
from webcensus.store.personal import Keeps, keeps
from webcensus.store.rewriting import needs_change, rewrite
from webcensus.store.tables import HOSTS, NOT_TOLD, VISITS
from webcensus.survey.derive.facts import rests_on_text
from webcensus.survey.settings import previous_manifests
from webcensus.www import without_www

MOST_NAMES = 1000


class Forgotten(NamedTuple):
    """What `forget` did to one survey."""

    path: Path
    names: int
    """How many names of its list were replaced."""
    visits: int
    """How many stored visits of those names were dropped."""
    pages_changed: int = 0
    """How many stored visits of other sites mentioned a name, and now have its stand-in."""
    left: tuple[Path, ...] = ()
    """Files of your own, in the survey's folder or beside it, that still have a name."""


def forget_names(
    path: Path, given: Sequence[str], settings: ForgetKeywords, key: str | None = None
) -> list[Forgotten]:
    """In a folder of surveys a name gets one stand-in, so that the months still compare. Or `key` decides it."""
    names = _checked(given)
    cleared = {column.lower() for column in settings["clear"]}
    # All the locks come first, so that a busy survey stops it before any change.
    with contextlib.ExitStack() as locks:
        folders = [locks.enter_context(open_to_write(survey)) for survey in _surveys_under(path) or [path]]
        kept = {column for folder in folders for column in folder.manifest.kept_columns}
        if unknown := sorted(cleared - kept):
            raise InputError(
                f"--clear {unknown[0]}: the kept columns are {', '.join(sorted(kept)) or 'none'}"
            )
        for folder in folders:
            _refuse_links(folder)
        earlier = Erasures(entry for folder in folders for entry in folder.manifest.forgotten)
        key = key or _key(names, earlier)
        _require_known([name for name in names if not earlier.of(name)], folders, path)
        stand_ins = StandIns(names, key)
        done = [_forget(folder, stand_ins, cleared, settings["smallest_group"]) for folder in folders]
    surveys = []
    for survey, sparing in done:
        if (folder := Folder.open(survey.path)).manifest.is_done(Stage.DERIVE):
            renew_report(folder)
        users = [file for file, name in _files_of(folder) if keeps(name) in (None, Keeps.SHEET, Keeps.REPORT)]
        if survey is done[-1][0] and not (path / MANIFEST).exists():
            users += sorted(path.absolute().iterdir())
        surveys.append(survey._replace(left=tuple(scrubbing.still_naming(users, sparing))))
    return surveys


def _checked(names: Sequence[str]) -> list[str]:
    """A name and its `www.` go together, and a name that is under another needs no entry."""
    if not 0 < len(names) <= MOST_NAMES:
        raise InputError(f"give from 1 to {MOST_NAMES:,} names to forget")
    found = set()
    for name in map(given_name, names):
        if public_suffix(f"x.{name}") == name:
            raise InputError(f"{name} is a public suffix: give the names under it, or delete the survey")
        bare = without_www(name)
        found.add(name if public_suffix(f"x.{bare}") == bare else bare)
    return sorted(name for name in found if not any(name.endswith(f".{other}") for other in found))


def _surveys_under(path: Path) -> list[Path]:
    """At any depth, and through links, since old months are often moved to an archive."""
    surveys, seen = [], set()
    for parent, folders, names in os.walk(path, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
        elif MANIFEST in names:
            surveys.append(Path(parent))
            # A `forget` that was killed may have left its new manifest in these.
            folders[:] = [name for name in folders if name not in (WORK, DECIDED)]
        seen.add(real)
    return sorted(surveys)


def _key(names: Sequence[str], earlier: Erasures) -> str:
    """A command that is repeated must give the same stand-ins. And each further key slows every look for a name."""
    own = (erasure.key for erasure in map(earlier.of, names) if erasure)
    return next(own, None) or next(iter(earlier.keys), None) or secrets.token_hex(16)


def _refuse_links(folder: Folder) -> None:
    """A new file would replace the link, and leave the old one with the name in it."""
    for entry in folder.path.iterdir():
        kinds = {keeps(entry.name), keeps(f"{entry.name}/0.parquet")}
        if entry.is_symlink() and kinds & {Keeps.TABLE, Keeps.PAGES}:
            raise InputError(
                f"{entry} is a link, so nothing was changed: move what it points to into its place"
            )


def _require_known(names: Sequence[str], folders: Sequence[Folder], path: Path) -> None:
    """A mistyped name must not pass for an erased one."""
    listed: set[str] = set()
    for folder in folders:
        with folder.connect(writer=True) as db:
            query = "SELECT unnest([host, domain]) AS name FROM names"
            listed.update(stream(db, f"FROM ({query}) WHERE name IN {literals(['', *names])}"))
    for name in sorted({*names} - listed):
        if not any(_mentions(folder, StandIns([name], "")) for folder in folders):
            raise InputError(f"{name} is nowhere in {path}, so nothing was changed: check its spelling")


def _mentions(folder: Folder, stand_ins: StandIns) -> bool:
    for path, name in _files_of(folder):
        if keeps(name) is Keeps.TABLE:
            found = needs_change(path, Scrubber(_table_of(name), stand_ins, Traces()))
        elif name == PAGES:
            found = pages.store_mentions(path, stand_ins)
        elif name == ARCHIVE:
            found = pages.warc_mentions(path, stand_ins)
        else:
            found = keeps(name) is not None and scrubbing.mentions(path, stand_ins)
        if found:
            return True
    return False


def _files_of(folder: Folder) -> Iterator[tuple[Path, str]]:
    """Each with its name within the survey. Those of a survey inside it are that one's."""
    for parent, inner, names in os.walk(folder.path):
        inner[:] = [name for name in inner if name != WORK and not Path(parent, name, MANIFEST).exists()]
        for path in (Path(parent, name) for name in sorted(names)):
            yield path, path.relative_to(folder.path).as_posix()


def _table_of(name: str) -> str:
    return name.partition("/")[0].removesuffix(".parquet")


def _forget(
    folder: Folder, stand_ins: StandIns, clear: Collection[str], smallest_group: int
) -> tuple[Forgotten, StandIns]:
    """It also gives stand-ins that spare this survey's other names."""
    with folder.connect(writer=True) as db:
        traces = find_traces(db, folder, stand_ins, clear, smallest_group)
        stand_ins = StandIns(stand_ins.names, stand_ins.key, traces.spared, traces.found_through_them)
        manifest = _manifest(db, folder, Scrubber(HOSTS, stand_ins, traces))
    staged = folder.work / "staged"
    staged.mkdir()
    counts, notes = _stage_pages(folder, staged, stand_ins)
    for path, name in list(_files_of(folder)):
        if keeps(name) is Keeps.LEFTOVER:  # its folder may be gone when the staged files move
            continue
        target = staged / name
        target.parent.mkdir(parents=True, exist_ok=True)
        if keeps(name) is Keeps.TABLE:
            scrubber = Scrubber(_table_of(name), stand_ins, traces)
            if path in notes or needs_change(path, scrubber):
                rewrite(path, target, scrubber, notes.get(path))
        elif (content := scrubbing.erased(path, keeps(name), stand_ins, traces)) is not None:
            target.write_bytes(content)
    for path, content in scrubbing.emptied_reports(folder, stand_ins):
        (staged / path.relative_to(folder.path)).write_bytes(content)
    (staged / MANIFEST).write_text(manifest.to_json(), encoding="utf-8")
    folder.drop_analysis()
    for path, name in list(_files_of(folder)):
        if keeps(name) is Keeps.LEFTOVER:
            path.unlink()
    replace_files(folder.path, staged)
    if manifest.command == "import":
        log.warning(f"the archives that {folder.path} was imported from are not changed")
    return Forgotten(folder.path, len(traces.listed), counts.dropped, counts.changed), stand_ins


def _manifest(db: DuckDBPyConnection, folder: Folder, scrubber: Scrubber) -> Manifest:
    stand_ins, old = scrubber.stand_ins, folder.manifest
    new = Manifest(**json.loads(stand_ins.text(old.to_json())))
    new.format, new.analysis = FORMAT, None
    new.forgotten = sorted(
        {*old.forgotten, *(Erasure(name, stand_ins.key).entry for name in stand_ins.names)}
    )
    _keep_places(db, new, scrubber)
    for host, readings in _last_readings(db, folder, scrubber):
        new.last_readings[host] = readings | new.last_readings.get(host, {})
    return new


def _keep_places(db: DuckDBPyConnection, manifest: Manifest, scrubber: Scrubber) -> None:
    """Each draw goes by a hash of a name, so a stand-in takes its name's place in it."""
    seed, text = manifest.settings.get("seed", DEFAULT_SEED), scrubber.stand_ins.text

    def places(purpose: str, stand_ins: dict[str, str], before: dict[str, float] | None) -> dict[str, float]:
        return {new: u(seed, purpose, old) for old, new in stand_ins.items() if new != old} | (before or {})

    own = db.execute("SELECT host, domain, family FROM names SEMI JOIN own USING (host)").fetchall()
    families = {family: scrubber.unit(family) for _, _, family in own}
    labels = {domain.partition(".")[0]: text(domain).partition(".")[0] for _, domain, _ in own}
    hosts = {host: text(host) for host, _, _ in own}
    for purpose, keys in ((ACTIVE, families), (DEEP, families), (LIST, labels), (QUESTION, hosts)):
        manifest.places[purpose] = places(purpose, keys, manifest.places.get(purpose))
    manifest.audit_places = places("category audit", hosts, manifest.audit_places)
    if manifest.deep:
        query = "SELECT unit FROM deep_units WHERE family IN (SELECT unnest(?::TEXT[]))"
        units = {unit: scrubber.unit(unit) for (unit,) in db.execute(query, [[*families]]).fetchall()}
        manifest.deep["audit_places"] = places("audit", units, manifest.deep.get("audit_places"))


def _last_readings(
    db: DuckDBPyConnection, folder: Folder, scrubber: Scrubber
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Where a survey has no facts yet, it never learns those of an erased name."""
    traces = scrubber.traces
    yield from ((scrubber.stand_ins.text(host), {}) for host in (*traces.listed, *traces.showing))
    if not folder.file(HOSTS).exists():
        return
    facts = [fact for fact in traces.facts if fact.version and rests_on_text(fact)]
    for row in map(scrubber.row, stream(db, "SELECT own_rows FROM own_rows")):
        told = (fact for fact in facts if fact.name not in row[NOT_TOLD])
        yield (
            row["host"],
            {fact.versioned_key: [row[column.name] for column in fact.columns] for fact in told},
        )


def _stage_pages(
    folder: Folder, staged: Path, stand_ins: StandIns
) -> tuple[pages.PageCounts, dict[Path, dict[bytes, bytes]]]:
    """It also gives new metadata for the part that says how long the WARC is."""
    in_store = in_warc = pages.PageCounts()
    notes = {}
    if (folder.path / PAGES).exists():
        in_store = pages.copy_store(folder.path / PAGES, staged / PAGES, stand_ins)
    if (folder.path / ARCHIVE).exists():
        committed, contact = committed_archive_size(folder), folder.manifest.network.get("contact")
        in_warc, size = pages.copy_warc(
            folder.path / ARCHIVE, staged / ARCHIVE, stand_ins, committed, contact
        )
        if parts := folder.files(VISITS):
            notes[parts[-1]] = (pq.read_schema(parts[-1]).metadata or {}) | {ARCHIVE_SIZE: b"%d" % size}
    return pages.PageCounts(in_store.dropped + in_warc.dropped, in_store.changed + in_warc.changed), notes


# A survey that has begun, and whose `--previous` has since forgotten one of its names.


def forget_as_previous(out: Path, given: PreviousKeywords) -> None:
    """It is erased here too, under the same stand-in, before the survey goes on."""
    previous = previous_manifests(given)
    if not previous or not (out / MANIFEST).exists():
        return
    folder = Folder.open(out)
    erasures = Erasures(
        {entry for manifest in previous for entry in manifest.forgotten} - set(folder.manifest.forgotten)
    )
    if not erasures:
        return
    met = """
        SELECT host FROM names UNION SELECT unnest(cnames) FROM answers UNION SELECT unnest(discovered) FROM visits
    """
    with folder.connect() as db:
        hosts = list(stream(db, f"FROM ({met}) WHERE {erasures.covers_sql('host')}"))
    by_key = defaultdict(set)
    for name, key in filter(None, map(erasures.of, hosts)):
        by_key[key].add(name)
    for key, names in by_key.items():
        forget_names(out, sorted(names), with_defaults(ForgetKeywords, {}), key)
