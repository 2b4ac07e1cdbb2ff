"""The authority that issued the certificate of a site's front page, and the day on which that expires."""

import re
from functools import lru_cache
from typing import NamedTuple

from webcensus.facts.core.fact import fact, titled
from webcensus.facts.core.observation import NotObserved, Observation

NO_AUTHORITY = "(not trusted)"
# One spelling of each one's organisation. These are published however few sites have them.
AUTHORITIES = (
    *("Let's Encrypt", "Google Trust Services", "ZeroSSL", "Amazon", "Sectigo Limited", "COMODO CA Limited"),
    *("DigiCert Inc", "GlobalSign nv-sa", "IdenTrust", "GoDaddy.com, Inc.", "Starfield Technologies, Inc."),
    *("Cloudflare, Inc.", "Microsoft Corporation", "Certainly", "cPanel, Inc.", "Entrust, Inc."),
    *("SSL Corporation", "Actalis S.p.A.", "GEANT Vereniging"),
)
_FORMS = {
    form.replace(" ", "").casefold(): form
    for form in (
        "Co Ltd",
        "Inc",
        "LLC",
        "Ltd",
        "Limited",
        "Corp",
        "Corporation",
        "GmbH",
        "AG",
        "NV SA",
        "SA",
        "SpA",
        "BV",
    )
}
_LEGAL_FORM = re.compile(rf"[ ,]+({'|'.join('[-/., ]*'.join(form) for form in _FORMS)})\.?$", re.IGNORECASE)


def _essence(organisation: str) -> str:
    return _letters(_LEGAL_FORM.sub("", organisation))


def _letters(text: str) -> str:
    return re.sub(r"\W", "", text).casefold()


_USUAL_SPELLINGS = {_essence(name): name for name in AUTHORITIES}


@lru_cache(maxsize=256)
def one_spelling(organisation: str) -> str:
    """An authority's certificates differ in how they write its legal form. One that we do not know keeps that form."""
    name = " ".join(organisation.split())
    return _USUAL_SPELLINGS.get(_essence(name)) or _LEGAL_FORM.sub(
        lambda form: f" {_FORMS.get(_letters(form[1]), form[1])}", name
    )


class Issuer(NamedTuple):
    issuer: str
    certificate_expires: str


@titled(certificate_expires="Certificate expires")
@fact(needs="tls", label={"issuer": "Certificate authority"}, none="(none)", version="2")
def issuer(site: Observation) -> Issuer | None:
    """Anyone can write any authority's name into a certificate of their own making."""
    certificate = site.connection.certificate
    if not site.connection.over_tls:
        return None
    if not (certificate and certificate.expires):
        raise NotObserved("the certificate was not kept, or cannot be read")
    is_own = certificate.validity in ("self_signed", "untrusted")
    name = NO_AUTHORITY if is_own else one_spelling(certificate.authority or NO_AUTHORITY)
    return Issuer(name, certificate.expires[:10])
