"""What each column and file of a survey can say about a person. `forget` and all that publishes work from this.

A name means the same in every table, and in the records inside a column, unless it is listed with a table.
A column that is not listed holds `TEXT`.
"""

from enum import Enum, auto
from fnmatch import fnmatch

from webcensus.store.folder import (
    ARCHIVE,
    AUDIT_RULES,
    DISCOVERED,
    FOUND_HOSTS,
    MANIFEST,
    PAGES,
    REPORT_OPTIONS,
)
from webcensus.store.holdings import RULES
from webcensus.store.stages import TABLES
from webcensus.store.tables import ANALYSIS_CAPTURES, ANALYSIS_VISITS


class Holds(Enum):
    LABEL = auto()
    """One of our own words, or a number, flag or time. It names nobody."""
    ADDRESS = auto()
    """IP addresses, and what the address databases say of them. The design and so all figures rest on these."""
    HASH = auto()
    """A fingerprint of a page or a name. It says nothing, but can confirm a guess."""
    REASON = auto()
    """The rule that decided, in our words. It may have a host in it."""
    NAME = auto()
    """The row's own name, or a key that is made of it."""
    HOST = auto()
    """Other host names, alone or in a DNS record. One may be made of a person's name."""
    URL = auto()
    VALUE = auto()
    """Text that tables count, from a site, the DNS or the list. It is safe if it is our own label or is common."""
    TEXT = auto()
    """Anything that a stranger wrote."""


_COLUMNS = {
    Holds.LABEL: """
        step attempt state outcome status first_status complete destination certificate secure
        time purpose failure signature kind delay repeatable task began ended verdict
        file record offset date html refers_to_date protocols line reason type suffix
        sampled families sampled_families visited site could_not_tell weight heads_domain
        structure_families content_families _list_weight _inconclusive_facts _stratum tcp_signature
        pages pages_seen depth method score sitemap_pages records queries
        pi band hint budget frame_units
        told distinct_site copies forms databases search_forms largest_database unrendered
        deep audit place stratum chance scale labels templates frame question answer
        category redirect use use_detail parking shell shows_own_name rendered
        hsts https http_version tls_version ipv6 certificate_expires language
        os os_source os_confidence stack_os banner_os cms shop technologies technology_kinds
        dnssec mail spf dmarc dns_operator_country mail_provider_country
    """,
    Holds.ADDRESS: "ip addresses owner next_ip next_owner scope asn network country",
    Holds.HASH: "priority structure content template use_template look id digest refers_to database ds",
    Holds.REASON: "evidence",
    Holds.NAME: "host domain family unit key resolved_as found_at crawled_as",
    Holds.HOST: "cnames ns mx value final_host discovered",
    Holds.URL: "url final_url refers_to_url action",
    Holds.VALUE: """
        kept vendor product version front origin server os_version issuer declared_language cms_version
        technology_versions dns_operator mail_provider
    """,
    Holds.TEXT: """
        title headers first_headers head journal facts text note form
        domain_answers.spf domain_answers.dmarc software_evidence technology_evidence
    """,
}
DECLARED = {name: holds for holds, names in _COLUMNS.items() for name in names.split()}


def holds(column: str, table: str = "") -> Holds:
    """For a column of ours. A kept column and a user's fact hold a `VALUE`, whatever their names."""
    return DECLARED.get(f"{table}.{column}") or DECLARED.get(column, Holds.TEXT)


class Keeps(Enum):
    """What a file has in it."""

    TABLE = auto()
    PAGES = auto()
    MANIFEST = auto()
    HOSTS = auto()
    """One on each line."""
    RULES = auto()
    SETTINGS = auto()
    """A user's, in JSON."""
    REPORT = auto()
    SHEET = auto()
    LEFTOVER = auto()
    """Anything, from a kill or a damaged disk. Nothing reads it."""


_FILES = {
    Keeps.TABLE: [
        f"{table.name}/[0-9]*.parquet" if table.appended else f"{table.name}.parquet" for table in TABLES
    ],
    Keeps.PAGES: [PAGES, ARCHIVE],
    Keeps.MANIFEST: [MANIFEST],
    Keeps.HOSTS: [DISCOVERED, FOUND_HOSTS],
    Keeps.RULES: [f"{AUDIT_RULES}/*.tsv"],
    Keeps.SETTINGS: [REPORT_OPTIONS, RULES],
    Keeps.REPORT: ["*.htm*"],
    Keeps.SHEET: ["*.csv"],
    Keeps.LEFTOVER: [
        "*.damaged",
        "*.draft",
        f"{PAGES}-*",
        f"{ANALYSIS_VISITS.name}/*",
        f"{ANALYSIS_CAPTURES.name}/*",
    ],
}


def keeps(name: str) -> Keeps | None:
    """For a path within a survey. It is None for a file that is not ours."""
    return next(
        (kind for kind, patterns in _FILES.items() if any(fnmatch(name, each) for each in patterns)), None
    )
