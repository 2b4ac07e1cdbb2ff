"""How a site is reached: whether over HTTPS, and in which version of HTTP."""

import re

from webcensus.facts.core.fact import fact, with_labels
from webcensus.facts.core.observation import NotObserved, Observation

_HTTP_3 = re.compile(r"(?:^|,)\s*h3\s*=")  # drafts such as h3-29 are spoken by no browser
_REFUSALS = (403, 408, 429)  # these may be meant for us, and not for every visitor


@with_labels(
    https={
        "forced": "Forced",
        "offered": "Offered",
        "bad_certificate": "Bad certificate",
        "none": "Not offered",
    }
)
@fact(needs="tls", label="HTTPS", version="2")
def https(site: Observation) -> str:
    """Whether the name offers HTTPS, with a valid certificate, and leaves its visitors no other way."""
    connection, plain = site.connection, site.connection.plain
    if connection.has_bad_certificate:
        return "bad_certificate"
    if connection.offers_https is None:
        raise NotObserved("HTTPS was not tried, or failed in a way that may pass")
    if not connection.offers_https:
        return "none"
    if plain is None:
        return "offered"
    if plain.is_closed or (plain.location or "").lower().startswith("https:"):
        return "forced"
    if plain.status is None or plain.status in _REFUSALS or plain.status >= 500:
        raise NotObserved("the request without TLS showed nothing")
    return "offered"


@fact(needs="tls", label="HTTP version", version="2")
def http_version(site: Observation) -> str:
    """The newest that a site offers. We speak up to HTTP/2, and take HTTP/3 on the site's word."""
    connection = site.connection
    if connection.over_tls and any(map(_HTTP_3.search, site.headers.get_all("alt-svc"))):
        return "HTTP/3"
    is_archived = connection.over_tls and not connection.tls_version
    if not connection.http_version or (is_archived and connection.http_version < "HTTP/2"):
        raise NotObserved("whoever fetched the page may not have offered HTTP/2")
    return connection.http_version


FACTS = (http_version, https)  # in the order of their columns in `hosts`
