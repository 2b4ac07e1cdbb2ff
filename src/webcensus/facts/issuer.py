"""The authority that issued the certificate of a site's front page, and the day on which that expires."""

from typing import NamedTuple

from webcensus.facts.core.fact import fact, titled
from webcensus.facts.core.observation import NotObserved, Observation

NO_AUTHORITY = "(not trusted)"
# As they spell their organisations. These are published however few sites have them.
AUTHORITIES = (
    *(
        "Let's Encrypt",
        "Google Trust Services",
        "Google Trust Services LLC",
        "ZeroSSL",
        "ZeroSSL GmbH",
        "Amazon",
    ),
    *(
        "Sectigo Limited",
        "COMODO CA Limited",
        "DigiCert Inc",
        "DigiCert, Inc.",
        "GlobalSign nv-sa",
        "IdenTrust",
    ),
    *(
        "GoDaddy.com, Inc.",
        "Starfield Technologies, Inc.",
        "Cloudflare, Inc.",
        "Microsoft Corporation",
        "Certainly",
    ),
    *(
        "cPanel, Inc.",
        "cPanel, LLC",
        "Entrust, Inc.",
        "SSL Corporation",
        "Actalis S.p.A.",
        "GEANT Vereniging",
    ),
)


class Issuer(NamedTuple):
    issuer: str
    certificate_expires: str


@titled(certificate_expires="Certificate expires")
@fact(needs="tls", label={"issuer": "Certificate authority"}, none="(none)", version="1")
def issuer(site: Observation) -> Issuer | None:
    """Anyone can write any authority's name into a certificate of their own making."""
    certificate = site.connection.certificate
    if not site.connection.over_tls:
        return None
    if not (certificate and certificate.expires):
        raise NotObserved("the certificate was not kept, or cannot be read")
    is_own = certificate.validity in ("self_signed", "untrusted")
    return Issuer(NO_AUTHORITY if is_own else certificate.authority or NO_AUTHORITY, certificate.expires[:10])
