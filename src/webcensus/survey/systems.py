"""What each site runs: its software from its headers, and its home address's operating system."""

import duckdb
import pyarrow as pa

from webcensus.identify.software import TELLING_HEADERS, read_software
from webcensus.store.database import literal, stream
from webcensus.store.tables import Table

COLUMNS = ("vendor", "product", "version", "os")

_SOFTWARE = Table("software", pa.schema(dict.fromkeys(["telling", *COLUMNS], pa.string())))


def telling_sql(headers: str) -> str:
    """The headers that the rules look at, without the values that differ from one request to the next."""
    telling = "|".join(f"{name}:{'.*' if by_value else ''}" for name, by_value in TELLING_HEADERS.items())
    return f"array_to_string(regexp_extract_all({headers}, {literal(f'(?m)^(?:{telling})')}), chr(10))"


def systems_sql(db: duckdb.DuckDBPyConnection) -> str:
    """A row of `host` and COLUMNS for each site of the table `seen`."""
    _identify_software(db)
    return "SELECT host, software.* EXCLUDE (telling) FROM seen JOIN software USING (telling) WHERE site"


def _identify_software(db: duckdb.DuckDBPyConnection) -> None:
    """Make the table `software`, reading each distinct set of telling headers once."""
    rows = []
    for telling in stream(db, "SELECT DISTINCT telling FROM seen WHERE site"):
        fields = (line.partition(":") for line in telling.split("\n"))
        software = read_software((name, value.strip()) for name, _, value in fields)
        rows.append((telling, software.vendor, software.product, software.version, software.os))
    db.from_arrow(_SOFTWARE.batch(rows)).create(_SOFTWARE.name)
