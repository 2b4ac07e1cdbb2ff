"""What `serve` was told."""

from dataclasses import replace
from pathlib import Path

from webcensus.options.commands import ServeKeywords, SiteKeywords
from webcensus.options.declaring import checked, part_of, several, with_defaults
from webcensus.present.report.options import report_options
from webcensus.survey import networks
from webcensus.survey.settings import network_options, registry_of


class Settings:
    def __init__(self, root: Path, keywords: ServeKeywords) -> None:
        given = checked(ServeKeywords, keywords)
        options = with_defaults(ServeKeywords, given)
        networks.databases(several(options["ip_db"]))  # a bad one is refused before the first look-up
        self.root = root
        self.added = Path(options["added"] or root / "added.txt")
        """The host list that takes the names which visitors add."""
        self.network = network_options(given)
        self.exclude = several(options["exclude"])
        self.look_up = part_of(SiteKeywords, given)
        self.registry = registry_of(given)
        self.public = options["public"]
        self.names_sites = options["list_sites"] or not self.public
        self.allow_host = several(options["allow_host"])
        self.lookups = options["lookups"]
        """A minute, for one visitor. 0 turns look-ups off."""
        self.memory = options["memory"]
        self.trust_proxy = options["trust_proxy"]
        """Whether a proxy on this machine may say who a visitor is."""
        self.report_options = report_options(given)
        if not self.public:  # only what is published has its small groups folded
            self.report_options = replace(self.report_options, smallest_group=1)
