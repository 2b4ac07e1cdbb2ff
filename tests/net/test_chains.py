from datetime import UTC, datetime

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ed25519
from cryptography.hazmat.primitives.serialization import Encoding

from webcensus.observe.visit.browser import chain_fault

KEY, ACCESS = ed25519.Ed25519PrivateKey.generate(), x509.AuthorityInformationAccessOID


def year(number):
    return datetime(number, 1, 1, tzinfo=UTC)


def pem(subject, issuer, access=ACCESS.CA_ISSUERS, url="http://issuer.invalid/"):
    names = [x509.Name.from_rfc4514_string(f"CN={it}") for it in (issuer, subject)]
    draft = x509.CertificateBuilder(*names, KEY.public_key(), 1, year(2020), year(2022))
    draft = draft.add_extension(x509.SubjectAlternativeName([x509.DNSName("*.A.test")]), critical=False)
    if access:
        where = x509.AccessDescription(access, x509.UniformResourceIdentifier(url))
        draft = draft.add_extension(x509.AuthorityInformationAccess([where]), critical=False)
    return draft.sign(KEY, None).public_bytes(Encoding.PEM).decode()


OWN = pem("site", "middle")
CHAINS = {
    "alone": (OWN, "www.a.test", 2021, "incomplete_chain"),
    "with the wrong intermediate": (OWN + pem("other", "root"), "www.a.test", 2021, "incomplete_chain"),
    "with its intermediate": (OWN + pem("middle", "root"), "www.a.test", 2021, "untrusted"),
    "no word of its issuer": (pem("site", "middle", None), "www.a.test", 2021, "untrusted"),
    "OCSP alone": (pem("site", "middle", ACCESS.OCSP), "www.a.test", 2021, "untrusted"),
    **{
        url: (pem("site", "middle", url=url), "www.a.test", 2021, "untrusted")
        for url in (
            "ldap:///CN=Firm,CN=AIA",
            "file://pki/ca.crt",
            "http://pki/ca.crt",
            "http://pki.firm.local/ca.crt",
        )
    },
    "another site's": (OWN, "a.test", 2021, "wrong_name"),
    "too deep for the wildcard": (OWN, "x.www.a.test", 2021, "wrong_name"),
    "old": (OWN, "www.a.test", 2023, "expired"),
    "early": (OWN, "www.a.test", 2019, "not_yet_valid"),
    "unreadable": ("nonsense", "www.a.test", 2021, "untrusted"),
}


@pytest.mark.parametrize("case", CHAINS)
def test_a_chain_is_incomplete_only_where_a_browser_could_mend_it(case):
    chain, host, when, fault = CHAINS[case]
    assert chain_fault(chain, host, year(when).timestamp()) == fault
