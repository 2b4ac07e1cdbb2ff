"""The command `ip-db`."""

from typing import Annotated

from typer import Option, Typer

from webcensus.cli.status import busy
from webcensus.errors import InputError
from webcensus.present.plain_text import printable

IPTOASN = "https://iptoasn.com/data/ip2asn-combined.tsv.gz"

app = Typer(help="Keep the table that gives addresses a network and a country.", no_args_is_help=True)


@app.command()
def update(
    url: Annotated[
        str, Option("--url", metavar="URL", help="Any database that --ip-db reads will do.")
    ] = IPTOASN,
    timeout: Annotated[float, Option(metavar="S", help="Seconds for the whole download.")] = 300,
) -> None:
    """Fetch iptoasn's public-domain table into your cache, where later runs find it."""
    from webcensus.survey import networks

    if not 0 < timeout <= 86_400:
        raise InputError("--timeout must be above 0 and at most 86400 seconds")
    with busy("Fetching"):
        table = networks.update(url, timeout)
    print(printable(f"Saved {table} ({table.stat().st_size:,} bytes). Runs without --ip-db now use it."))
