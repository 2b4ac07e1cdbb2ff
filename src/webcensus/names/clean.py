"""Turns a host, URL or Unicode name into the one spelling that the survey uses."""

import re

import idna

MAX_NAME = 253
MAX_LABEL = 63

_LABEL = r"(?!-)[a-z0-9-]{1,63}+(?<!-)"
_is_clean = re.compile(rf"(?:{_LABEL}\.)++(?![0-9]+\Z){_LABEL}").fullmatch
# Browsers end the host at a backslash too. Credentials count only after a scheme, or an e-mail
# address would pass for its domain.
_split_url = re.compile(r"(?:(?:[a-zA-Z][a-zA-Z0-9+-]*:)?//(?:[^/\\?#\s]*@)?)?([^/\\?#]*)").match
_is_address = re.compile(r"[0-9]{1,3}(?:\.[0-9]{1,3}){3}|\[?[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*\]?").fullmatch
_PORT = re.compile(r":[0-9]{0,5}\Z")
# What decoding leaves of bytes that are not UTF-8.
_UNDECODED = re.compile("[\ufffd\udc80-\udcff]")
_EMOJI = re.compile("[\u2190-\u2bff\U0001f000-\U0001faff]")


class InvalidName(ValueError):
    """Text that names no host. `reason` is a short phrase that stays the same between releases."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


def clean_name(text: str) -> str:
    """Return the lower-case ASCII host name of a host, `host:port`, URL or Unicode name."""
    if _is_clean(text) and len(text) <= MAX_NAME:
        return text
    parts = _split_url(text.strip())
    assert parts, "every part of the pattern is optional"
    host = _PORT.sub("", parts[1]) if ":" in parts[1] else parts[1]
    name = (host.lower() if host.isascii() else _to_ascii(host)).removesuffix(".")
    if _is_clean(name) and len(name) <= MAX_NAME:
        return name
    raise InvalidName(_fault(name))


def _to_ascii(host: str) -> str:
    if _UNDECODED.search(host):
        raise InvalidName("not UTF-8")
    try:
        mapped = idna.uts46_remap(host, std3_rules=False)
        if " " in mapped:
            raise InvalidName("white space")
        # Only the labels that need it are encoded, because registries hold xn-- labels that strict IDNA refuses.
        return ".".join(label if label.isascii() else _encode_label(label) for label in mapped.split("."))
    except idna.IDNAError:
        raise InvalidName("not a valid Unicode name") from None


def _encode_label(label: str) -> str:
    if len(label) > MAX_LABEL:  # checked first, as encoding takes quadratic time
        raise InvalidName("label too long")
    # Emoji are outside IDNA 2008, yet are registered and open in browsers, so they are checked as if
    # they were letters. Other symbols stay refused: curly quotes and dashes are a word processor's work.
    idna.check_label(_EMOJI.sub("a", label))
    return "xn--" + label.encode("punycode").decode("ascii")


def _fault(name: str) -> str:
    """Say why a name is not clean, by the cause that its owner would recognise first."""
    labels = name.split(".")
    if not name:
        return "empty"
    if _is_address(name):
        return "IP address"
    if re.search(r"\s", name):
        return "white space"
    if re.search(r".@.", name):
        return "e-mail address"
    if "*" in name:
        return "wildcard"
    if "_" in name:
        return "underscore"
    if re.search(r"[^a-z0-9.-]", name):
        return "forbidden character"
    if len(labels) == 1:
        return "single label"
    if "" in labels:
        return "empty label"
    if len(name) > MAX_NAME:
        return "name too long"
    if any(len(label) > MAX_LABEL for label in labels):
        return "label too long"
    if labels[-1].isdigit():
        return "numeric last label"
    return "hyphen at the edge of a label"


def clean_suffix(text: str) -> str:
    """Like `clean_name`, for a name that stands for all under it: `gov.uk`, `.uk`, `*.uk` or `uk`."""
    bare = text.strip().removeprefix("*").removeprefix(".")
    try:
        return clean_name(bare)
    except InvalidName:
        if not bare.rstrip(".").replace("-", "").isalnum():
            raise
        return clean_name(f"x.{bare}").removeprefix("x.")
