"""What `serve` was told."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from webcensus.facts.core.registry import Registry
from webcensus.net.options import NetworkOptions
from webcensus.options.commands import ServeKeywords, SiteKeywords
from webcensus.options.declaring import checked, part_of, several, with_defaults
from webcensus.present.report.options import ReportOptions, report_options
from webcensus.survey import networks
from webcensus.survey.settings import network_options, registry_of


@dataclass(frozen=True, slots=True)
class Settings:
    root: Path
    added: Path
    """The host list that takes the names which visitors add."""
    network: NetworkOptions
    look_up: SiteKeywords
    registry: Registry
    public: bool
    names_sites: bool
    allow_host: tuple[str, ...]
    lookups: int
    """A minute, for one visitor. 0 turns look-ups off."""
    memory: str | int | None
    trust_proxy: bool
    """Whether a proxy on this machine may say who a visitor is."""
    report_options: ReportOptions

    @classmethod
    def of(cls, root: Path, keywords: ServeKeywords) -> Self:
        given = checked(ServeKeywords, keywords)
        options = with_defaults(ServeKeywords, given)
        networks.databases(several(options["ip_db"]))
        report = report_options(given)
        return cls(
            root=root,
            added=Path(options["added"] or root / "added.txt"),
            network=network_options(given),
            look_up=part_of(SiteKeywords, given),
            registry=registry_of(given),
            public=options["public"],
            names_sites=options["list_sites"] or not options["public"],
            allow_host=several(options["allow_host"]),
            lookups=options["lookups"],
            memory=options["memory"],
            trust_proxy=options["trust_proxy"],
            # Only what is published has its small groups folded.
            report_options=report if options["public"] else replace(report, smallest_group=1),
        )
