"""Finding a forgotten name of which only the hash is known."""

import datetime

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from webcensus.erasures import Erasure, is_stand_in
from webcensus.names.stand_ins import Eraser, StandIns

LONG = f"jane-{'x' * 40}.test"  # in a certificate its length is the digit 2
NAMES = ["jane.test", "xn--jne-qla.test", LONG]
ERASER = Eraser(Erasure(name, "key").entry for name in NAMES)


@pytest.mark.parametrize(
    "text",
    [
        "<a href=//WWW.Jane.Test./cv>",
        "mailto:doe@jane.test",
        "?next=https%253A%252F%252Fjane%252Etest",
        r'"see\njane\.test"',
        "_dmarc.jane.test",
        "请看jane.test谢谢",
        "«jäne.test»",
    ],
)
def test_a_mention_gets_the_stand_in_that_forget_gives(text):
    assert text != ERASER.text(text) == StandIns(NAMES, "key").text(text)
    assert ERASER.content(text.encode()) == ERASER.text(text).encode()


def test_other_names_and_bytes_stay():
    page = b"\xe9 mary-jane.test jane.testing maryjane.test jane.test.example"
    assert ERASER.content(page) == page


def test_a_shared_certificate_loses_the_names():
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    subject = x509.Name.from_rfc4514_string("CN=shop.test")
    names = x509.SubjectAlternativeName(map(x509.DNSName, ["shop.test", LONG, "*.jane.test"]))
    made = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now, now).add_extension(
        names, False
    )
    pem = made.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()
    [left] = x509.load_pem_x509_certificate(ERASER.certificates(pem).encode()).extensions
    assert [name.value.strip("*.-") for name in left.value] == ["shop.test", "", ""]


def test_each_stand_in_is_known_and_no_real_name():
    assert all(is_stand_in("www." + StandIns(NAMES, str(key)).of("jane.test")) for key in range(200))
    assert not any(map(is_stand_in, ["forgotten-masterpieces.test", "forgotten-realms2.test"]))
