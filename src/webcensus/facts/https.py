"""The facts of how a site is reached: HTTPS, the versions of HTTP and TLS, HSTS and the certificate's issuer."""

import re
from functools import lru_cache
from typing import NamedTuple

from webcensus.facts.core.fact import fact, titled, with_labels
from webcensus.facts.core.observation import NotObserved, Observation
from webcensus.www import with_www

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


@fact(needs="tls", label="TLS version", none="(none)", version="2")
def tls_version(site: Observation) -> str | None:
    """That of the front page. We offer all, so it is the newest that the server has."""
    if site.connection.over_tls and not site.connection.tls_version:
        raise NotObserved("the archive does not say")
    return site.connection.tls_version


# Whether a site tells browsers to come back over HTTPS alone (RFC 6797).

_TOKEN = r"[\w!#$%&'*+.^`|~-]+"
_DIRECTIVE = re.compile(rf'({_TOKEN})(?:[ \t]*=[ \t]*({_TOKEN}|"(?:[^"\\]|\\.)*"))?', re.ASCII)
_HEADER = re.compile(rf"(?:[ \t;]*+{_DIRECTIVE.pattern}[ \t]*+(?:;|$))*+[ \t;]*", re.ASCII)
_QUOTING = re.compile(r'^"|"$|\\(.)')
_ADDRESS = re.compile(r"[\d.]+|.*:.*")


class _Policy(NamedTuple):
    lasts: bool
    covers_subdomains: bool


@lru_cache(maxsize=256)  # most sites send one of a few
def _policy_in(header: str) -> _Policy | None:
    """None for a header that browsers ignore: one fault of syntax, or a known directive twice, spoils all of it."""
    directives = _DIRECTIVE.findall(header) if _HEADER.fullmatch(header) else []
    ages = [_QUOTING.sub(r"\1", value) for name, value in directives if name.lower() == "max-age"]
    subdomains = [value for name, value in directives if name.lower() == "includesubdomains"]
    if len(ages) != 1 or not re.fullmatch("[0-9]+", ages[0]) or subdomains not in ([], [""]):
        return None
    return _Policy(bool(ages[0].strip("0")), bool(subdomains))


@fact(needs="headers", label="HSTS", version="2")
def hsts(site: Observation) -> bool:
    """Whether a browser that made this visit now holds a policy for the name, its `www.` or the host of its page.

    A redirect sets one too. A host's last sound header counts, and a max-age of 0 withdraws its policy.
    """
    policies = {host: policy for host, header in site.hsts_headers if (policy := _policy_in(header))}
    return any(
        own == host or (policy.covers_subdomains and own.endswith(f".{host}"))
        for host, policy in policies.items()
        if policy.lasts and not _ADDRESS.fullmatch(host)
        for own in (site.host, with_www(site.host), site.page_host)
    )


# The authority that issued the certificate of a site's front page, and the day on which that expires.

NO_AUTHORITY = "(not trusted)"
# One spelling of each one's organisation. These are published however few sites have them.
AUTHORITIES = (
    *("Let's Encrypt", "Google Trust Services", "ZeroSSL", "Amazon", "Sectigo Limited", "COMODO CA Limited"),
    *("DigiCert Inc", "GlobalSign nv-sa", "IdenTrust", "GoDaddy.com, Inc.", "Starfield Technologies, Inc."),
    *("Cloudflare, Inc.", "Microsoft Corporation", "Certainly", "cPanel, Inc.", "Entrust, Inc."),
    *("SSL Corporation", "Actalis S.p.A.", "GEANT Vereniging"),
)
_SPELLED_FORMS = "Co Ltd|Inc|LLC|Ltd|Limited|Corp|Corporation|GmbH|AG|NV SA|SA|SpA|BV"
_FORMS = {form.replace(" ", "").casefold(): form for form in _SPELLED_FORMS.split("|")}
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
@fact(needs="tls", label={"issuer": "Certificate authority"}, none="(none)", version="3")
def issuer(site: Observation) -> Issuer | None:
    """Anyone can write any authority's name into a certificate of their own making."""
    certificate = site.connection.certificate
    if not (site.connection.over_tls or site.connection.has_bad_certificate):
        return None
    if not (certificate and certificate.expires):
        raise NotObserved("the certificate was not kept, or cannot be read")
    is_own = certificate.validity in ("self_signed", "untrusted")
    name = NO_AUTHORITY if is_own else one_spelling(certificate.authority or NO_AUTHORITY)
    return Issuer(name, certificate.expires[:10])
