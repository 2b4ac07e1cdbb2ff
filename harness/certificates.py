"""A throwaway certificate authority, so that contenders can verify HTTPS on loopback."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

_ROOT, _INTERMEDIATE, _SERVER = "benchmark root", "benchmark authority", "benchmark server"


class Authority:
    """Signs chains like most on the web: RSA-2048, under an intermediate and a root. They last a day."""

    def __init__(self) -> None:
        self._keys = {name: rsa.generate_private_key(65537, 2048) for name in (_ROOT, _INTERMEDIATE, _SERVER)}
        may_sign = x509.BasicConstraints(ca=True, path_length=None)
        self.pem = self._sign(_ROOT, _ROOT, may_sign)
        self._intermediate = self._sign(_INTERMEDIATE, _ROOT, may_sign)

    def issue(self, hosts: Iterable[str], *more: x509.ExtensionType) -> bytes:
        """A certificate for the hosts, the intermediate and the key, in PEM. All its servers have one key."""
        names = x509.SubjectAlternativeName([x509.DNSName(host) for host in hosts])
        use = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
        private = self._keys[_SERVER].private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        return self._sign(_SERVER, _INTERMEDIATE, names, use, *more) + self._intermediate + private

    def _sign(self, subject: str, issuer: str, *extensions: x509.ExtensionType) -> bytes:
        now = datetime.now(UTC)
        key, signer = self._keys[subject].public_key(), self._keys[issuer]
        draft = (
            x509.CertificateBuilder()
            .subject_name(_named(subject))
            .issuer_name(_named(issuer))
            .public_key(key)
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(minutes=5))
            .not_valid_after(now + timedelta(days=1))
        )
        for extension in (
            *extensions,
            x509.SubjectKeyIdentifier.from_public_key(key),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
        ):
            draft = draft.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return draft.sign(signer, hashes.SHA256()).public_bytes(Encoding.PEM)


def _named(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])
