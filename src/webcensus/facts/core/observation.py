"""What came back for one name, as a fact's function sees it."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from webcensus.facts.category.read import Page


class DomainRecords(NamedTuple):
    ns: list[str] | None = None
    ds: list[str] | None = None
    mx: list[str] | None = None
    spf: list[str] | None = None
    dmarc: list[str] | None = None


RECORD_KINDS = DomainRecords._fields


class NotObserved(AttributeError):
    """The survey does not hold this part of an observation, as an archive holds no DNS answers."""


class Location(NamedTuple):
    asn: int | None
    network: str | None
    """`AS13335 Cloudflare, Inc.`, or the address block where no network is known at all."""
    country: str | None


@dataclass(frozen=True, slots=True)
class Certificate:
    """`validity` is the column `certificate` of `hosts`. The rest is None where it could not be read."""

    validity: str
    issuer: str | None = None
    subject: str | None = None
    issued: str | None = None
    expires: str | None = None
    names: tuple[str, ...] = ()
    authority: str | None = None
    """The issuer's organisation, or else its common name."""


@lru_cache(maxsize=64)  # the sites of one server often share theirs
def read_certificate(validity: str, pem: str | None) -> Certificate:
    from cryptography import x509

    names, subject = [], None
    try:
        parsed = x509.load_pem_x509_certificate((pem or "").encode())
        with contextlib.suppress(ValueError):  # text in Latin-1 costs only the part that has it
            subject = parsed.subject.rfc4514_string()
        with contextlib.suppress(
            ValueError, x509.ExtensionNotFound, x509.DuplicateExtension, x509.UnsupportedGeneralNameType
        ):
            alternatives = parsed.extensions.get_extension_for_class(x509.SubjectAlternativeName)
            names = alternatives.value.get_values_for_type(x509.DNSName)
        authorities = [
            *parsed.issuer.get_attributes_for_oid(x509.NameOID.ORGANIZATION_NAME),
            *parsed.issuer.get_attributes_for_oid(x509.NameOID.COMMON_NAME),
        ]
        return Certificate(
            validity,
            parsed.issuer.rfc4514_string(),
            subject,
            parsed.not_valid_before_utc.isoformat(),
            parsed.not_valid_after_utc.isoformat(),
            tuple(names),
            str(authorities[0].value) if authorities else None,
        )
    except (ValueError, x509.InvalidVersion):
        return Certificate(validity)  # OpenSSL takes malformed certificates that this parser does not


class Plain(NamedTuple):
    """What the name's own `/` gave without TLS. With neither a status nor a closed port, we cannot tell."""

    is_closed: bool = False
    status: int | None = None
    location: str | None = None


class Connection(NamedTuple):
    """How a site's front page came. None stands where the survey does not hold something."""

    over_tls: bool
    tls_version: str | None
    http_version: str | None
    certificate: Certificate | None
    has_bad_certificate: bool
    """Whether the name, or the host that it led to, showed one."""
    offers_https: bool | None
    """Whether the name itself does. A page over HTTPS at the end of its redirects does not show that."""
    plain: Plain | None
    """It is there with `--ask http`."""


class Records:
    """A registered domain's DNS records. Asking for a type whose look-up failed means that we could not tell."""

    def __init__(self, found: Mapping[str, Sequence[str] | None]) -> None:
        self._found = found

    def __getitem__(self, kind: str) -> Sequence[str]:
        if kind.lower() not in RECORD_KINDS:
            raise KeyError(f"{kind} is none of {', '.join(RECORD_KINDS)}")
        if (values := self._found.get(kind.lower())) is None:
            raise NotObserved(f"the {kind} records were not observed")
        return values


class Headers(Mapping[str, str]):
    """A response's headers. A name in any letter case gives its first value, and `get_all` gives every one."""

    def __init__(self, text: str) -> None:
        self.text = text  # a line `name: value` for each header, with the name in lower case

    def get_all(self, name: str) -> list[str]:
        return [rest.partition("\n")[0] for rest in f"\n{self.text}".split(f"\n{name.lower()}: ")[1:]]

    def __getitem__(self, name: str) -> str:
        _, found, rest = f"\n{self.text}".partition(f"\n{name.lower()}: ")
        if not found:
            raise KeyError(name)
        return rest.partition("\n")[0]

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(line.partition(": ")[0] for line in self.text.split("\n") if line))

    def __len__(self) -> int:
        return sum(1 for _ in self)


class Observation:
    """What came back for one name, with no verdict. A fact sees the parts that it needs, and those above them."""

    # needs="domain"
    domain: str
    records: Records
    # needs="dns"
    host: str
    addresses: tuple[str, ...]
    """The IPv4 and IPv6 addresses. The first is the name's home."""
    # needs="headers"
    url: str
    """Where the visit ended."""
    status: int | None
    headers: Headers
    secure: bool
    """Whether these headers came over HTTPS with a valid certificate."""
    # needs="tls"
    certificate: Certificate | None
    # needs="page"
    title: str | None
    text: str
    """What a visitor reads on the page and in its frames."""
    body: bytes

    # These are for the built-in facts. They are known only once a survey has all the visits of an address.
    location: Location
    signature: str | None
    first_headers: Headers
    page_host: str
    """Where the page that counts for the name came from. Without one, it is the name."""
    hsts_headers: Sequence[tuple[str, str]]
    """In order, the host and first Strict-Transport-Security header of each response that a browser would trust."""

    # These are for the built-in facts that need the certificate or the page.
    connection: Connection
    pages: Sequence["Page"]
    """The parsed front page, and then the pages in its frames."""
    redirects: Sequence[Headers] = ()
    """Of each response in the site's domain that led on towards the front page, in order."""

    def __init__(self, **observed: Any) -> None:
        self.__dict__ = observed

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            kind = NotObserved if name in Observation.__annotations__ else AttributeError
            raise kind(f"the observation has no {name}", name=name)
