"""From a survey's folder to the columns of which questions are asked."""

import re
from collections.abc import Sequence
from dataclasses import replace

from duckdb import DuckDBPyConnection

from webcensus.estimate.columns import Columns
from webcensus.estimate.misjudged import SecondLook
from webcensus.facts.core.declaration import Declaration
from webcensus.store.database import held, scalar
from webcensus.store.folder import Folder
from webcensus.store.hosts import column_of, with_uses
from webcensus.store.tables import HOSTS


def second_look(folder: Folder) -> SecondLook:
    """What a person has said of the categories of a finished survey."""
    return SecondLook(folder.manifest.date, folder.hosts().labels)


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
    source = HOSTS
    if not facts:
        look = look or second_look(folder)
        hosts = replace(folder.hosts(), labels=look.answers)
        source, facts = hosts.source(), hosts.facts
    if not column_of(facts, "use") and re.search(r"use(_detail)?\b", " ".join(asked), re.IGNORECASE):
        names = scalar(db, f"SELECT count(*) FROM {source}")
        source = held(db, names, f"FROM {with_uses(db, source, names, facts)}")
        facts = [replace(fact, version="derived") if fact.name == "use" else fact for fact in facts]
    return Columns(db, source, facts, manifest.kept_columns, smallest_group, manifest.list_size)
