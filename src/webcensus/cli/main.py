"""The `webcensus` command. Commands import what they need when they run, so that `--help` is quick."""

import atexit
import gc
import logging
import os
import resource
import signal
import sys
from typing import Annotated

import typer

from webcensus.cli import deep, demo, figures, publish, site, survey
from webcensus.cli.audit import audit
from webcensus.cli.status import Warnings, tell
from webcensus.errors import HeldBackError, InputError, WebcensusError, reason_of
from webcensus.present.plain_text import printable
from webcensus.store.memory import FRUGAL_ENVIRONMENT
from webcensus.version import __version__

_M_ARENA_MAX = -8


def _be_frugal() -> None:
    """Before the libraries are imported. The Python API leaves this to its caller."""
    os.environ.update(FRUGAL_ENVIRONMENT | dict(os.environ))
    # glibc reserves 64 MB of address space for each thread.
    if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
        import ctypes

        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            mallopt(_M_ARENA_MAX, 1)


app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)

app.command("run")(survey.run)
app.command("monthly")(survey.monthly)
app.command("import")(survey.import_archives)
app.command("analyse")(survey.analyse)
app.command("prune")(survey.prune)
app.command("forget")(publish.forget)
app.command("export")(publish.export)
app.command("names")(survey.names)
app.command("summary")(figures.summary)
app.command("estimate")(figures.estimate)
app.command("query")(figures.query)
app.command("compare")(figures.compare)
app.command("report")(publish.report)
app.command("serve")(publish.serve)
app.command("render")(survey.render)
app.command("deep")(deep.deep)
app.command("audit")(audit)
app.command("rsip")(deep.rsip)
app.command("overlap")(deep.overlap)
app.command("site")(site.site)
app.command("fingerprint")(site.fingerprint)
app.add_typer(survey.app, name="ip-db")
app.command("demo")(demo.demo)
app.command("lab")(demo.lab)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"webcensus {__version__}")
        raise typer.Exit


@app.callback()
def _webcensus(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", is_eager=True, callback=_print_version)
    ] = False,
) -> None:
    """Survey a list of host names: how many are real sites, and what they run, with bounds.

    Try `webcensus demo`, which needs no network.
    """


def main() -> None:
    _be_frugal()
    gc.set_threshold(50_000, 5, 5)  # imports and rows make many objects, and few cycles
    atexit.register(gc.freeze)  # or the interpreter's end would search all that is imported for cycles
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # commit and stop, as on Ctrl-C
    run_command(sys.argv[1:])


def run_command(words: list[str]) -> None:
    """All of `main` that leaves the process as it was. It ends by SystemExit."""
    logger, warnings = logging.getLogger("webcensus"), Warnings()
    logger.addHandler(warnings)
    try:
        app(words, prog_name="webcensus")
    except HeldBackError as error:
        print(*map(printable, str(error).split("\n")), sep="\n", file=sys.stderr)
        sys.exit(3)
    except WebcensusError as error:
        tell("error", str(error))
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:  # such as a full disk under the standard output
        tell("error", f"{error.filename}: {reason_of(error)}" if error.filename else reason_of(error))
        sys.exit(1)
    except MemoryError:
        tell("error", "out of memory: allow more, or lower --memory, --workers or --concurrency")
        sys.exit(1)
    finally:
        logger.removeHandler(warnings)
