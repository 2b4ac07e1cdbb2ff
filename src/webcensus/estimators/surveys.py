"""From a survey's folder to the columns of which questions are asked."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

from duckdb import DuckDBPyConnection

from webcensus.estimators.audit.categories import read_audit
from webcensus.estimators.columns import Columns
from webcensus.estimators.deep.units import DeepSurvey
from webcensus.estimators.misjudged import Classifier, SecondLook
from webcensus.facts.core.declaration import Declaration
from webcensus.store.database import held, parquet, scalar
from webcensus.store.folder import Folder
from webcensus.store.hosts import column_of, own_page_sql, with_uses
from webcensus.store.strata import LETTERS, letters_sql, with_strata
from webcensus.store.tables import HOSTS, STRATUM


def second_look(folder: Folder) -> SecondLook:
    """What a person has said of the categories of a finished survey."""
    hosts = folder.hosts()
    look = SecondLook(folder.manifest.date, hosts.labels, rules=_rules(hosts.facts))
    if not hosts.labels:
        return look
    with folder.connect() as db:
        audit = read_audit(db, folder)
        if not (audit and audit.is_complete):
            return look
        source = hosts.source() if STRATUM in hosts.columns else _with_old_strata(db, folder)
        return replace(look, sample=audit.labelled_sites(db, source, own_page_sql(hosts.facts)))


def columns_of(
    db: DuckDBPyConnection,
    folder: Folder,
    look: SecondLook | None = None,
    *,
    asked: Sequence[str] = ("use",),
    smallest_group: int = 1,
    facts: Sequence[Declaration] = (),
) -> Columns:
    """With another survey's `look`, this one is judged as that was, and its own audit is set aside.

    An older survey has not recorded `use`, which is worked out only if the expressions `asked` may need it.
    `facts` are given for an unfinished survey, whose `hosts` is a table of `db`.
    """
    manifest = folder.manifest
    source, old_strata = HOSTS, None
    if facts:
        look = look or SecondLook(manifest.date)
    else:
        look = look or second_look(folder)
        hosts = replace(folder.hosts(), labels=look.answers)
        source, facts = hosts.source(), hosts.facts
        if STRATUM not in hosts.columns:
            old_strata = cache(partial(_old_strata, db, folder))
    if look.rules != _rules(facts):  # its sample says how often another classifier errs
        look = replace(look, sample=None)
    if not column_of(facts, "use") and re.search(r"use(_detail)?\b", " ".join(asked), re.IGNORECASE):
        names = scalar(db, f"SELECT count(*) FROM {source}")
        source = held(db, names, f"FROM {with_uses(db, source, names, facts)}")
        facts = [replace(fact, version="derived") if fact.name == "use" else fact for fact in facts]
    classifier = Classifier(db, source, facts, look, old_strata)
    return Columns(
        db,
        source,
        facts,
        manifest.kept_columns,
        smallest_group,
        manifest.list_size,
        classifier,
        DeepSurvey(folder),
    )


def _rules(facts: Sequence[Declaration]) -> str | None:
    return next((fact.version for fact in facts if fact.name == "category"), None)


def _old_strata(db: DuckDBPyConnection, folder: Folder) -> str:
    select = f"SELECT host, {STRATUM} FROM {_with_old_strata(db, folder)} WHERE {STRATUM} NOTNULL"
    return held(db, folder.hosts().rows, select)


def _with_old_strata(db: DuckDBPyConnection, folder: Folder) -> str:
    """`hosts` with the strata that a survey made before they were recorded would have now."""
    hosts = folder.hosts().unlabelled()
    letters = f"SELECT '' AS host, 0 AS {LETTERS} LIMIT 0"
    if visits := folder.visit_files():
        last = f"arg_max_null(if(category = 'content', {letters_sql('content')}, NULL), step)"
        letters = (
            f"SELECT host, {last} AS {LETTERS} FROM {parquet(visits)} GROUP BY host HAVING {LETTERS} NOTNULL"
        )
    source = f"(SELECT * EXCLUDE ({STRATUM}) FROM {hosts.source()} LEFT JOIN ({letters}) USING (host))"
    return with_uses(db, with_strata(db, source, hosts.rows, hosts.facts), hosts.rows, hosts.facts)
