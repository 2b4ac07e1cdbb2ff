"""The command that surveys the lab."""

import shlex
import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from rich.console import Console
from typer import Option

import webcensus
from webcensus.cli.lab_commands import LAB_RATE, Names, Seed, write_inputs
from webcensus.cli.status import progress_shown
from webcensus.cli.truth import MethodResult, print_beside_truth, print_deep_beside_truth, print_methods
from webcensus.errors import InputError
from webcensus.stats.sample import Method
from webcensus.survey.progress import Progress

if TYPE_CHECKING:
    from webcensus.lab import SeededWorld


def demo(
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="The folder for the survey.", show_default="a new temporary one"),
    ] = None,
    names: Names = 20_000,
    seed: Seed = "lab",
    method: Annotated[Method, Option(help="A census must equal the truth.")] = Method.DEFAULT,
    budget: Annotated[int, Option(metavar="N", min=1, help="Families that the deep-web survey draws.")] = 600,
    methods: Annotated[
        bool, Option("--methods", help="Also set all four deep-web methods beside the truth.")
    ] = False,
) -> None:
    """Survey a simulated web on this machine, and print each estimate beside the truth."""
    from webcensus.lab import LabProcess, build_world

    out = out or Path(tempfile.mkdtemp(prefix="webcensus-demo-"))
    with tempfile.TemporaryDirectory(prefix="webcensus-") as scratch, progress_shown() as progress:
        progress("Starting the lab", 0, None)
        seeded = build_world(names, seed)
        listed, ip_db = write_inputs(Path(scratch), seeded)
        with LabProcess(seeded.world) as running:
            network: dict[str, Any] = {"per_ip_rate": LAB_RATE, "contact": "the demo", **running.options}
            webcensus.run(listed, out, progress=progress, method=method, ip_db=ip_db, **network)
            results = _other_methods(seeded, out, Path(scratch), budget, network, progress) if methods else []
            survey = webcensus.deep(out, progress=progress, budget=budget, **network)
    summary = survey.summary()
    assert summary["deep"] is not None
    print_beside_truth(summary, seeded.truth, Console())
    print_deep_beside_truth(summary["deep"], seeded.deep_truth(), Console())
    if methods:
        ours = MethodResult("families", summary["deep"]["sites"], _requests(survey, _DEEP_REQUESTS))
        print_methods([ours, *results], seeded.deep_truth(), Console())
    print(f"\nThe survey is in {out}. Try: webcensus summary {shlex.quote(str(out))}")


_DEEP_REQUESTS = "(SELECT requests FROM deep_visits_log UNION ALL SELECT requests FROM crawls_log)"


def _other_methods(
    seeded: "SeededWorld", run: Path, scratch: Path, budget: int, network: dict[str, Any], progress: Progress
) -> list[MethodResult]:
    """Host-IP with the same budget of families, and as many random addresses as its requests pay for."""
    survey = webcensus.deep(
        shutil.copytree(run, scratch / "host-ip"),
        design="host-ip",
        budget=budget,
        progress=progress,
        **network,
    )
    deep, cost = survey.summary()["deep"], _requests(survey, _DEEP_REQUESTS)
    assert deep is not None
    # An address costs two requests at least, one for each port.
    sampled = webcensus.rsip(
        seeded.ranges, scratch / "rsip", sample=max(2, cost // 2), progress=progress, **network
    )
    spent = _requests(
        webcensus.open_survey(scratch / "rsip"),
        f"(SELECT requests FROM visits_log UNION ALL FROM {_DEEP_REQUESTS})",
    )
    for name, listing in zip("ab", seeded.listings, strict=True):
        (scratch / name).write_text("\n".join(listing))
    try:
        overlap = webcensus.overlap(scratch / "a", scratch / "b")["total"]
    except InputError:  # in a small world the listings may have nothing in common
        overlap = None
    return [
        MethodResult("host-ip", deep["sites"], cost),
        MethodResult("rsip", sampled["sites"], spent),
        MethodResult("overlap", overlap, 0),
    ]


def _requests(survey: "webcensus.Survey", errands: str) -> int:
    return int(survey.query(f"SELECT coalesce(sum(len(requests)), 0) FROM {errands}")[0][0].as_py())
