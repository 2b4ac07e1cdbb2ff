"""Vendors' own domains, for the old question of what the makers of servers run themselves."""

from functools import cache
from importlib.resources import files

from webcensus.web.hosts import Selection


@cache
def vendor_domains() -> dict[str, list[str]]:
    lines = files("webcensus.web").joinpath("vendor_domains.tsv").read_text("utf-8").splitlines()
    rows = (line.split("\t") for line in lines if not line.startswith("#"))
    return {vendor: domains.split() for vendor, domains in rows}


def owned_by(names: Selection, vendor: str) -> Selection:
    domains = vendor_domains().get(vendor, [])
    return names.where(f"domain IN ({', '.join('?' * len(domains))})" if domains else "false", *domains)
