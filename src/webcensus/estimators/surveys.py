"""From a survey's folder to the columns of which questions are asked."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import pyarrow as pa
from duckdb import DuckDBPyConnection

from webcensus.errors import InputError
from webcensus.estimators.audit.categories import LabelledPlan, read_audit
from webcensus.estimators.audit.questions import read_question
from webcensus.estimators.columns import Columns
from webcensus.estimators.deep.units import DeepSurvey
from webcensus.estimators.dimensions import ANSWERED
from webcensus.estimators.looks import Look, is_named, with_answers, with_rendering
from webcensus.estimators.misjudged import Classifier, SecondLook
from webcensus.estimators.remembered import FileStates, state_of
from webcensus.facts.core.declaration import Column, Declaration, Need, ValueType
from webcensus.rulefiles import digest_of
from webcensus.store.database import held, holding, identifier, literal, parquet, scalar
from webcensus.store.folder import Folder
from webcensus.store.hosts import Hosts, column_of, own_page_sql, with_uses
from webcensus.store.strata import LETTERS, letters_sql, with_strata, with_stratum
from webcensus.store.tables import HOSTS, NOT_TOLD, RENDER_SAMPLE, STRATUM
from webcensus.store.views import rows_in


def second_look(folder: Folder) -> SecondLook:
    """What a person has said of the categories of a finished survey."""
    hosts = folder.hosts()
    if not hosts.labels:
        return _labels_alone(folder, hosts)
    with folder.connect() as db:
        return look_of(db, folder, read_audit(db, folder))


def look_of(db: DuckDBPyConnection, folder: Folder, audit: LabelledPlan | None) -> SecondLook:
    """As `second_look`, for a caller that has read the audit."""
    hosts = folder.hosts()
    look = _labels_alone(folder, hosts)
    if not (audit and audit.is_complete):
        return look
    source = hosts.unrendered().source()
    if STRATUM not in hosts.columns:
        source = with_stratum(source, _old_strata(db, folder))
    return replace(look, sample=audit.labelled_sites(db, source, own_page_sql(hosts.facts)))


def renderings_set_aside(folders: Sequence[Folder]) -> list[str]:
    """What to say of surveys that are set side by side, if any has one."""
    dates = [folder.manifest.date for folder in folders if folder.hosts().renders]
    sentence = (
        f"What `render` found in {', '.join(dates)} is set aside here, so that it is not taken for a change: each "
        "survey counts its pages as they were before any script ran. A survey's own summary may give other figures."
    )
    return [sentence] if dates else []


def _labels_alone(folder: Folder, hosts: Hosts) -> SecondLook:
    return SecondLook(
        folder.manifest.date, hosts.labels, rules=_rules(hosts.facts), is_rendered=bool(hosts.renders)
    )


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
    So are the columns of the user's own questions.
    `facts` are given for an unfinished survey, whose `hosts` is a table of `db`.
    """
    manifest = folder.manifest
    source, old_strata = HOSTS, None
    states: FileStates = ()
    looks: list[Look] = []
    questions = [] if facts else [name for name in manifest.questions if is_named(name, " ".join(asked))]
    if facts:
        look = look or SecondLook(manifest.date)
    else:
        look = look or second_look(folder)
        hosts = replace(folder.hosts(), labels=look.answers)
        source, facts, states = hosts.unrendered().source(), hosts.facts, state_of(hosts.path)
        if look.rules != _rules(facts):  # its sample says how often another classifier errs
            look = replace(look, sample=None)
        if look.is_rendered:
            sample = f"({rows_in(RENDER_SAMPLE, folder.files(RENDER_SAMPLE))})"
            audited = None if look.sample is None else [site.host for site in look.sample]
            source, rendering = with_rendering(db, hosts, sample, audited)
            looks, states = [rendering], ()
        if STRATUM not in hosts.columns:
            old_strata = cache(partial(_old_strata, db, folder))
    if not column_of(facts, "use") and re.search(r"use(_detail)?\b", " ".join(asked), re.IGNORECASE):
        names = scalar(db, f"SELECT count(*) FROM {source}")
        source = held(db, names, f"FROM {with_uses(db, source, names, facts)}")
        facts = [replace(fact, version="derived") if fact.name == "use" else fact for fact in facts]
    for name in questions:
        source, answers = _with_question(db, folder, source, name)
        facts = [*facts, Declaration(name, Need.PAGE, (Column(name, name, ValueType.TEXT),), ANSWERED)]
        looks, states = [*looks, answers], ()
    classifier = Classifier(db, source, facts, look, old_strata, states=states)
    return Columns(
        db,
        source,
        facts,
        manifest.kept_columns,
        smallest_group,
        manifest.list_size,
        classifier,
        DeepSurvey(folder),
        states,
        tuple(looks),
    )


def _with_question(db: DuckDBPyConnection, folder: Folder, source: str, name: str) -> tuple[str, Look]:
    question = read_question(folder, name)
    if not (question.is_complete and question.answered):
        raise InputError(
            f"the question {name} has too few answers for an estimate: {len(question.answered):,} count so far. "
            f"Finish it with `webcensus audit {folder.path} --of {name}`, or lower its --labels"
        )
    db.register("answered", pa.Table.from_pylist([site._asdict() for site in question.answered]))
    answers = held(db, 0, "FROM answered")
    db.unregister("answered")
    return with_answers(db, source, folder.hosts().rows, name, question.frame, answers)


def _rules(facts: Sequence[Declaration]) -> str | None:
    return next((fact.version for fact in facts if fact.name == "category"), None)


def _old_strata(db: DuckDBPyConnection, folder: Folder) -> str:
    """A source of `host` and STRATUM, for a survey that was made before strata were recorded.

    They are worked out once on a connection, which may read several surveys.
    """
    variable = f"strata_{digest_of(folder.path)}"
    source: str | None = scalar(db, f"SELECT getvariable('{variable}')")
    if source is None:
        source = _work_out_strata(db, folder)
        db.execute(f"SET VARIABLE {variable} = {literal(source)}")
    return source


def _work_out_strata(db: DuckDBPyConnection, folder: Folder) -> str:
    hosts = folder.hosts().unlabelled()
    letters = f"SELECT '' AS host, 0 AS {LETTERS} LIMIT 0"
    if visits := folder.visit_files():
        last = f"arg_max_null(if(category = 'content', {letters_sql('content')}, NULL), step)"
        letters = (
            f"SELECT host, {last} AS {LETTERS} FROM {parquet(visits)} GROUP BY host HAVING {LETTERS} NOTNULL"
        )
    # These are read several times, so they are taken out first.
    columns = [
        "host",
        "domain",
        "family",
        "ip",
        "heads_domain",
        "outcome",
        "site",
        "could_not_tell",
        "status",
    ]
    columns += ["final_url", "structure", "content", NOT_TOLD, LETTERS]
    facts = [fact for fact in hosts.facts if fact.name in ("category", "template", "use")]
    columns += [identifier(column.name) for fact in facts for column in fact.columns]
    select = f"SELECT {', '.join(columns)} FROM {hosts.source()} LEFT JOIN ({letters}) USING (host)"
    with holding(db, hosts.rows, select) as narrow:
        source = with_uses(db, with_strata(db, narrow, hosts.rows, facts), hosts.rows, facts)
        return held(db, hosts.rows, f"SELECT host, {STRATUM} FROM {source} WHERE {STRATUM} NOTNULL")
