"""The certificate that one site shows."""

import contextlib
from dataclasses import dataclass

from cryptography import x509

from webcensus.net.messages import Origin, Purpose, Request
from webcensus.observe.browser import Web
from webcensus.observe.journal import Journal
from webcensus.outcomes import Outcome


@dataclass(frozen=True, slots=True)
class Certificate:
    """`validity` is the column `certificate` of `hosts`. The rest is None where it could not be read."""

    validity: str
    issuer: str | None = None
    subject: str | None = None
    issued: str | None = None
    expires: str | None = None
    names: tuple[str, ...] = ()


async def certificate_of(host: str, validity: str, journal: Journal, web: Web) -> Certificate:
    own = {
        request: reply for request, reply in journal.replies.items() if Origin.of(request.url).host == host
    }
    refused = next(
        (request for request, reply in own.items() if reply.failure is Outcome.BAD_CERTIFICATE), None
    )
    shown = (
        reply.certificate
        for request, reply in own.items()
        if reply.certificate and (refused is None or request.ip == refused.ip)
    )
    pem = next(shown, None)
    if pem is None and refused and all(reply.status != 429 for reply in own.values()):
        # libcurl keeps no certificate that it refused. robots.txt is the one path that is never forbidden.
        unverified = Request(Origin.of(refused.url).url("/robots.txt"), refused.ip, False, Purpose.ROBOTS)
        pem = (await web.get(unverified, 0.0)).certificate
    try:
        return _read(validity, pem) if pem else Certificate(validity)
    except (
        ValueError,
        x509.InvalidVersion,
    ):  # OpenSSL takes malformed certificates that this parser does not
        return Certificate(validity)


def _read(validity: str, pem: str) -> Certificate:
    parsed, names = x509.load_pem_x509_certificate(pem.encode()), []
    with contextlib.suppress(
        x509.ExtensionNotFound, x509.DuplicateExtension, x509.UnsupportedGeneralNameType
    ):
        alternatives = parsed.extensions.get_extension_for_class(x509.SubjectAlternativeName)
        names = alternatives.value.get_values_for_type(x509.DNSName)
    return Certificate(
        validity,
        parsed.issuer.rfc4514_string(),
        parsed.subject.rfc4514_string(),
        parsed.not_valid_before_utc.isoformat(),
        parsed.not_valid_after_utc.isoformat(),
        tuple(names),
    )
