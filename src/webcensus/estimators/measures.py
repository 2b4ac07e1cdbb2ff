"""What a survey counts. The command line imports this, so it loads no library."""

from enum import StrEnum
from typing import NamedTuple, Self

from webcensus.errors import InputError
from webcensus.www import has_www_sql, with_www_sql, without_www_sql

# A name that did not resolve might have headed its domain.
_MIGHT_HEAD_A_DOMAIN = """if(could_not_tell, host, NULL) IN (
    SELECT host FROM {source} ANTI JOIN (SELECT domain FROM {source} WHERE site AND heads_domain) USING (domain)
    WHERE could_not_tell AND NOT site AND (heads_domain OR ip IS NULL)
    QUALIFY row_number() OVER (PARTITION BY domain ORDER BY heads_domain DESC, length(host), host) = 1
)"""
# x and www.x on one address hide one site between them, and none if either showed its page.
_MIGHT_SHOW_A_PAGE = f"""if(could_not_tell, host, NULL) IN (
    SELECT ours.host FROM {{source}} AS ours ANTI JOIN (
        SELECT host, ip FROM {{source}} WHERE structure IS NOT NULL OR (could_not_tell AND NOT {has_www_sql("host")})
    ) AS counted
    ON counted.host = if({has_www_sql("ours.host")}, {without_www_sql("ours.host")}, {with_www_sql("ours.host")})
       AND counted.ip IS NOT DISTINCT FROM ours.ip
    WHERE could_not_tell AND structure IS NULL
)"""


class Counting(NamedTuple):
    """How a measure is counted, in SQL over a row of `hosts`, and what people call it."""

    label: str
    meaning: str
    counts: str = "true"
    """Whether a name counts. Where the measure is of distinct pages, the number of families that show its page."""
    might_count: str = "false"
    """Whether a name of which we could not tell may be one more. `{source}` stands for all names."""
    per_domain: bool = False
    """Whether only the name that heads each registered domain is looked at."""
    per_address: bool = False
    """Whether the names of one address count once between them, in each cell that has any."""
    is_distinct: bool = False
    is_deep: bool = False
    """Whether it is counted from the deep-web survey's own sample, and not by that SQL."""


class Measure(StrEnum):
    counting: Counting

    NAMES = "names", Counting("Names", "on the list: a domain can be there with and without www")
    REGISTRATIONS = (
        "registrations",
        Counting("Registered domains", "registered domains, with a site or not", per_domain=True),
    )
    SITES = (
        "sites",
        Counting("Sites", "names at which a web server answered", "site", "could_not_tell AND NOT site"),
    )
    DOMAINS = (
        "domains",
        Counting(
            "Domains with a site",
            "registered domains whose main name is a site",
            "site",
            _MIGHT_HEAD_A_DOMAIN,
            per_domain=True,
        ),
    )
    ACTIVE_SITES = (
        "active_sites",
        Counting(
            "Active sites",
            "sites, with those that share a layout and a server counted once",
            "structure_families",
            _MIGHT_SHOW_A_PAGE,
            is_distinct=True,
        ),
    )
    CONTENT_SITES = (
        "content_sites",
        Counting(
            "Content sites",
            "sites with content of their own, with copies on one server counted once",
            "content_families",
            _MIGHT_SHOW_A_PAGE,
            is_distinct=True,
        ),
    )
    SITE_ADDRESSES = (
        "site_addresses",
        Counting(
            "Addresses with a site",
            "addresses that have a site, each in every row that has one of its sites",
            "site",
            "could_not_tell AND NOT site",
            per_address=True,
        ),
    )
    DEEP_SITES = (
        "deep_sites",
        Counting("Deep-web sites", "sites with a form that searches a database of records", is_deep=True),
    )
    DATABASES = ("databases", Counting("Databases", "databases behind the sites' search forms", is_deep=True))

    def __new__(cls, name: str, *counting: Counting) -> Self:
        measure = str.__new__(cls, name)
        measure._value_ = name
        [measure.counting] = counting
        return measure

    @classmethod
    def named(cls, count: str) -> "Measure":
        """As a user spells it."""
        if (name := str(count).strip().lower().replace("-", "_")) not in list(cls):
            raise InputError(f"--count takes {', '.join(cls)}, not {count!r}")
        return cls(name)

    @property
    def label(self) -> str:
        return self.counting.label

    @property
    def meaning(self) -> str:
        return self.counting.meaning

    @property
    def unit(self) -> "Measure":
        """What the list has of which this is a part."""
        return Measure.REGISTRATIONS if self.counting.per_domain else Measure.NAMES


SITES_OF = {Measure.NAMES: Measure.SITES, Measure.REGISTRATIONS: Measure.DOMAINS}
"""For each unit, those of it that answered."""
UNITS = tuple(SITES_OF)
OF_SITES = (Measure.SITES, Measure.DOMAINS, Measure.ACTIVE_SITES, Measure.CONTENT_SITES)
"""The figures of a summary, and of each of its rows."""
