"""The version of TLS in which a site's front page came. We offer all, so it is the newest that the server has."""

from webcensus.facts.core.fact import fact
from webcensus.facts.core.observation import NotObserved, Observation


@fact(needs="tls", label="TLS version", none="(none)", version="2")
def tls_version(site: Observation) -> str | None:
    if site.connection.over_tls and not site.connection.tls_version:
        raise NotObserved("the archive does not say")
    return site.connection.tls_version
