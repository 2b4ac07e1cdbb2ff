"""The fact `network`. A survey looks all its addresses up at once, since a database is read from end to end."""

from webcensus.facts.core.fact import fact
from webcensus.facts.core.observation import Location, Observation


@fact(needs="dns", label={"network": "Network", "country": "Country"}, version="1")
def network(site: Observation) -> Location:
    return site.location
