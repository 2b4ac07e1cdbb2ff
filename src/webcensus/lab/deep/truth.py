"""What a crawl of the seeded world must find, read from the portals' plans."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from webcensus.lab.deep.database import Database
from webcensus.lab.deep.forms import PlantedKind
from webcensus.lab.deep.portal import Portal


class PlantedForm(NamedTuple):
    """A form, at the nearest page that shows it. `host` is its site's first name."""

    host: str
    path: str
    action: str
    method: str
    kind: PlantedKind
    depth: int | None  # None behind a nofollow link or robots.txt
    database: Database | None

    @property
    def url(self) -> str:
        return f"https://{self.host}{self.path}"


class PlantedPortal(NamedTuple):
    hosts: tuple[str, ...]  # the listed names that show it
    portal: Portal

    def forms(self) -> Iterator[PlantedForm]:
        for path, leaf in self.portal.pages.items():
            shown_at = "/main.html" if self.portal.framed and path == "/" else path
            for form in (*(self.portal.header if path == "/" else ()), *leaf.forms):
                yield PlantedForm(
                    self.hosts[0], shown_at, form.action, form.method, form.kind, leaf.depth, form.database
                )


@dataclass(frozen=True)
class DeepTruth:
    """A site counts once, whatever its names. `forms` counts those that search a database."""

    sites: int
    databases: int
    forms: int
    records: int
    planted_forms: list[PlantedForm]  # of every kind


def add_up_deep(portals: Sequence[PlantedPortal], depth: int) -> DeepTruth:
    planted = [
        form for each in portals for form in each.forms() if form.depth is not None and form.depth <= depth
    ]
    searching = [form for form in planted if form.database]
    databases = {form.database for form in planted if form.database}
    return DeepTruth(
        sites=len({form.host for form in searching}),
        databases=len(databases),
        forms=len(searching),
        records=sum(database.records for database in databases),
        planted_forms=planted,
    )
