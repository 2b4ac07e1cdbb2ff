"""`--join`: a user's table, a bare list or another survey, as more columns beside those of `hosts`.

A row for a registered domain, or for its `www.`, holds for each of its names that has no row of its own.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypedDict
from uuid import uuid4

import pyarrow as pa
from duckdb import DuckDBPyConnection

from webcensus.errors import InputError
from webcensus.estimators.columns import Columns
from webcensus.estimators.dimensions import Dimension
from webcensus.estimators.surveys import columns_of
from webcensus.facts.core.declaration import Need
from webcensus.names.clean import registrable_domain
from webcensus.names.lists import Entry, read_list
from webcensus.outcomes import Outcome
from webcensus.progress import log
from webcensus.store.database import Cut, held, held_by_slices, identifier, scalar, sql_words
from webcensus.store.folder import Folder
from webcensus.store.manifest import Manifest, column_word
from webcensus.store.tables import LIST_WEIGHT, TEXT, TEXTS, Table, schema
from webcensus.www import NAMES_ITS_DOMAIN

_ENTRIES = Table("entries", schema(host=TEXT, domain=TEXT, place=pa.int64(), cells=TEXTS))
_BATCH = 65_536
_PACKED = re.compile(r"(\.(gz|bz2|xz|zst|zip))+$", re.IGNORECASE)
_PREFIX = "joined"


@dataclass(frozen=True)
class JoinedColumn(Dimension):
    """It is known of every name, drawn or not, unless it is of a survey that could not tell it."""

    row: str | None = None
    """SQL for the name in the file whose row gave the value. Several names may share one row."""
    shown: str | None = None
    """SQL for `value`, where the joined survey has worked that out."""
    untold: str = "false"
    is_sampled: bool = False
    """Whether the joined survey has it only of the names that it drew. It is then estimated, as ours are."""

    @property
    def value(self) -> str:
        return self.shown if self.shown and not self.safe else super().value

    @property
    def on_visit(self) -> bool:
        return self.is_sampled

    @property
    def unknown(self) -> str:
        return f"({self.untold} OR {self.kept_type.unread})" if self.kept_type else self.untold


class JoinNote(TypedDict):
    """What a file gave a survey."""

    file: str
    keys: int
    matched: int
    flag: str
    """The column `in_NAME`."""
    columns: list[str]


class Widened(NamedTuple):
    columns: Columns
    notes: list[JoinNote]


class _File(NamedTuple):
    path: Path
    rows: str
    """SQL that may follow FROM, with each `host` once, and its `domain`."""
    keys: int
    titles: Sequence[str] = ()
    """Those of a table's other columns, which `rows` has as `cell_1` and so on."""
    survey: Folder | None = None


class Joins:
    """Some files, which are read once and can be joined to any number of surveys."""

    def __init__(
        self,
        db: DuckDBPyConnection,
        paths: Sequence[str],
        column: str | None = None,
        sheet: str | None = None,
    ) -> None:
        """`column` and `sheet` say where the names are, in each file that has such a column or sheet."""
        self._db = db
        self._files = []
        lacking: dict[Path, str] = {}
        for path in {Path(path).resolve(): Path(path) for path in paths}.values():
            if path.is_dir():
                self._files.append(_read_survey(path))
                lacking[path] = f"{path}: a survey has its names in `host`; leave out --column"
            else:
                self._files.append(_read_file(db, path, column, sheet, lacking))
        if column and lacking and len(lacking) == len(self._files):
            raise InputError(next(iter(lacking.values())))

    def has_categories_in(self, expressions: Sequence[str]) -> bool:
        """Whether they rest on how a joined survey judged its pages."""
        judged = re.search(
            rf"\b{_PREFIX}_(category|use|use_detail|parking)\b", " ".join(expressions), re.IGNORECASE
        )
        return bool(judged) and any(file.survey for file in self._files)

    def surveys_in(self, expressions: Sequence[str]) -> list[Folder]:
        """The joined surveys, if they name a column of one."""
        is_named = re.search(rf"\b{_PREFIX}_", " ".join(expressions), re.IGNORECASE)
        return [file.survey for file in self._files if file.survey and is_named]

    def widen(self, columns: Columns, manifest: Manifest, *, per_domain: bool = False) -> Widened:
        """The columns of the survey that has this manifest, with those of each file.

        With `per_domain`, domains are counted, and a file has a domain if it has any name under it.
        """
        notes = []
        for number, file in enumerate(self._files, 1):
            columns, note = _Join(self._db, columns, file, number).made(manifest, per_domain=per_domain)
            notes.append(note)
        return Widened(columns, notes)


def warn_of_untold(db: DuckDBPyConnection, columns: Columns, used: Sequence[str]) -> None:
    """The names that only the joined survey did not draw are not estimated, so its rows fall short by them."""
    joined = [column for column in map(columns.dimension, used) if isinstance(column, JoinedColumn)]
    for column in joined:
        if column.untold == "false":
            continue
        is_estimated = f"{column.is_sampled} AND outcome = '{Outcome.NOT_SAMPLED}'"
        if names := scalar(
            db, f"SELECT count(*) FROM {columns.source} WHERE {column.untold} AND NOT ({is_estimated})"
        ):
            log.warning(
                f"The joined survey did not draw, or could not tell, {column.column} of {names:,} names. "
                "They may belong in any row, which `high` allows for and the estimate does not."
            )


def _read_survey(path: Path) -> _File:
    folder = Folder.open_finished(path)
    hosts = folder.hosts()
    return _File(path, hosts.source(), hosts.rows, survey=folder)


def _read_file(
    db: DuckDBPyConnection, path: Path, column: str | None, sheet: str | None, lacking: dict[Path, str]
) -> _File:
    """If it lacks the `column`, it says so in `lacking`, and finds the names by itself."""

    def lacks(wanted: str | None, fault: str) -> None:
        if wanted is None:
            raise InputError(fault)
        lacking[path] = fault

    titles: list[str] = []
    entries = f"entries_{uuid4().hex}"
    db.from_arrow(_ENTRIES.batch([])).create(entries)
    records = read_list(path, column=column, sheet=sheet, lacks=lacks, keep_all=titles.extend)
    read = invalid = 0
    while chunk := list(islice(records, _BATCH)):
        rows = [
            (entry.name, registrable_domain(entry.name), place, entry.kept or None)
            for place, entry in enumerate(chunk, read)
            if isinstance(entry, Entry)
        ]
        db.from_arrow(_ENTRIES.batch(rows)).insert_into(entries)
        read += len(chunk)
        invalid += len(chunk) - len(rows)

    places = range(1, len(titles) + 1)
    cells = "".join(f"arg_min(cells[{at}], place) AS cell_{at}, " for at in places)
    differ = " OR ".join(f"min(cells[{at}]) <> max(cells[{at}])" for at in places) or "false"
    select = f"SELECT host, domain, {cells} {differ} AS differ FROM some_entries GROUP BY ALL"
    distinct = _worked_out(db, read, select, some_entries=entries)
    db.execute(f"DROP TABLE {entries}")
    [(keys, differing)] = db.execute(f"SELECT count(*), count_if(differ) FROM {distinct}").fetchall()
    if invalid:
        log.warning(f"{path}: {invalid:,} rows have no valid name, and were left out")
    if differing:
        log.warning(
            f"{path}: {differing:,} names have rows that disagree, and keep the first value of each column"
        )
    return _File(path, distinct, keys, titles)


def _worked_out(db: DuckDBPyConnection, rows: int, select: str, **sources: str) -> str:
    """The result of a query that looks at one domain at a time. Each keyword names a view of a source."""
    cuts = {view: Cut(source, "domain") for view, source in sources.items()}
    return held_by_slices(db, rows, lambda: select, **cuts)


class _Join:
    """One file beside one survey. The columns that only serve others have a space in their names."""

    def __init__(self, db: DuckDBPyConnection, columns: Columns, file: _File, number: int) -> None:
        self._db = db
        self._columns = columns
        self._file = file
        self._row = identifier(f"row {number}")
        self._values = {self._row: "matches.row"}
        """By its name, the SQL of each column that is added."""

    def made(self, manifest: Manifest, *, per_domain: bool) -> tuple[Columns, JoinNote]:
        file, source = self._file, self._columns.source
        absence_untold = self._absence_untold(manifest)
        matches, matched = self._matches(per_domain=per_domain)
        if not matched:
            if file.titles:
                raise InputError(f"{file.path}: none of its {file.keys:,} names is in the survey")
            log.warning(f"{file.path}: none of its {file.keys:,} names is in the survey of {manifest.date}")

        joins = (
            f"LEFT JOIN (FROM {matches} WHERE row NOTNULL OR is_in) AS matches ON matches.host = listed.host"
        )
        if file.survey:
            # One audit judges both, or a label that only one of them has would look like a change.
            classifier = self._columns.population().classifier
            survey = columns_of(
                self._db, file.survey, classifier.look.for_other_surveys if classifier else None
            )
            theirs: dict[str, str] = {"host": "host"}
            added = list(self._of_survey(survey, theirs, absence_untold))
            select = ", ".join(f"{value} AS {name}" for value, name in theirs.items())
            joins += (
                f" LEFT JOIN (SELECT {select} FROM {survey.source}) AS theirs ON theirs.host = matches.row"
            )
        else:
            added = list(self._of_table())
        names = [column.column for column in added]
        [flag] = sql_words([f"in_{_stem(file.path)}"], [*self._columns.names, *names], _PREFIX)
        self._values[identifier(flag)] = "matches.is_in IS TRUE"
        untold = "false" if absence_untold == "false" else f"({absence_untold} AND NOT {identifier(flag)})"
        added.append(JoinedColumn(flag, is_kept=True, untold=untold))
        values = ", ".join(f"{value} AS {name}" for name, value in self._values.items())
        wider = f"(SELECT listed.*, {values} FROM (FROM {source}) AS listed {joins})"
        texts = [column.column for column in added[:-1] if column.is_kept]
        note = JoinNote(file=str(file.path), keys=file.keys, matched=matched, flag=flag, columns=names)
        return self._columns.widened(wider, added, texts), note

    def _absence_untold(self, ours: Manifest) -> str:
        """SQL for whether the file's list may have a name although the file has no row for it."""
        if not self._file.survey or (theirs := self._file.survey.manifest).list_share == 1:
            return "false"
        if theirs.list_share < ours.list_share or theirs.settings.get("seed") != ours.settings.get("seed"):
            raise InputError(
                f"{self._file.path} drew {100 * theirs.list_share:g}% of its list, and cannot say whether that had "
                "the other names of this survey: join the list itself"
            )
        return f"{LIST_WEIGHT} = 1"  # one that `--visit` added to the draw

    def _matches(self, *, per_domain: bool) -> tuple[str, int]:
        """The names with the `row` that each takes and its cells, and how many of the file's names matched."""
        file, source = self._file, self._columns.source
        cells = "".join(f", cell_{at}" for at in range(1, len(file.titles) + 1))
        select = f"""
            WITH domains AS (
                SELECT domain, arg_min(host, length(host)) FILTER ({NAMES_ITS_DOMAIN}) AS shared
                FROM their_names GROUP BY domain
            ), taken AS (
                SELECT host, if(host IN (SELECT host FROM their_names), host, shared) AS row
                FROM our_names JOIN domains USING (domain)
            )
            SELECT taken.host, row, row NOTNULL OR {per_domain} AS is_in, false AS is_key {cells}
            FROM taken LEFT JOIN their_names ON their_names.host = row
            UNION ALL BY NAME
            SELECT true AS is_key FROM their_names
            WHERE if({NAMES_ITS_DOMAIN} OR {per_domain}, domain IN (SELECT domain FROM our_names),
                     host IN (SELECT host FROM our_names))
        """
        # The survey's domains may be those of an older suffix list.
        regrouped = held(
            self._db,
            0,
            f"""SELECT host, ours.domain AS our_domain
                FROM (SELECT host, domain FROM {source} WHERE host LIKE '%.%.%') AS ours
                JOIN (SELECT host, domain FROM {file.rows} WHERE host LIKE '%.%.%') AS theirs USING (host)
                WHERE ours.domain <> theirs.domain""",
        )
        matches = _worked_out(
            self._db,
            scalar(self._db, f"SELECT count(*) FROM {source}") + file.keys,
            select,
            our_names=f"(SELECT host, domain FROM {source})",
            their_names=f"""(SELECT host, coalesce(our_domain, domain) AS domain {cells}
                             FROM {file.rows} LEFT JOIN {regrouped} USING (host))""",
        )
        return matches, scalar(self._db, f"SELECT count(*) FROM {matches} WHERE is_key")

    def _of_table(self) -> Iterator[JoinedColumn]:
        for at, name in enumerate(sql_words(self._file.titles, self._columns.names, _PREFIX), 1):
            self._values[identifier(name)] = f"matches.cell_{at}"
            yield JoinedColumn(name, is_kept=True, row=self._row)

    def _of_survey(
        self, survey: Columns, theirs: dict[str, str], absence_untold: str
    ) -> Iterator[JoinedColumn]:
        """It adds to `theirs` each value that it needs of the survey, with a name for it."""

        def taken(value: str, applies: str) -> str:
            return f"if({applies}, theirs.{theirs.setdefault(value, f'value_{len(theirs)}')}, NULL)"

        has_undrawn = scalar(
            self._db, f"SELECT EXISTS (FROM {survey.source} WHERE outcome = '{Outcome.NOT_SAMPLED}')"
        )
        recorded = [column for column in survey.dimensions(survey.names) if column.is_recorded]
        names = sql_words([f"{_PREFIX}_{column.column}" for column in recorded], self._columns.names, _PREFIX)
        for column, name in zip(recorded, names, strict=True):
            # What a visit or a look-up showed of one name says nothing of the domain's others.
            applies = "true" if _is_of_domain(column) else "theirs.host = listed.host"
            value, untold = identifier(column.column), column.unknown
            if column.on_visit and untold != "false" and not _is_of_domain(column):
                untold = f"({untold} OR outcome = '{Outcome.NOT_SAMPLED}')"
                value = f"if({untold} AND NOT site, NULL, {value})"
            joined = JoinedColumn(
                name,
                is_list=column.is_list,
                is_kept=column.is_kept,
                row=self._row if _is_of_domain(column) else None,
                untold=identifier(f"{name} untold"),
                is_sampled=has_undrawn and column.on_visit,
            )
            self._values[identifier(name)] = taken(value, applies)
            self._values[joined.untold] = (
                f"if(matches.is_in, coalesce({taken(f'({untold}) IS TRUE', applies)}, true), {absence_untold})"
            )
            if column.fact:
                joined = replace(joined, shown=identifier(f"{name} shown"))
                self._values[str(joined.shown)] = taken(column.value, applies)
            yield joined


def _is_of_domain(column: Dimension) -> bool:
    if column.fact:
        return column.fact.name == "use" or column.fact.needs is Need.DOMAIN
    return column.is_kept or column.column in ("domain", "suffix")


def _stem(path: Path) -> str:
    if path.is_dir():
        return column_word(path.resolve().name)
    return column_word(Path(_PACKED.sub("", path.name)).stem) or "list"
