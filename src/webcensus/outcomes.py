"""What became of a name: the stage at which it ended, a stable reason, and whether that is a verdict."""

from enum import StrEnum
from typing import Self

VERDICT, INCONCLUSIVE = False, True


class Outcome(StrEnum):
    """The values are stored in survey folders: add new ones, never respell one."""

    stage: str
    could_not_tell: bool
    meaning: str

    def __new__(cls, value: str, stage: str = "", could_not_tell: bool = False, meaning: str = "") -> Self:
        member = str.__new__(cls, value)
        member._value_ = value
        member.stage, member.could_not_tell, member.meaning = stage, could_not_tell, meaning
        return member

    OK = "ok", "page", VERDICT, "the front page, or a redirect to another site, was read"
    NOT_SAMPLED = "not_sampled", "sample", VERDICT, "others on its address stand for it"
    PENDING = "pending", "run", INCONCLUSIVE, "the run has not come to it yet"

    NXDOMAIN = "nxdomain", "dns", VERDICT, "the name does not exist"
    NO_ADDRESS = "no_address", "dns", VERDICT, "the name exists and has no A or AAAA record"
    DANGLING_CNAME = "dangling_cname", "dns", VERDICT, "its CNAME leads to a name that does not exist"
    CNAME_LOOP = "cname_loop", "dns", VERDICT, "its CNAMEs lead in a circle"
    LAME = "lame", "dns", VERDICT, "its name servers failed at every try, while the resolver's controls held"
    DNS_SERVFAIL = "dns_servfail", "dns", INCONCLUSIVE, "the resolver answered SERVFAIL at every try"
    DNS_TIMEOUT = "dns_timeout", "dns", INCONCLUSIVE, "the resolver did not answer for this name"
    DNS_ERROR = (
        "dns_error",
        "dns",
        INCONCLUSIVE,
        "the resolver refused the query, gave a referral, or was unreadable",
    )
    WILDCARD = "wildcard", "dns", INCONCLUSIVE, "it has the address that a made-up name under its suffix has"

    EXCLUDED = "excluded", "guard", INCONCLUSIVE, "the name, its CNAME or its address is in `--exclude`"
    OUT_OF_RANGE = "out_of_range", "guard", INCONCLUSIVE, "the address is outside `--within`"
    PRIVATE_ADDRESS = "private_address", "guard", VERDICT, "the address is not on the public Internet"

    REFUSED = "refused", "connect", VERDICT, "the connection was refused"
    CONNECT_TIMEOUT = "connect_timeout", "connect", VERDICT, "no connection, again on a later try"
    UNREACHABLE = "unreachable", "connect", VERDICT, "a router said that the address cannot be reached"
    NO_ROUTE = "no_route", "connect", INCONCLUSIVE, "this machine has no route there, as with no IPv6"
    LOCAL_FAULT = (
        "local_fault",
        "connect",
        INCONCLUSIVE,
        "this machine ran out of descriptors, ports or memory",
    )
    ADDRESS_STALLED = (
        "address_stalled",
        "connect",
        INCONCLUSIVE,
        "the address stopped answering for all its names",
    )

    BANNED = "banned", "control", INCONCLUSIVE, "its server or network shut us out, as a control showed"
    OUTAGE = "outage", "control", INCONCLUSIVE, "our own link, firewall or proxy was in the way"
    ALL_FORBIDDEN = (
        "all_forbidden",
        "control",
        INCONCLUSIVE,
        "its server turned down nearly every name, so we may have been banned from the start",
    )
    STOPPED_ANSWERING = (
        "stopped_answering",
        "control",
        INCONCLUSIVE,
        "it answered earlier in the survey, and failed at a later try",
    )

    TLS_FAILED = "tls_failed", "tls", VERDICT, "the TLS handshake failed"
    BAD_CERTIFICATE = "bad_certificate", "tls", VERDICT, "the certificate is not valid for the name"

    TIMEOUT = "timeout", "http", VERDICT, "connected, and no response came, again on a later try"
    NO_RESPONSE = "no_response", "http", VERDICT, "the server closed the connection without a response"
    NOT_HTTP = "not_http", "http", VERDICT, "what answered does not speak HTTP"
    NO_BODY = "no_body", "http", INCONCLUSIVE, "a 2xx response broke off before any of its page came"
    THROTTLED = "throttled", "http", INCONCLUSIVE, "429, or the address kept asking us to slow down"
    TOO_SLOW = "too_slow", "http", INCONCLUSIVE, "the visit used up its time before the last redirect"

    ROBOTS_DISALLOWED = "robots_disallowed", "robots", INCONCLUSIVE, "robots.txt forbids the front page"
    ROBOTS_UNREAD = (
        "robots_unread",
        "robots",
        INCONCLUSIVE,
        "robots.txt hung or broke off, so no page was asked for",
    )
    ROBOTS_ERROR = "robots_error", "robots", INCONCLUSIVE, "robots.txt answered 5xx, so no page was asked for"
    ORIGIN_BROKEN = (
        "origin_broken",
        "robots",
        VERDICT,
        "for robots.txt, a CDN answered that the site behind it is broken, so no page was asked for",
    )

    REDIRECT_LOOP = "redirect_loop", "page", VERDICT, "its redirects go in a circle or past the cap"
    BAD_REDIRECT = "bad_redirect", "page", VERDICT, "a redirect with no usable target"
    BOT_WALL = (
        "bot_wall",
        "page",
        INCONCLUSIVE,
        "a challenge, a firewall or a consent wall answered in place of the site",
    )
    UNREADABLE = "unreadable", "page", INCONCLUSIVE, "our own reading of its page failed"
    NOT_RENDERED = (
        "not_rendered",
        "page",
        INCONCLUSIVE,
        "in the browser it hung, crashed or reloaded, or stayed empty after a request of its was turned down",
    )
    NOT_READ_AGAIN = (
        "not_read_again",
        "page",
        INCONCLUSIVE,
        "the rules have changed, and its page is erased or was not kept",
    )
    CRAWL_BROKE_OFF = "crawl_broke_off", "crawl", INCONCLUSIVE, "the site stopped answering during its crawl"
    NOT_ARCHIVED = "not_archived", "page", INCONCLUSIVE, "the archive does not hold its front page"
    NOT_SHOWN = "not_shown", "run", INCONCLUSIVE, "no page came, and a public explorer does not say why"


# What a resolver gives for a lame domain. A refusal is its own decision, and says nothing of the name.
UNANSWERED = frozenset({Outcome.DNS_SERVFAIL, Outcome.DNS_TIMEOUT})
RESOLVER_TROUBLE = UNANSWERED | {Outcome.DNS_ERROR}

INCONCLUSIVE_OUTCOMES = frozenset(outcome for outcome in Outcome if outcome.could_not_tell)

GUARDED = frozenset(outcome for outcome in Outcome if outcome.stage == "guard")

# What a check puts in the place of a visit's own outcome.
DOUBTED = frozenset(outcome for outcome in Outcome if outcome.stage == "control")

# Failures that a later try may not meet again.
PASSING = RESOLVER_TROUBLE | {
    Outcome.LAME,
    Outcome.CONNECT_TIMEOUT,
    Outcome.UNREACHABLE,
    Outcome.LOCAL_FAULT,
    Outcome.ADDRESS_STALLED,
    Outcome.TIMEOUT,
    Outcome.NO_RESPONSE,
    Outcome.NO_BODY,
    Outcome.ROBOTS_UNREAD,
}
