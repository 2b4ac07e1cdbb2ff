"""Which families the deep-web survey crawls, in either design. docs/method/deep-web.md explains them."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

from webcensus.estimators.sample import DEEP, NO_PLACES, Places, u_sql
from webcensus.facts.category.categories import Category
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


class Hint(IntEnum):
    """What the run saw of a family. The value is how many of 1,000 such families we take to be deep."""

    NO_CONTENT = 1
    CONTENT = 15
    UNKNOWN = 20  # it was not visited, or we could not tell
    LEAD = 40  # a link that looks like a search, or a shell
    DATABASE = 350  # a database form, or a shop platform


class FirstPhase(NamedTuple):
    of_name: str
    """SQL for the hint that a row of `hosts` gives."""
    read_pages: Callable[[Mapping[str, str]], Iterable[tuple[str, Hint]]]
    """From hosts with their `final_url`, to the hints of those whose pages are kept."""


Kind = tuple[int, int]
"""The number of names on a family's address, and its hint. Families of a kind have one chance."""


def leaning(names: int, hint: int) -> float:
    """How many times likelier a family is drawn than an unvisited one on a crowded address."""
    return math.pow(min(names, _CROWDED) / _CROWDED, _LEAN) * math.sqrt(hint / Hint.UNKNOWN)


def rate_for(families: Mapping[Kind, float], budget: float) -> float:
    """The k at which the families' chances, min(1, k * leaning), add up to the budget."""
    return scale([(leaning(*kind), count) for kind, count in families.items()], budget)


def after_reading(
    families: Mapping[Kind, float], rate: float, raised: Iterable[tuple[Kind, int]]
) -> dict[Kind, float]:
    """The frame's estimated counts, once pages have raised the hints of some families, each given with its new one.

    Pages were read only where the strongest hint would have a family drawn at `rate`, so each stands for others.
    """
    counts = dict(families)
    for (names, old), new in raised:
        weight = 1 / min(1.0, rate * leaning(names, Hint.DATABASE))
        counts[names, old] = max(0.0, counts[names, old] - weight)
        counts[names, new] = counts.get((names, new), 0.0) + weight
    return counts


def scale(classes: Sequence[tuple[float, float]], total: float) -> float:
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
    db: "DuckDBPyConnection",
    *,
    design: Design,
    seed: str,
    budget: int,
    places: Places = NO_PLACES,
    first_phase: FirstPhase | None = None,
    earlier: str | None = None,
) -> None:
    """Draw from the view `hosts` into the tables `drawn_units` and `drawn_names`.

    A unit is a family, or in host-ip a family's names on one address. It has its chance `pi`, its `band`, whose other
    units stand in for it if it gives no answer, and the number of `frame_units` to draw from. Host-ip adds its
    `stratum`, with `stratum_addresses` and `drawn_addresses`, and its address's `address_units` and `drawn_units`.

    The design `families` adds the `hint` and the `budget`. Without a `first_phase` no family has a hint. The units of
    the table `earlier`, which it drew before, stay unless the budget is now lower.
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
        _draw_families(db, u, budget, first_phase, earlier)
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


def _draw_families(
    db: "DuckDBPyConnection", u: str, budget: int, first_phase: FirstPhase | None, earlier: str | None
) -> None:
    hint = first_phase.of_name if first_phase else f"{Hint.UNKNOWN:d}"
    db.execute(f"""
        CREATE OR REPLACE TEMP TABLE frame_families AS
        SELECT family, ip, band, names, hint, {u} AS u
        FROM (SELECT family, arg_min(ip, (length(host), host)) AS ip, max({hint}) AS hint
              FROM hosts WHERE hosts.ip NOTNULL GROUP BY family)
        JOIN frame_addresses USING (ip)
    """)
    counts = db.execute("SELECT names, hint, count(*) FROM frame_families GROUP BY ALL ORDER BY ALL")
    kinds: dict[Kind, float] = {(names, hint): count for names, hint, count in counts.fetchall()}
    frame = round(sum(kinds.values()))
    kept = "(SELECT '' AS family, 0::DOUBLE AS pi LIMIT 0)"
    if earlier:
        if db.execute(
            f"FROM {earlier} WHERE budget = {budget:d} AND frame_units = {frame} LIMIT 1"
        ).fetchall():
            db.execute(f"CREATE OR REPLACE TABLE drawn_units AS FROM {earlier}")
            return
        kept = f"(SELECT family, pi FROM {earlier} WHERE budget <= {budget:d})"
    if first_phase and budget < frame:
        kinds = _read_hints(db, first_phase, kinds, rate_for(kinds, budget))
    # Both draws go by one u, so a family's chance of being in either is the greater of its two.
    # The priority is the order in which a growing budget takes families in.
    db.execute(
        f"""
        CREATE OR REPLACE TABLE drawn_units AS
        SELECT family AS unit, family, ip, greatest(least(1, $1 * leaning), kept.pi) AS pi, band, hint,
               {frame}::BIGINT AS frame_units, {budget:d}::BIGINT AS budget, u / leaning AS priority
        FROM frame_families JOIN {_leanings(kinds)} USING (names, hint) LEFT JOIN {kept} AS kept USING (family)
        WHERE u < $1 * leaning OR kept.pi NOTNULL ORDER BY unit
        """,
        [rate_for(kinds, budget) if budget < frame else math.inf],
    )


def _leanings(kinds: Collection[Kind]) -> str:
    return f"""(SELECT unnest({[names for names, _ in kinds]}::BIGINT[]) AS names,
                       unnest({[int(hint) for _, hint in kinds]}::INTEGER[]) AS hint,
                       unnest({[repr(leaning(*kind)) for kind in kinds]}::DOUBLE[]) AS leaning)"""


def _read_hints(
    db: "DuckDBPyConnection", first_phase: FirstPhase, kinds: Mapping[Kind, float], rate: float
) -> dict[Kind, float]:
    """Raise the hints in `frame_families` by the stored pages, and give the frame's counts anew.

    Higher hints only lower the rate. So a family that the strongest would not bring in at this one needs no reading,
    and the number of pages to read follows the budget, however long the list.
    """
    strongest = _leanings({(names, Hint.DATABASE) for names, _ in kinds})
    rows = db.execute(
        f"""
        SELECT min(host), arg_min(final_url, host), family, names, hint
        FROM frame_families JOIN (SELECT names, leaning FROM {strongest}) USING (names)
        JOIN (SELECT host, family, final_url, content FROM hosts WHERE category = '{Category.CONTENT}') USING (family)
        WHERE u < $1 * leaning AND hint < {Hint.DATABASE:d}
        GROUP BY family, names, hint, content ORDER BY ALL
        """,
        [rate],
    ).fetchall()
    family_of = {host: family for host, _, family, _, _ in rows}
    before = {family: (names, hint) for _, _, family, names, hint in rows}
    raised: dict[str, int] = {}
    for host, hint in first_phase.read_pages({host: url for host, url, *_ in rows}):
        family = family_of[host]
        if hint > raised.get(family, before[family][1]):
            raised[family] = int(hint)
    db.execute(
        """
        UPDATE frame_families SET hint = read.hint
        FROM (SELECT unnest($1::TEXT[]) AS family, unnest($2::INTEGER[]) AS hint) AS read
        WHERE frame_families.family = read.family
        """,
        [list(raised), list(raised.values())],
    )
    return after_reading(kinds, rate, sorted((before[family], hint) for family, hint in raised.items()))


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
