"""The tables that more than one output shows. The CLI imports them at its start, so they import no DuckDB."""
