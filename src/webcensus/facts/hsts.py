"""Whether a site tells browsers to come back over HTTPS alone (RFC 6797)."""

import re

from webcensus.facts.core.fact import fact
from webcensus.facts.core.observation import Observation

_LASTING = re.compile(r'(?:^|;)\s*max-age\s*=\s*"?0*[1-9]\d*"?\s*(?:[;,]|$)', re.IGNORECASE)


@fact(needs="headers", label="HSTS", version="1")
def hsts(site: Observation) -> bool:
    """Browsers heed the first such header, and only over valid HTTPS. A max-age of 0 withdraws the policy."""
    return site.secure and bool(_LASTING.search(site.headers.get("strict-transport-security", "")))
