"""Whether a name has an IPv6 address."""

from webcensus.facts.core.fact import fact
from webcensus.facts.core.observation import Observation


@fact(needs="dns", label="IPv6", version="1")
def ipv6(site: Observation) -> bool:
    return any(":" in address for address in site.addresses)
