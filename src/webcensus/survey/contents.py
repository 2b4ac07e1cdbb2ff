"""What only a survey sees."""

import duckdb


def settle(db: duckdb.DuckDBPyConnection) -> None:
    """Update `content`, `category` and `evidence` in the table `seen`."""
