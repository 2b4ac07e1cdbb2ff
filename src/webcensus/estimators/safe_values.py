"""Which values of a column point to nobody: our own labels, and those that enough unrelated domains share.

This is the one rule for all that is published, and for what a forgotten name's row may keep.
"""

import re
from collections.abc import Iterable
from functools import cache

from duckdb import DuckDBPyConnection

from webcensus.erasures import MARK
from webcensus.estimators.remembered import FileStates, remembered
from webcensus.facts.core.declaration import Declaration, ValueType
from webcensus.facts.core.registry import built_in
from webcensus.facts.domain import OPERATORS
from webcensus.facts.https import AUTHORITIES, NO_AUTHORITY
from webcensus.facts.language import CODES
from webcensus.facts.software.read import NO_BANNER
from webcensus.facts.software.rules import rules
from webcensus.facts.software.system import STACKS
from webcensus.facts.technologies.rules import rules_in_force
from webcensus.rulefiles import compiled
from webcensus.store.database import identifier, literal, literals
from webcensus.store.personal import Holds, holds

# janedoe.test, janedoe.example and all names under them are one person's. The column `family` will not do, since
# it parts a label that has many names.
_OWNER = "hash(split_part(domain, '.', 1))"
# Too short for a telephone number. Only one with a first part of one digit, as OpenResty's, can pass for an address.
_VERSION = r"(\d{1,2}(\.\d{1,3}){0,2}[a-z]?|\d(\.\d{1,2}){3})"
_WITH_VERSIONS = ("server", "version", "os_version", "cms_version", "technology_versions")
_EVIDENCE = "software_evidence"


def held_by(column: str, fact: Declaration | None) -> Holds:
    """What a column of `hosts` holds, unless it came with the list. `fact` is the one that fills it, if any."""
    if fact is None:
        return holds(column)
    [own] = (each for each in fact.columns if each.name == column)
    if is_built_in(fact):
        return holds(own.field)
    return Holds.LABEL if own.type is ValueType.FLAG else Holds.VALUE


def safe_values(
    db: DuckDBPyConnection,
    source: str,
    column: str,
    fact: Declaration | None,
    smallest_group: int,
    *,
    read: str | None = None,
    states: FileStates = (),
) -> frozenset[str]:
    """Those that `column` has in a source like `hosts`, as texts. Of a column of lists, they are the items.

    `fact` is None for a kept or joined column, whose values the SQL `read` may bring to one spelling.
    """
    values = read or identifier(column)
    typed = db.sql(f"SELECT {values}, * FROM {source}")
    if str(typed.types[0]).endswith("[]"):
        values = f"unnest({values})"
    field = column if fact is None and column == "server" else None  # the one such column that no fact fills
    if fact and is_built_in(fact):
        field = next(each.field for each in fact.columns if each.name == column)
    by_rule = "false"
    if field in ("vendor", "product") and _EVIDENCE in typed.columns:
        # So a user's rule counts also where the survey has not kept it.
        by_rule = f"({_EVIDENCE} ^@ 'banner names' OR {_EVIDENCE} ^@ 'no banner') IS TRUE"
    select = f"""
        WITH found AS (
            SELECT value, by_rule OR {_is_label(field)} AS is_label, domain
            FROM (SELECT {values}::TEXT AS value, {by_rule} AS by_rule, domain FROM {source}) WHERE value NOTNULL
        )
        SELECT value FROM (SELECT DISTINCT value, is_label, if(is_label, NULL, {_OWNER}) FROM found)
        GROUP BY value HAVING bool_or(is_label) OR count(*) >= {smallest_group:d}
    """
    return frozenset(value for (value,) in remembered(db, select, states))


def own_labels() -> frozenset[str]:
    """Those of all columns."""
    return frozenset().union(*_labels().values())


def _is_label(field: str | None) -> str:
    """SQL for whether `value` is one of our own words for this column of ours."""
    conditions = ["false"]
    if labels := _labels().get(field or ""):
        conditions.append(f"value IN {literals(labels)}")
    if field in _WITH_VERSIONS:
        conditions.append(f"regexp_full_match(value, {literal(_VERSION)})")
        if labels:
            conditions.append(
                f"regexp_replace(value, {literal(f'[ /]{_VERSION}$')}, '') IN {literals(labels)}"
            )
    if field in ("dns_operator", "mail_provider"):
        # One that no rule knows goes by its domain, until that is erased. Any other text is a rule's, be it a user's.
        conditions.append(rf"NOT regexp_full_match(value, '[a-z0-9_-]+(\.[a-z0-9_-]+)+|{MARK}.*')")
    return f"({' OR '.join(conditions)})"


@compiled
def _labels() -> dict[str, frozenset[str]]:
    software = [*rules().servers.values(), *(row.rule for row in rules().headers)]
    products = [NO_BANNER, *(rule.product for rule in software)]
    vendors = [NO_BANNER, *(rule.vendor for rule in software)]
    operators = [name for _, name in OPERATORS.rules()]
    stacks = [rule.stack for rule in STACKS.rules()]
    releases = [re.sub(r" ?\\\d", "", rule.release) for rule in rules().systems]
    labels: dict[str, Iterable[str | None]] = {
        "vendor": vendors,
        "product": products,
        "origin": products,
        "front": products,
        "server": [*vendors, *products, *rules().servers],
        "os_version": [*releases, *(stack.name for stack in stacks), *(stack.version for stack in stacks)],
        "issuer": [NO_AUTHORITY, *AUTHORITIES],
        "declared_language": CODES,
        "technology_versions": [rule.name for rule in rules_in_force()],
        "dns_operator": operators,
        "mail_provider": operators,
    }
    return {field: frozenset(filter(None, words)) for field, words in labels.items()}


def is_built_in(fact: Declaration) -> bool:
    """A user's fact may have had its name before a built-in one did, with other columns."""
    return {column.field for column in fact.columns} <= _our_fields().get(fact.name, set())


@cache
def _our_fields() -> dict[str, set[str]]:
    declarations = (fact.declaration for fact in built_in())
    return {fact.name: {column.field for column in fact.columns} for fact in declarations}
