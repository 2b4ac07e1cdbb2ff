"""Who is answered, and what a browser may do with the answer."""

import base64
import hashlib
import ipaddress
import re
from collections.abc import Collection
from http import HTTPStatus

from starlette.datastructures import Headers

from webcensus.web.refusal import Refusal

_STYLE = re.compile(r"<style>(.*?)</style>", re.DOTALL)


def check_host(headers: Headers, allowed: Collection[str]) -> None:
    """A stranger's page can point its own name at this machine (DNS rebinding), but cannot forge the Host header."""
    name = re.sub(r":\d*\Z", "", headers.get("host", "")).strip("[]").lower().removesuffix(".")
    if name != "localhost" and name not in allowed:
        try:
            ipaddress.ip_address(name)
        except ValueError:
            message = (
                f"This explorer does not answer to “{name[:80]}”: start it with --allow-host for that name."
            )
            raise Refusal(HTTPStatus.MISDIRECTED_REQUEST, message) from None


def check_origin(headers: Headers) -> None:
    """Browsers say where a POST comes from. A request with neither header is a program's, which is no one's dupe."""
    if site := headers.get("sec-fetch-site"):
        ours = site in ("same-origin", "none")
    else:
        ours = "origin" not in headers or headers["origin"].partition("://")[2] == headers.get("host")
    if not ours:
        raise Refusal(
            HTTPStatus.FORBIDDEN, "This came from another site's page: use the explorer's own form."
        )


def response_headers(page: str = "") -> dict[str, str]:
    """The one inline style that is allowed is the report's, in the head of `page`."""
    inline = _STYLE.search(page.partition("</head>")[0])
    digest = (
        f" 'sha256-{base64.b64encode(hashlib.sha256(inline[1].encode()).digest()).decode()}'"
        if inline
        else ""
    )
    return {
        "Content-Security-Policy": (
            f"default-src 'none'; style-src 'self'{digest}; script-src 'self'; img-src data:; "
            "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
        ),
        "Cross-Origin-Opener-Policy": "same-origin",
        "Cross-Origin-Resource-Policy": "same-origin",
        "Referrer-Policy": "same-origin",  # under no-referrer, our own forms would come with `Origin: null`
        "X-Content-Type-Options": "nosniff",
        "X-DNS-Prefetch-Control": "off",
        "Cache-Control": "no-cache",
    }
