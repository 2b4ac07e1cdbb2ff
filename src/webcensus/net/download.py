"""One file from a URL that the user chose. It is no part of a survey, so no guard, pacing or robots.txt applies."""

import os
from typing import IO

import certifi
import pycurl

from webcensus.errors import InputError, RunError
from webcensus.version import __version__

_WEB = pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS


def download(url: str, file: IO[bytes], *, max_bytes: int, seconds: float) -> None:
    if not url.lower().startswith(("http://", "https://")):
        raise InputError(f"{url} is no web address: give one that starts with https:// or http://")
    received = 0
    full: OSError | None = None

    def write(data: bytes) -> int:
        """libcurl ends the transfer if this returns anything but the length of `data`."""
        nonlocal received, full
        received += len(data)
        try:
            return file.write(data) if received <= max_bytes else 0
        except OSError as error:
            full = error
            return 0

    options = {
        pycurl.URL: os.fsencode(url),
        pycurl.USERAGENT: f"webcensus/{__version__}",
        pycurl.CAINFO: certifi.where(),
        pycurl.FOLLOWLOCATION: True,
        pycurl.MAXREDIRS: 5,
        pycurl.REDIR_PROTOCOLS: pycurl.PROTO_HTTPS if url.lower().startswith("https") else _WEB,
        pycurl.FAILONERROR: True,
        pycurl.TIMEOUT_MS: max(1, round(seconds * 1000)),
        pycurl.WRITEFUNCTION: write,
        # Python sees Ctrl-C only when libcurl calls back, which it does for this even while nothing arrives.
        pycurl.NOPROGRESS: False,
        pycurl.XFERINFOFUNCTION: lambda *_: 0,
    }
    curl = pycurl.Curl()
    try:
        for option, value in options.items():
            curl.setopt(option, value)
        curl.perform()
    except pycurl.error as error:
        if full:
            raise full from None
        if received > max_bytes:
            raise RunError(f"{url} is larger than {max_bytes:,} bytes: check the URL") from None
        if error.args[0] == pycurl.E_OPERATION_TIMEDOUT:
            raise RunError(f"{url} took more than {seconds:g} s: try again, or raise --timeout") from None
        raise RunError(f"cannot fetch {url} ({curl.errstr()}): check the URL and the connection") from None
    finally:
        curl.close()
