"""Which families the deep-web survey crawls, in either design. docs/method/deep-web.md explains them."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from webcensus.estimators.sample import DEEP, NO_PLACES, Places, u_sql
from webcensus.options.commands import Design

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# Addresses are classed by their number of names. These are the classes' upper limits; a last class has none.
STRATA = (7, 40)
_CROWDED = 1000
BANDS = (1, *STRATA, _CROWDED)
PARKED_BAND = len(BANDS) + 1
_LEAN = -0.2
# The share of the budget that one address may take. A parking address could hold a thousand times the budget.
_MOST_FROM_ONE_ADDRESS = 0.1


class Allocation(NamedTuple):
    """A host-ip sample's size: the addresses to draw from each stratum, and the most families of each."""

    addresses: dict[int, int]
    families: int


def chances(families_by_names: Mapping[int, int], budget: float) -> dict[int, float]:
    """The chance pi of a family, by the number of names on its address. The chances add up to the budget."""
    k = scale([(_leaning(names), count) for names, count in families_by_names.items()], budget)
    return {names: min(1.0, k * _leaning(names)) for names in families_by_names}


def _leaning(names: int) -> float:
    """How many times likelier a family on an address of so many names is drawn than one on a crowded address."""
    return math.pow(min(names, _CROWDED) / _CROWDED, _LEAN)


def scale(classes: Sequence[tuple[float, int]], total: float) -> float:
    """The k at which min(1, k * size) adds up to `total` over classes of (size, count); infinite if none does."""
    if total >= sum(count for _, count in classes):
        return float("inf")
    mass = sum(size * count for size, count in classes)
    for size, count in sorted(classes, reverse=True):
        if total * size <= mass:
            break
        total -= count
        mass -= size * count
    return total / mass


def allocate(strata: Mapping[int, Mapping[int, int]], budget: float) -> Allocation:
    """Spend the budget at one rate in all strata. `strata[s][n]` counts the addresses in s that have n families."""
    sizes = {stratum: sum(counts.values()) for stratum, counts in strata.items()}
    largest = max((max(counts) for counts in strata.values()), default=0)

    def cost(stratum: int, most: float) -> float:
        return sum(min(families, most) * count for families, count in strata[stratum].items())

    def drawn(stratum: int, rate: float) -> float:
        return min(sizes[stratum], max(2, rate * sizes[stratum]))

    # If every address is drawn and some of the budget is left, the limit for one address is raised to use it.
    affordable = _largest(lambda most: sum(cost(stratum, most) for stratum in strata) <= budget, largest)
    most = max(2, budget * _MOST_FROM_ONE_ADDRESS, affordable)
    address_cost = {stratum: cost(stratum, most) / size for stratum, size in sizes.items()}
    rate = _largest(
        lambda rate: sum(drawn(stratum, rate) * address_cost[stratum] for stratum in strata) <= budget, 1
    )
    return Allocation({stratum: round(drawn(stratum, rate)) for stratum in strata}, round(most))


def _largest(fits: Callable[[float], bool], limit: float) -> float:
    """The largest number from 0 to `limit` that fits, by bisection."""
    low, high = 0.0, limit
    for _ in range(60):
        middle = (low + high) / 2
        if fits(middle):
            low = middle
        else:
            high = middle
    return low


def draw(
    db: "DuckDBPyConnection", *, design: Design, seed: str, budget: int, places: Places = NO_PLACES
) -> None:
    """Draw from the view `hosts` into the tables `drawn_units` and `drawn_names`.

    A unit is a family, or in host-ip a family's names on one address. It has its chance `pi`, its `band`, whose other
    units stand in for it if it gives no answer, and the number of `frame_units` to draw from. Host-ip adds its
    `stratum`, with `stratum_addresses` and `drawn_addresses`, and its address's `address_units` and `drawn_units`.
    """
    db.execute(f"""
        CREATE OR REPLACE TEMP TABLE frame_addresses AS
        SELECT ip, count(*) AS names, {_class_sql(STRATA)} AS stratum,
               CASE WHEN 2 * count(*) FILTER (category = 'parked') > count(*) FILTER (category <> 'blocked')
                    THEN {PARKED_BAND} ELSE {_class_sql(BANDS)} END AS band
        FROM hosts WHERE ip NOTNULL GROUP BY ip
    """)
    by_family = design == Design.FAMILIES
    u = u_sql(seed, DEEP, "family", places.get(DEEP))
    if by_family:
        _draw_families(db, u, budget)
    else:
        _draw_addresses(db, seed, u, budget)
    db.execute(f"""
        CREATE OR REPLACE TABLE drawn_names AS
        SELECT host, unit, drawn_units.priority
        FROM hosts JOIN drawn_units USING ({"family" if by_family else "family, ip"})
        WHERE hosts.ip NOTNULL ORDER BY ALL;
        DROP TABLE frame_addresses; DROP TABLE frame_families
    """)


def _class_sql(limits: Sequence[int]) -> str:
    return " + ".join(f"(count(*) > {limit})::INTEGER" for limit in limits)


def _draw_families(db: "DuckDBPyConnection", u: str, budget: int) -> None:
    db.execute("""
        CREATE OR REPLACE TEMP TABLE frame_families AS
        SELECT family, ip, band, names
        FROM (SELECT family, arg_min(ip, (length(host), host)) AS ip FROM hosts WHERE hosts.ip NOTNULL GROUP BY family)
        JOIN frame_addresses USING (ip)
    """)
    histogram = dict(
        db.execute("SELECT names, count(*) FROM frame_families GROUP BY 1 ORDER BY 1").fetchall()
    )
    pi = chances(histogram, budget)
    # The priority is the order in which a growing budget takes families in.
    db.execute(
        f"""
        CREATE OR REPLACE TABLE drawn_units AS
        SELECT family AS unit, family, ip, pi, band, {sum(histogram.values())}::BIGINT AS frame_units,
               {u} / leaning AS priority
        FROM (SELECT unnest($1::BIGINT[]) AS names, unnest($2::DOUBLE[]) AS pi, unnest($3::DOUBLE[]) AS leaning)
        JOIN frame_families USING (names) WHERE {u} < pi ORDER BY unit
        """,
        [list(pi), list(pi.values()), list(map(_leaning, pi))],
    )


def _draw_addresses(db: "DuckDBPyConnection", seed: str, u: str, budget: int) -> None:
    db.execute("""
        CREATE OR REPLACE TEMP TABLE frame_families AS SELECT DISTINCT ip, family FROM hosts WHERE ip NOTNULL
    """)
    sized = "frame_addresses JOIN (SELECT ip, count(*) AS address_units FROM frame_families GROUP BY ip) USING (ip)"
    strata: dict[int, dict[int, int]] = {}
    histogram = db.execute(f"SELECT stratum, address_units, count(*) FROM {sized} GROUP BY ALL ORDER BY ALL")
    for stratum, families, addresses in histogram.fetchall():
        strata.setdefault(stratum, {})[families] = addresses
    wanted = allocate(strata, budget)
    db.execute(
        f"""
        CREATE OR REPLACE TABLE drawn_units AS
        WITH addresses AS (
            SELECT ip, band, stratum, address_units, drawn_addresses,
                   least(address_units, {wanted.families}) AS drawn_units,
                   count(*) OVER (PARTITION BY stratum) AS stratum_addresses
            FROM {sized}
            JOIN (SELECT unnest($1::INTEGER[]) AS stratum, unnest($2::BIGINT[]) AS drawn_addresses) USING (stratum)
            QUALIFY row_number() OVER (PARTITION BY stratum ORDER BY {u_sql(seed, "ip", "ip")}) <= drawn_addresses
        )
        SELECT family || '@' || ip AS unit, family, addresses.*,
               (drawn_addresses / stratum_addresses) * (drawn_units / address_units) AS pi,
               (SELECT count(*) FROM frame_families) AS frame_units, {u} AS priority
        FROM addresses JOIN frame_families USING (ip)
        QUALIFY row_number() OVER (PARTITION BY ip ORDER BY priority) <= drawn_units ORDER BY unit
        """,
        [list(wanted.addresses), list(wanted.addresses.values())],
    )
