"""A person's labels of categories. Those of templates show in the view `hosts`, and never change its file."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from webcensus.errors import InputError
from webcensus.facts.category.categories import Category
from webcensus.facts.category.rulebook import LABELLED
from webcensus.facts.core.declaration import Declaration
from webcensus.outcomes import Outcome
from webcensus.store.database import identifier, literal, literals
from webcensus.store.tables import NOT_TOLD
from webcensus.store.uses import class_sql, column_of


class Labelled(StrEnum):
    TEMPLATE = "template"
    HOST = "host"


class CategoryLabel(NamedTuple):
    """A row of the table `category_labels`."""

    kind: Labelled
    key: str
    category: Category | None
    note: str | None = None


def read_labels(path: Path) -> list[CategoryLabel]:
    try:
        rows = pq.read_table(path).to_pylist() if path.exists() else []
        return [
            CategoryLabel(
                Labelled(it["kind"]), it["key"], it["category"] and Category(it["category"]), it["note"]
            )
            for it in rows
        ]
    except (OSError, ValueError, KeyError, pa.ArrowException):
        raise InputError(f"{path} is damaged: delete it, and import the labels again") from None


def relabelled(source: str, column: str, labels: Mapping[str, Category], facts: Sequence[Declaration]) -> str:
    """`source` as a run would have made it with these labels of the templates in `column` among its rules."""
    templates = defaultdict(list)
    for template, category in labels.items():
        templates[category].append(template)

    def label_of(template: str | None) -> str:
        cases = (f"WHEN {template} IN {literals(it)} THEN '{label}'" for label, it in templates.items())
        return f"(CASE {' '.join(cases)} END)"

    label = label_of(identifier(column))
    wall = f"{label} = '{Category.BLOCKED}'"
    stays = f"{label} IS NULL OR {label} = category"
    # A template has one structure, so the name that bears that on an address bears its content too.
    changes = {
        "category": f"coalesce({label}, category)",
        "evidence": f"if({label} IS NULL, evidence, {literal(LABELLED)})",
        "content": f"CASE WHEN {stays} THEN content WHEN {label} = '{Category.CONTENT}' THEN {identifier(column)} END",
        "content_families": (
            f"CASE WHEN {stays} THEN content_families WHEN {label} = '{Category.CONTENT}' THEN structure_families END"
        ),
        "outcome": f"if({wall}, '{Outcome.BOT_WALL}', outcome)",
        "could_not_tell": f"if({wall}, true, could_not_tell)",
        "structure": f"if({wall}, NULL, structure)",
        "structure_families": f"if({wall}, NULL, structure_families)",
        NOT_TOLD: f"if({wall}, {NOT_TOLD} || ['category'], {NOT_TOLD})",
    }
    if use := column_of(facts, "use"):
        detail, deciding = str(column_of(facts, "use", 1)), label_of(column_of(facts, "use", 2))
        changes |= {use: f"coalesce({class_sql(deciding)}, {use})", detail: f"coalesce({deciding}, {detail})"}
    return f"(SELECT * REPLACE ({', '.join(f'{value} AS {name}' for name, value in changes.items())}) FROM {source})"
