"""The commands that show a survey to others, and take personal data out of it."""

import contextlib
from pathlib import Path
from typing import Annotated, Any, Unpack

from typer import Argument, Option

import webcensus
from webcensus.cli.options import SurveyFolder, with_options
from webcensus.cli.status import busy
from webcensus.options import commands
from webcensus.options.declaring import with_defaults


@with_options(commands.ReportKeywords)
def report(
    folders: Annotated[
        list[Path],
        Argument(metavar="DIR", help="Finished surveys. The latest is reported; the others add trends."),
    ],
    out: Annotated[Path, Option(metavar="FILE", help="The HTML file to write.")],
    **options: Any,
) -> None:
    """Write one self-contained HTML report. Several surveys add trends."""
    with busy("Reporting"):
        webcensus.write_report(folders, out, **options)


@with_options(commands.ServeKeywords)
def serve(
    root: Annotated[Path, Argument(metavar="ROOT", help="A folder of surveys, or one survey.")],
    **options: Unpack[commands.ServeKeywords],
) -> None:
    """Serve the explorer: reports, search, live look-ups, the audit and a JSON API."""
    from webcensus.web.app import Server
    from webcensus.web.settings import Settings

    listening = with_defaults(commands.ServeKeywords, options)
    server = Server(Settings(root, options), listening["host"], listening["port"])
    print(f"The explorer is at {server.url}", flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        server.run()


@with_options(commands.ForgetKeywords)
def forget(
    folder: Annotated[Path, Argument(metavar="DIR", help="A survey, or a folder of surveys.")],
    names: Annotated[
        list[str],
        Argument(metavar="NAME", help="Host names. Each stands for all under it too, and www.X for X."),
    ],
    **options: Any,
) -> None:
    """Erase names from a survey's tables, pages and report. Its figures stay."""
    with busy("Forgetting"):
        surveys = webcensus.forget(folder, names, **options)
    for survey in surveys:
        print(
            f"{survey.path}: names replaced: {survey.names:,}. Stored visits dropped: {survey.visits:,}. "
            f"Other sites' pages changed: {survey.pages_changed:,}."
        )
    for path in (path for survey in surveys for path in survey.left):
        print(f"{path} is yours, so it is not changed. It still has a name.")
    print("Give a later run one of these surveys as --previous, and it leaves the names alone too.")


@with_options(commands.ExportKeywords)
def export(
    folder: SurveyFolder,
    out: Annotated[Path, Option(metavar="FILE", help="The file to write: .csv or .parquet.")],
    **options: Any,
) -> None:
    """Write the rows and weights with no name, title, URL or address, for sharing."""
    with busy("Exporting"):
        rows = webcensus.export(folder, out, **options)
    print(f"{out}: {rows:,} rows.")
