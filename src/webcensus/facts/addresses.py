"""The facts of a name's addresses. A survey looks all of them up at once, since a database is read from end to end."""

from webcensus.facts.core.fact import fact
from webcensus.facts.core.observation import Location, Observation


@fact(needs="dns", label={"network": "Network", "country": "Country"}, version="1")
def network(site: Observation) -> Location:
    return site.location


@fact(needs="dns", label="IPv6", version="1")
def ipv6(site: Observation) -> bool:
    return any(":" in address for address in site.addresses)
