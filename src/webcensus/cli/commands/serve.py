"""The command `serve`."""

import contextlib
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from webcensus.cli.commands.report import Logo, Publisher, Sections, SmallestGroup, Title
from webcensus.cli.commands.survey import IpDb
from webcensus.cli.options import with_network_options
from webcensus.present.report.options import SMALLEST_GROUP, report_options
from webcensus.web.settings import ADDED, DEFAULT_LOOKUPS, Settings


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
