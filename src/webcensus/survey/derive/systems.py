"""What each site runs: its software from its headers, and its home address's operating system."""

from itertools import product

import duckdb
import pyarrow as pa

from webcensus.facts.software.read import TELLING_HEADERS, read_software
from webcensus.facts.system.stacks import Stack, read_stack
from webcensus.facts.system.verdict import Claim, SystemVerdict, weigh
from webcensus.signature import Signature
from webcensus.store.database import literal, stream
from webcensus.store.tables import Table

_SOFTWARE_COLUMNS = ("vendor", "product", "version", "front", "origin", "software_evidence")
COLUMNS = (*_SOFTWARE_COLUMNS, *SystemVerdict._fields, "tcp_signature")


def _table(name: str, texts: tuple[str, ...], numbers: tuple[str, ...]) -> Table:
    return Table(name, pa.schema(dict.fromkeys(texts, pa.string()) | dict.fromkeys(numbers, pa.int32())))


# Signatures and header sets are many, but they come down to a few stacks and claims. These are numbered, and
# each pair of them is weighed once.
_SOFTWARE = _table("software", ("telling", *_SOFTWARE_COLUMNS), ("claim",))
_STACKS = _table("stacks", ("tcp_signature",), ("stack",))
_VERDICTS = _table("system_verdicts", SystemVerdict._fields, ("stack", "claim"))
_NO_STACK = 0

# The fullest signature of each address: a packet before TCP_INFO, and TCP_INFO with a window before one without.
_SIGNATURES = """
    SELECT ip, arg_max(signature, (contains(signature, 'ttl='), contains(signature, 'win='), signature))
        AS tcp_signature
    FROM {requests} GROUP BY ip
"""


def telling_sql(headers: str) -> str:
    """The headers that the rules look at, without the values that differ from one request to the next."""
    telling = "|".join(f"{name}:{'.*' if by_value else ''}" for name, by_value in TELLING_HEADERS.items())
    return f"array_to_string(regexp_extract_all({headers}, {literal(f'(?m)^(?:{telling})')}), chr(10))"


def systems_sql(db: duckdb.DuckDBPyConnection, requests: str) -> str:
    """A row of `host` and COLUMNS for each site of the table `seen`."""
    for table in (_SOFTWARE, _STACKS, _VERDICTS):
        db.execute(f"DROP TABLE IF EXISTS {table.name}")
    db.execute(f"CREATE OR REPLACE TABLE signatures AS {_SIGNATURES.format(requests=requests)}")
    pairs = product(_identify_stacks(db).items(), _identify_software(db).items())
    rows = [(*weigh(stack, claim), stack_id, claim_id) for (stack, stack_id), (claim, claim_id) in pairs]
    db.from_arrow(_VERDICTS.batch(rows)).create(_VERDICTS.name)
    return f"""
        SELECT host, final.* EXCLUDE (telling, claim), verdicts.* EXCLUDE (stack, claim), tcp_signature
        FROM (SELECT host, ip, telling, first_telling FROM seen WHERE site) AS sites
        LEFT JOIN signatures USING (ip)
        LEFT JOIN stacks USING (tcp_signature)
        JOIN software AS final ON final.telling = sites.telling
        JOIN software AS own ON own.telling = sites.first_telling
        JOIN system_verdicts AS verdicts
            ON verdicts.stack = coalesce(stacks.stack, {_NO_STACK}) AND verdicts.claim = own.claim
    """


def _identify_software(db: duckdb.DuckDBPyConnection) -> dict[Claim, int]:
    """Make the table `software`, reading each distinct set of telling headers once."""
    claims: dict[Claim, int] = {}
    rows = []
    for telling in stream(db, "SELECT DISTINCT unnest([telling, first_telling]) FROM seen WHERE site"):
        fields = (line.partition(":") for line in telling.split("\n"))
        found = read_software((name, value.strip()) for name, _, value in fields)
        claim = claims.setdefault(Claim.of(found), len(claims))
        rows.append(
            (
                telling,
                found.vendor,
                found.product,
                found.version,
                found.front,
                found.origin,
                found.evidence,
                claim,
            )
        )
    db.from_arrow(_SOFTWARE.batch(rows)).create(_SOFTWARE.name)
    return claims


def _identify_stacks(db: duckdb.DuckDBPyConnection) -> dict[Stack | None, int]:
    """Make the table `stacks`, reading each distinct signature once."""
    stacks: dict[Stack | None, int] = {None: _NO_STACK}
    rows = [
        (text, stacks.setdefault(read_stack(Signature.parse(text)), len(stacks)))
        for text in stream(db, "SELECT DISTINCT tcp_signature FROM signatures")
    ]
    db.from_arrow(_STACKS.batch(rows)).create(_STACKS.name)
    return stacks
