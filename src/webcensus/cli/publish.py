"""The commands that show a survey to others, and take personal data out of it."""

import contextlib
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import webcensus
from webcensus.cli.figures import SurveyFolder, Where
from webcensus.cli.options import ConfigOption, MemoryOption, with_network_options
from webcensus.cli.status import busy
from webcensus.cli.survey import IpDb
from webcensus.options.commands import SECTIONS, SMALLEST_GROUP
from webcensus.present.report.options import report_options
from webcensus.web.settings import ADDED, DEFAULT_LOOKUPS, Settings

# The command that writes a report.

Title = Annotated[str | None, Option(metavar="TEXT", help="The report's title.")]
Publisher = Annotated[str | None, Option(metavar="TEXT", help="Who publishes the report.")]
Logo = Annotated[
    Path | None, Option(metavar="FILE", help="The publisher's logo: PNG, JPEG, GIF, WebP or SVG.")
]
Sections = Annotated[
    list[str] | None,
    Option(metavar="NAMES", help=f"The sections to show, of: {', '.join(SECTIONS)}.", show_default="all"),
]
SmallestGroup = Annotated[
    int, Option(metavar="N", min=1, help='Values of a kept column with fewer domains are shown as "others".')
]


def report(
    folders: Annotated[
        list[Path],
        Argument(metavar="DIR", help="Finished surveys. The latest is reported; the others add trends."),
    ],
    out: Annotated[Path, Option(metavar="FILE", help="The HTML file to write.")],
    domain: Annotated[str | None, Option(metavar="SUFFIX", help="Only the names under this suffix.")] = None,
    where: Where = None,
    list_sites: Annotated[
        bool, Option("--list-sites", help="Name single sites. Without it, no name of the list is shown.")
    ] = False,
    csv: Annotated[
        Path | None, Option(metavar="DIR", help="Also write each table in full to this folder, as CSV.")
    ] = None,
    title: Title = None,
    publisher: Publisher = None,
    logo: Logo = None,
    sections: Sections = None,
    smallest_group: SmallestGroup = SMALLEST_GROUP,
    memory: MemoryOption = None,
    config: ConfigOption = None,
) -> None:
    """Write one self-contained HTML report. Several surveys add trends."""
    with busy("Reporting"):
        webcensus.write_report(
            folders,
            out,
            domain=domain,
            where=where or (),
            list_sites=list_sites,
            csv=csv,
            memory=memory,
            title=title,
            publisher=publisher,
            logo=logo,
            sections=sections or (),
            smallest_group=smallest_group,
        )


# The command `serve`.


@with_network_options
def serve(
    root: Annotated[Path, Argument(metavar="ROOT", help="A folder of surveys, or one survey.")],
    host: Annotated[str, Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="The port; 0 takes a free one.")] = 8000,
    public: Annotated[
        bool, Option("--public", help="For strangers: no audit, and no site of the list is named.")
    ] = False,
    list_sites: Annotated[bool, Option("--list-sites", help="Name single sites even with --public.")] = False,
    allow_host: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A name by which visitors reach the explorer; repeatable."),
    ] = None,
    lookups: Annotated[
        int, Option(metavar="N", min=0, help="Live look-ups a minute for one visitor; 0 turns them off.")
    ] = DEFAULT_LOOKUPS,
    added: Annotated[
        Path | None,
        Option(metavar="FILE", help="The list that takes added names.", show_default=f"ROOT/{ADDED}"),
    ] = None,
    trust_proxy: Annotated[
        bool, Option(help="Tell visitors apart by the X-Forwarded-For of a proxy on this machine.")
    ] = True,
    title: Title = None,
    publisher: Publisher = None,
    logo: Logo = None,
    sections: Sections = None,
    smallest_group: SmallestGroup = SMALLEST_GROUP,
    ip_db: IpDb = None,
    **network: Any,
) -> None:
    """Serve the explorer: reports, search, live look-ups, the audit and a JSON API."""
    from webcensus.store.memory import DEFAULT_BUDGET, parse_size
    from webcensus.survey.settings import network_options, several
    from webcensus.web.app import Server

    given = {name: value for name, value in network.items() if value is not None}
    settings = Settings(
        root=root,
        added=added or root / ADDED,
        network=network_options(given),
        ip_db=several(ip_db or ()),
        public=public,
        list_sites=list_sites,
        allow_host=tuple(name.lower().removesuffix(".") for name in allow_host or ()),
        lookups=lookups,
        memory=parse_size(given.get("memory", DEFAULT_BUDGET)),
        trust_proxy=trust_proxy,
        report=report_options(title, publisher, logo, sections, smallest_group),
    )
    server = Server(settings, host, port)
    print(f"The explorer is at {server.url}", flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        server.run()


# The commands that take personal data out.


def forget(
    folder: Annotated[Path, Argument(metavar="DIR", help="A finished survey, or a folder of surveys.")],
    names: Annotated[
        list[str], Argument(metavar="NAME", help="Host names. Each stands for all under it too.")
    ],
    clear: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A kept column to empty for these names; repeatable.")
    ] = None,
) -> None:
    """Erase names from a survey's tables, pages and report. Its figures stay."""
    with busy("Forgetting"):
        done = webcensus.forget(folder, names, clear=clear or ())
    for it in done:
        print(f"{it.path}: names replaced: {it.names:,}. Stored visits dropped: {it.visits:,}.")
    print("Take the names off your lists too, or keep them in your --exclude file.")


def export(
    folder: SurveyFolder,
    out: Annotated[Path, Option(metavar="FILE", help="The file to write: .csv or .parquet.")],
    smallest_group: SmallestGroup = SMALLEST_GROUP,
    memory: MemoryOption = None,
) -> None:
    """Write the rows and weights with no name, title, URL or address, for sharing."""
    with busy("Exporting"):
        rows = webcensus.export(folder, out, smallest_group=smallest_group, memory=memory)
    print(f"{out}: {rows:,} rows.")
