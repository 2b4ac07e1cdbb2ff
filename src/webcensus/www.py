"""A name and its `www.` usually show one site. Each rule about that stands here, for Python and for SQL."""

_WWW = "www."


def with_www(host: str) -> str:
    return _WWW + host


def without_www(host: str) -> str:
    return host.removeprefix(_WWW)


def with_www_sql(host: str) -> str:
    return f"('{_WWW}' || {host})"


def has_www_sql(host: str) -> str:
    return f"starts_with({host}, '{_WWW}')"


def without_www_sql(host: str) -> str:
    return f"if({has_www_sql(host)}, {host}[{len(_WWW) + 1}:], {host})"


# For a row with a `host` and a `domain`: whether that is the domain's own name, and no sub-domain.
NAMES_ITS_DOMAIN = f"host IN (domain, {with_www_sql('domain')})"
