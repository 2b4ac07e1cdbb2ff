"""pycurl, loaded so that its OpenSSL talks to servers without RFC 5746, as browsers do.

libcurl has no option for that. OpenSSL reads its configuration once, as pycurl is imported.
"""

import os
from pathlib import Path

_USERS_OWN = "OPENSSL_CONF" in os.environ
os.environ.setdefault("OPENSSL_CONF", str(Path(__file__).with_name("openssl.cnf")))

import pycurl  # noqa: E402

if not _USERS_OWN:
    del os.environ["OPENSSL_CONF"]

__all__ = ["pycurl"]
