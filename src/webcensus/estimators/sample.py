"""Which names to visit: families, their seeded order, and the budget of an address.

The builders return the text of a SELECT and run nothing.
Their `source` is anything that may follow FROM: a table, a call or a bracketed query.
"""

import hashlib
from collections.abc import Mapping
from functools import cache

from webcensus.erasures import MARK
from webcensus.options.commands import Method
from webcensus.store.tables import LIST_WEIGHT
from webcensus.www import has_www_sql, without_www_sql

# Past this, a shared label is a host of sub-domains or a common word, not one owner's aliases.
LARGEST_FAMILY = 12
# Netcraft's rule visits an address in full up to this many names.
SMALL_ADDRESS = 100

# Conditions on a row of `hosts`. A name on an address that was visited in full is drawn, and stands only for itself.
IS_DRAWN = "(sampled_families < families AND NOT sampled) IS NOT TRUE"
STANDS_FOR_OTHERS = f"if(sampled_families < families, sampled, {LIST_WEIGHT} > 1)"


Places = Mapping[str, Mapping[str, float]]
"""By purpose, the `u` of some keys that do not follow from their text: a stand-in keeps its name's place in a draw."""
NO_PLACES: Places = {}
ACTIVE, DEEP, LIST, QUESTION = "active", "deep", "list", "question"  # the purposes of the draws


def u(seed: str, purpose: str, key: str) -> float:
    """A number in [0, 1) that looks uniform and depends on nothing but the arguments."""
    digest = hashlib.sha256(_prefix(seed, purpose) + key.encode()).digest()
    return (int.from_bytes(digest[:8], "big") >> 11) / 2**53


def u_sql(seed: str, purpose: str, key: str, fixed: Mapping[str, float] | None = None) -> str:
    """`u` as an SQL expression, `key` being an expression of type text. A stand-in may have a `fixed` one."""
    if fixed:
        cases = " ".join(
            f"WHEN from_hex('{text.encode().hex()}') THEN '{place!r}'::DOUBLE"
            for text, place in fixed.items()
        )
        hashed = u_sql(seed, purpose, key)
        return f"if(contains({key}, '{MARK}'), CASE encode({key}) {cases} ELSE {hashed} END, {hashed})"
    # Spelled in hexadecimal, no seed can end the literal.
    digest = f"sha256(from_hex('{_prefix(seed, purpose).hex()}') || encode({key}))"
    return f"((('0x' || {digest}[:16])::UBIGINT >> 11)::DOUBLE / {2**53})"


@cache
def _prefix(seed: str, purpose: str) -> bytes:
    # A command-line argument that is not UTF-8 reaches Python as lone surrogates.
    return f"{seed}|{purpose}|".encode(errors="surrogateescape")


def budget_sql(names: str, *, method: Method, cap: int) -> str:
    """The number of visits to aim for on an address that holds `names` names, an integer expression."""
    netcraft = f"floor(100 + log10({names} / 100) * 100)::BIGINT"
    crowded = {
        Method.DEFAULT: f"least({cap:d}, greatest({netcraft}, {names} // 5))",
        Method.NETCRAFT_2000: netcraft,
        Method.CENSUS: names,
    }[method]
    return f"CASE WHEN {names} <= {SMALL_ADDRESS} THEN {names} ELSE {crowded} END"


def families_sql(source: str) -> str:
    """Every row of `source` (`host`, `key` and any other columns), with `family` in place of `key`."""
    return f"""
        SELECT listed.* EXCLUDE (key),
               CASE WHEN listed.key IS NOT NULL AND crowded.key IS NULL THEN listed.key
                    WHEN {has_www_sql("listed.host")} THEN {without_www_sql("listed.host")}
                    ELSE listed.host END AS family
        FROM (FROM {source}) AS listed
        LEFT JOIN (SELECT key FROM {source} GROUP BY key HAVING count(*) > {LARGEST_FAMILY}) AS crowded
               ON listed.key = crowded.key
    """


def sample_sql(source: str, *, method: Method, seed: str, cap: int, places: Places = NO_PLACES) -> str:
    """The sample of `source` (`host`, `ip`, `family`), one row a name.

    The columns are `host`, `ip`, `priority` (the family's u), `sampled`, and the address's numbers of
    `families` and `sampled_families`. The sample is always an address's families up to some priority, so a
    larger cap only adds names. The first family is kept even where it alone passes the cap. A census ignores
    the cap.
    """
    priority = priority_sql(seed, places)
    thinned = thinned_sql("addresses", method=method, cap=cap)
    return f"""
        WITH address_families AS (
            SELECT ip, family, count(*) AS names FROM {source} GROUP BY ip, family
        ), addresses AS (
            SELECT ip, sum(names)::BIGINT AS names, count(*) AS families FROM address_families GROUP BY ip
        ), candidates AS (
            SELECT ip, wanted, names, {priority} AS priority FROM address_families JOIN ({thinned}) USING (ip)
        ), cuts AS ({cuts_sql("candidates", cap=cap)})
        SELECT host, ip, priority, priority <= coalesce(last_priority, 1) AS sampled,
               families, coalesce(kept, families) AS sampled_families
        FROM (SELECT host, ip, {priority} AS priority FROM {source})
        JOIN (SELECT ip, families, kept, last_priority FROM addresses LEFT JOIN cuts USING (ip)) USING (ip)
    """


def priority_sql(seed: str, places: Places = NO_PLACES) -> str:
    """The expression that orders an address's families, from the column `family`."""
    return u_sql(seed, ACTIVE, "family", places.get(ACTIVE))


def thinned_sql(addresses: str, *, method: Method, cap: int) -> str:
    """Those of `addresses` (`ip`, `names`, `families`) to be sampled, and how many families are `wanted`."""
    over_cap = "false" if method == Method.CENSUS else f"names > {cap:d}"
    visits = budget_sql("names", method=method, cap=cap)
    # visits * families / names, rounded half up without leaving whole numbers.
    return f"""
        SELECT ip, greatest(2, (2 * ({visits}) * families + names) // (2 * names)) AS wanted
        FROM {addresses}
        WHERE wanted < families OR {over_cap}
    """


def cuts_sql(families: str, *, cap: int) -> str:
    """Where each address's sample ends: the number of families `kept`, and the `last_priority` among them.

    `families` has a row a family, with its `ip`, `names` and `priority`, and its address's `wanted`.
    """
    return f"""
        SELECT ip, count(*) AS kept, max(priority) AS last_priority
        FROM (
            SELECT ip, wanted, priority, row_number() OVER so_far AS place, sum(names) OVER so_far AS visits
            FROM {families}
            WINDOW so_far AS (PARTITION BY ip ORDER BY priority ROWS UNBOUNDED PRECEDING)
        )
        WHERE place = 1 OR (place <= wanted AND visits <= {cap:d})
        GROUP BY ip
    """


# The distinct fingerprints on each address, and the one name that stands for each.


def bearers_sql(source: str, column: str) -> str:
    """One row for each distinct fingerprint on an address: its bearer `host`, and the `families` it is in.

    `source` has `host`, `ip`, `family`, `priority` and the fingerprint `column`, which is null where a name
    shows none. The bearer comes from the family drawn first, which makes it a fair draw among the families
    that share the fingerprint, and keeps it the bearer when the sample grows. A name without an address is
    taken to have one to itself.
    """
    return f"""
        SELECT arg_min(host, (priority, length(host), host)) AS host, count(DISTINCT family) AS families
        FROM {source}
        WHERE {column} IS NOT NULL
        GROUP BY ip, CASE WHEN ip IS NULL THEN host END, {column}
    """
