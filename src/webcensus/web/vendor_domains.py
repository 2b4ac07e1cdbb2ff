"""Vendors' own domains, for the old question of what the makers of servers run themselves."""

from functools import cache
from pathlib import Path

from webcensus.rulefiles import read_rows
from webcensus.web.hosts import Selection


@cache
def vendor_domains() -> dict[str, list[str]]:
    rows = read_rows(Path(__file__).with_suffix(".tsv"))
    return {row["vendor"]: row["domains"].split() for row in rows}


def owned_by(names: Selection, vendor: str) -> Selection:
    domains = vendor_domains().get(vendor, [])
    return names.where(f"domain IN ({', '.join('?' * len(domains))})" if domains else "false", *domains)
