"""The certificates in a handshake's message, in each form that a server can send it."""

import ssl
import zlib

import pytest
from pycurl import INFOTYPE_SSL_DATA_IN

from webcensus.net.tls_log import TlsLog

CHAIN = [b"the server's own" * 40, b"the intermediate" * 50]


def sized(data):
    return len(data).to_bytes(3) + data


TLS_12 = sized(b"".join(map(sized, CHAIN)))
TLS_13 = b"\0" + sized(b"".join(sized(certificate) + b"\0\4ocsp" for certificate in CHAIN))
MESSAGES = {
    "1.2": b"\x0b" + sized(TLS_12),
    "1.3": b"\x0b" + sized(TLS_13),
    "compressed": b"\x19" + sized(b"\0\1" + len(TLS_13).to_bytes(3) + sized(zlib.compress(TLS_13))),
}


@pytest.mark.parametrize("with_chain", [False, True])
@pytest.mark.parametrize("form", MESSAGES)
def test_the_certificates_are_given_once(form, with_chain):
    log = TlsLog()
    log.read(INFOTYPE_SSL_DATA_IN, MESSAGES[form])
    wanted = "".join(map(ssl.DER_cert_to_PEM_cert, CHAIN if with_chain else CHAIN[:1]))
    assert log.take_certificates(with_chain=with_chain) == wanted
    assert log.take_certificates(with_chain=with_chain) is None
