"""The facts that follow from other columns of `hosts`. A run stores them, and an older survey gets them on reading."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import duckdb
import pyarrow as pa

from webcensus.facts.category.categories import Category
from webcensus.facts.category.parking import Parking, parking_signs
from webcensus.facts.core.declaration import Declaration, Need, ValueType
from webcensus.facts.domain import COUNTRIES
from webcensus.rulefiles import digest_of
from webcensus.store.database import identifier, literal, literals

PARKING = "parking"
# Each one's fact, whose last column it rests on.
_RESTS_ON = {PARKING: "category", "dns_operator_country": "dns_operator", "mail_provider_country": "mail"}


class Derived(NamedTuple):
    facts: list[Declaration]
    columns: dict[str, str]
    """By its name, the SQL for each column."""


def rests_on(fact: Declaration, facts: Sequence[Declaration]) -> Declaration | None:
    """None for a fact that is not derived. A user's may have had such a name before it was ours."""
    if fact.name not in _RESTS_ON or fact.none is None:
        return None
    return next(other for other in facts if other.name == _RESTS_ON[fact.name])


def derived(facts: Sequence[Declaration], *, stored: Sequence[Declaration] = ()) -> Derived:
    """`facts` with the versions of the derived ones, but for those that are `stored`. The rules must be in force."""
    found = Derived([], {})
    for fact in facts:
        base = None if fact in stored else rests_on(fact, facts)
        version = fact.version
        if base and base.version:
            column = fact.columns[0].name
            if fact.needs is Need.PAGE:
                # Where no page was read for it, the category's evidence still has the strongest sign.
                own = fact.version or digest_of(parking_signs())
                found.columns[column] = _parking_sql(identifier(column) if fact.version else "NULL")
            else:
                own = digest_of(COUNTRIES.rules())
                found.columns[column] = _country_sql(identifier(base.columns[-1].name))
            version = f"{own}-{base.version}"
        elif base:
            version = None
        found.facts.append(replace(fact, version=version))
    return found


def derived_values(facts: Sequence[Declaration], row: Mapping[str, object]) -> dict[str, str | None]:
    """Those of one name that is in no survey, from its other values. The rules must be in force."""
    columns = derived(facts).columns
    texts = [column.name for fact in facts for column in fact.columns if column.type is ValueType.TEXT]
    table = pa.table({name: pa.array([row.get(name)], pa.string()) for name in texts})
    with duckdb.connect() as db:
        [values] = db.from_arrow(table).project(", ".join(columns.values())).fetchall()
    return dict(zip(columns, values, strict=True))


def parking_of(category: str, *kinds: str) -> str:
    """SQL for the first of the `kinds` that is not null, for a name of this category."""
    return f"if({category} = '{Category.PARKED}', coalesce({', '.join(kinds)}, '{Parking.HOLDING}'), NULL)"


def _parking_sql(of_page: str) -> str:
    cases = (
        f"WHEN {' OR '.join(f'contains(evidence, {literal(sign)})' for sign in signs)} THEN '{kind}'"
        for kind, signs in parking_signs()
    )
    return parking_of("category", of_page, f"CASE {' '.join(cases)} END")


def _country_sql(operator: str) -> str:
    operators = defaultdict(list)
    for name, country in dict(reversed(COUNTRIES.rules())).items():  # a user's row comes first, and counts
        operators[country].append(name)
    cases = (
        f"WHEN lower({operator}) IN {literals(names)} THEN '{code}'" for code, names in operators.items()
    )
    return f"CASE {' '.join(cases)} END"
