"""What is wrong with a certificate chain whose issuer OpenSSL could not find.

OpenSSL gives one error for a private authority and for a server that forgot to send its intermediate certificate.
Browsers refuse the first. For the second they fetch the intermediate from a URL in the certificate, and go on.
"""

from datetime import UTC, datetime

UNKNOWN_ISSUER = "unknown_issuer"  # a reply's detail, until the chain has been seen
INCOMPLETE_CHAIN, UNTRUSTED = "incomplete_chain", "untrusted"


def chain_fault(pem: str, host: str, when: float) -> str:
    """The fault of a chain as it was sent, the server's own certificate first. `when` is in Unix time."""
    from cryptography import x509
    from cryptography.x509.oid import AuthorityInformationAccessOID

    try:
        own, *others = x509.load_pem_x509_certificates(pem.encode())
        access = own.extensions.get_extension_for_class(x509.AuthorityInformationAccess).value
        alternatives = own.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        issuer_sent = any(other.subject == own.issuer for other in others)
    except (
        ValueError,
        x509.InvalidVersion,
        x509.ExtensionNotFound,
        x509.DuplicateExtension,
        x509.UnsupportedGeneralNameType,
    ):
        return UNTRUSTED
    methods = {description.access_method for description in access}
    if issuer_sent or AuthorityInformationAccessOID.CA_ISSUERS not in methods:
        return UNTRUSTED
    # OpenSSL stopped at the missing issuer, so the dates and the name have not been checked.
    moment = datetime.fromtimestamp(when, UTC)
    if moment > own.not_valid_after_utc:
        return "expired"
    if moment < own.not_valid_before_utc:
        return "not_yet_valid"
    names = {name.lower() for name in alternatives.get_values_for_type(x509.DNSName)}
    names.update(map(str, alternatives.get_values_for_type(x509.IPAddress)))
    return INCOMPLETE_CHAIN if names & {host.strip("[]"), f"*.{host.partition('.')[2]}"} else "wrong_name"
