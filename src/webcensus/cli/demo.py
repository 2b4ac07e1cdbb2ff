"""The commands that run the lab, and that survey it and print each estimate beside the truth."""

import contextlib
import datetime
import json
import shlex
import shutil
import signal
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from rich.console import Console
from typer import Option

import webcensus
from webcensus.cli.status import busy, progress_shown
from webcensus.errors import InputError
from webcensus.estimators.measures import OF_SITES, Measure
from webcensus.options.commands import Method
from webcensus.present.figures import DEEP_COUNTED, bounds, in_sentence, number, signed_percent
from webcensus.present.terminal import Sheet
from webcensus.progress import Progress
from webcensus.store.drafts import write_users_text

if TYPE_CHECKING:
    from webcensus.estimators.intervals import Estimate
    from webcensus.estimators.rows import Row
    from webcensus.lab import Month, SeededWorld
    from webcensus.lab.deep.truth import DeepTruth
    from webcensus.results import Summary


LAB_RATE = 2000  # requests a second to one address: the lab does not mind
MOST_MONTHS = 120

Names = Annotated[
    int, Option(metavar="N", min=100, max=1_000_000, help="About how many names the lab's list has.")
]
Seed = Annotated[str, Option(metavar="TEXT", help="Another seed builds another web.")]
Port = Annotated[int, Option(metavar="PORT", min=0, max=65535, help="0 takes a free one.")]


def lab(
    out: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Where to write the list, its register, the address table, the options and the true deep-web sites.",
            show_default="a temporary folder",
        ),
    ] = None,
    names: Names = 20_000,
    seed: Seed = "lab",
    month: Annotated[
        int, Option(metavar="N", min=0, max=MOST_MONTHS, help="Serve the same web this many months later.")
    ] = 0,
    dns_port: Port = 0,
    http_port: Port = 0,
    https_port: Port = 0,
) -> None:
    """Run the simulated web until stopped, and print the command that surveys it."""
    from webcensus.lab import LabProcess, build_month
    from webcensus.lab.seeded import register_of

    with busy("Building the lab"):
        seeded = build_month(names, seed, month).seeded
    with (
        tempfile.TemporaryDirectory(prefix="webcensus-") as scratch,
        LabProcess(seeded.world, dns_port=dns_port, http_port=http_port, https_port=https_port) as running,
        contextlib.suppress(KeyboardInterrupt),
    ):
        folder = out or Path(scratch)
        options: dict[str, Any] = {**running.options, "per_ip_rate": LAB_RATE, "contact": "the lab"}
        try:
            folder.mkdir(parents=True, exist_ok=True)
            listed, ip_db = write_inputs(folder, seeded)
            write_users_text(folder / "deep-sites.txt", "".join(f"{name}\n" for name in seeded.deep_names()))
            write_users_text(folder / "registrations.csv", register_of(seeded.planted.values()))
            config, options["ip_db"] = folder / "lab.toml", ip_db.name
            write_users_text(
                config, "".join(f"{key} = {json.dumps(value)}\n" for key, value in options.items())
            )
        except OSError as error:
            raise InputError(f"cannot write to {folder}: {error.strerror}") from None
        command = shlex.join(
            [
                "webcensus",
                "run",
                str(listed),
                "--config",
                str(config),
                "--out",
                f"lab-survey-{month}" if month else "lab-survey",
            ]
        )
        print(
            f"The lab serves {len(seeded.names):,} names until Ctrl-C. In another terminal:\n\n  {command}",
            flush=True,
        )
        signal.pause()


def write_inputs(folder: Path, seeded: "SeededWorld") -> tuple[Path, Path]:
    """The host list and the address database."""
    listed, ip_db = folder / "names.txt", folder / "ip2asn.tsv"
    write_users_text(listed, "".join(f"{name}\n" for name in seeded.names))
    write_users_text(ip_db, seeded.address_table)
    return listed, ip_db


# What `demo` prints: each estimate beside the lab's truth.

_COLUMNS = ("Truth", "Estimate", "Error", "Full bounds", "Within")
_TOTALS = ""


class Check(NamedTuple):
    """A row: a true count, and the survey's figure for it if it has one."""

    label: str
    true: int
    figure: Mapping[str, Any] | None

    def is_within(self, low: str = "low", high: str = "high") -> bool:
        """Against the ends as they are printed, rounded outward."""
        return bool(self.figure and self.figure[low] - 1 < self.true < self.figure[high] + 1)

    def line(self) -> list[str]:
        label, true, figure = self
        if figure is None:
            return [label, number(true), "not seen", "", "", "no"]
        estimate = error = ""
        if not figure.get("rough"):
            estimate = number(figure["estimate"])
            error = signed_percent(figure["estimate"] / true - 1) if true else ""
        return [
            label,
            number(true),
            estimate,
            error,
            str(bounds(figure)),
            "yes" if self.is_within() else "no",
        ]


def checks_of(summary: "Summary", seeded: "SeededWorld") -> dict[str, list[Check]]:
    """The demo's tables, by their titles."""
    truth, by = seeded.truth, summary["by"]
    assert summary["deep"] is not None
    return {
        _TOTALS: _totals({measure: measure.label for measure in OF_SITES}, truth, summary),
        "Sites by vendor": _rows(truth.sites_by_vendor, by["vendor"]),
        "Sites by category": _rows(truth.sites_by_category, by["category"]),
        "Sites by country": _rows(truth.sites_by_country, by["country"]),
        **dict(_makeup(summary, seeded)),
        "The deep web": _totals(DEEP_COUNTED, seeded.deep_truth(), summary["deep"]),
    }


def _makeup(summary: "Summary", seeded: "SeededWorld") -> Iterator[tuple[str, list[Check]]]:
    makeup, planted = seeded.makeup(), seeded.planted.values()
    units = {
        "content_sites": {
            (site.address, site.content): site.name for site in planted if site.content
        }.values(),
        "registrations": {site.domain: site.name for site in planted}.values(),
    }
    for column in ("cms", "language", "dnssec", "mail"):
        base = summary["among"][column]
        found = (makeup[name][column] for name in units[base])
        truths = Counter(
            str(value).lower() if isinstance(value, bool) else value or "(none)" for value in found
        )
        rows: Sequence[Mapping[str, Any]] = summary["by"][column]
        figures = {row["key"]: row[base] for row in rows}
        title = f"{Measure(base).label} by {in_sentence(summary['headings'][column])}"
        yield title, [Check(key, true, figures.get(key)) for key, true in truths.most_common(4)]


def _totals(labels: Mapping[str, str], truth: object, figures: Mapping[str, Any]) -> list[Check]:
    return [Check(label, getattr(truth, name), figures[name]) for name, label in labels.items()]


def _rows(truths: Mapping[str, int], rows: Sequence["Row"]) -> list[Check]:
    found = {row["key"]: row["sites"] for row in rows}
    return [Check(key, truths.get(key, 0), found.get(key)) for key in {**truths, **found}]


def print_beside_truth(summary: "Summary", seeded: "SeededWorld", console: Console) -> None:
    page, truth, deep = Sheet(console), seeded.truth, summary["deep"]
    assert deep is not None
    page.say("A survey of the lab, a simulated web on this machine", "bold")
    page.say(
        f"Names: {number(summary['names'])}. Addresses: {number(summary['addresses'])}. "
        f"Visited: {number(summary['visited'])}."
    )
    for title, checks in checks_of(summary, seeded).items():
        page.table([title, *_COLUMNS], [check.line() for check in checks])
        if title == _TOTALS:
            page.gap()
            page.say(
                f"As a count of content sites, the structure count is off by "
                f"{signed_percent(summary['active_sites']['estimate'] / truth.content_sites - 1)}. It takes "
                f"{number(truth.placeholder_structures)} placeholders for sites, and misses "
                f"{number(truth.content_sites - truth.active_sites + truth.placeholder_structures)} sites that share "
                f"a theme or a script shell. Neither count has the {number(truth.behind_walls)} sites behind bot walls."
            )
    page.say(
        f"From {number(deep['units'])} of {number(deep['frame_units'])} families. "
        "These are the classifier's counts, unaudited."
    )


def print_months(months: Sequence[tuple["Month", "Summary"]], console: Console) -> None:
    page = Sheet(console)
    page.say("Monthly surveys of the lab, a simulated web on this machine", "bold")
    page.table(
        ["Sites", *_COLUMNS],
        [
            Check(summary["date"], month.seeded.truth.sites, summary["sites"]).line()
            for month, summary in months
        ],
    )
    page.gap()
    for month, summary in months:
        if moved := month.migration:
            page.say(
                f"By {summary['date']}, {moved.hoster} moved {number(moved.sites)} sites "
                f"from {moved.old} to {moved.new}."
            )


class MethodResult(NamedTuple):
    method: str
    sites: "Estimate | None"
    requests: int


def print_methods(results: Sequence[MethodResult], truth: "DeepTruth", console: Console) -> None:
    page = Sheet(console)
    rows = [
        [*Check(method, truth.sites, sites).line(), number(requests)] for method, sites, requests in results
    ]
    page.table(["Deep-web sites by", *_COLUMNS, "Requests"], rows)
    page.say(
        "rsip misses sites that share an address. overlap reads two listings that favour the same sites."
    )


NAMES, NAMES_A_MONTH = 20_000, 2_000
BUDGET, BUDGET_A_MONTH = 600, 300


def demo(
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="The folder for the survey.", show_default="a new temporary one"),
    ] = None,
    names: Annotated[
        int | None,
        Option(
            metavar="N",
            min=100,
            max=1_000_000,
            help="About how many names the lab's list has.",
            show_default=f"{NAMES}; {NAMES_A_MONTH} with --months",
        ),
    ] = None,
    seed: Seed = "lab",
    method: Annotated[Method, Option(help="A census must equal the truth.")] = Method.DEFAULT,
    budget: Annotated[
        int | None,
        Option(
            metavar="N",
            min=1,
            help="Families that the deep-web survey draws.",
            show_default=f"{BUDGET}; {BUDGET_A_MONTH} with --months",
        ),
    ] = None,
    months: Annotated[
        int | None,
        Option(
            metavar="N", min=2, max=MOST_MONTHS, help="Survey this many months, into a folder for `serve`."
        ),
    ] = None,
    methods: Annotated[
        bool, Option("--methods", help="Also set all four deep-web methods beside the truth.")
    ] = False,
) -> None:
    """Survey a simulated web on this machine, and print each estimate beside the truth."""
    if months and methods:
        raise InputError("--methods is for one survey: leave it out, or --months")
    out = out or Path(tempfile.mkdtemp(prefix="webcensus-demo-"))
    if months:
        _survey_months(out, months, names or NAMES_A_MONTH, seed, method, budget or BUDGET_A_MONTH)
    else:
        _survey_once(out, names or NAMES, seed, method, budget or BUDGET, methods=methods)


def _survey_once(out: Path, names: int, seed: str, method: Method, budget: int, *, methods: bool) -> None:
    from webcensus.lab import build_world

    with tempfile.TemporaryDirectory(prefix="webcensus-") as scratch, progress_shown() as progress:
        progress("Starting the lab", 0, None)
        seeded = build_world(names, seed)
        with surveyed(seeded, out, progress, method=method) as network:
            results = _other_methods(seeded, out, Path(scratch), budget, network, progress) if methods else []
            survey = webcensus.deep(out, progress=progress, budget=budget, **network)
    summary = survey.summary()
    assert summary["deep"] is not None
    print_beside_truth(summary, seeded, Console())
    if methods:
        ours = MethodResult("families", summary["deep"]["sites"], _requests(survey, _DEEP_REQUESTS))
        print_methods([ours, *results], seeded.deep_truth(), Console())
    print(f"\nThe report is {out / 'report.html'}\nTry: webcensus summary {shlex.quote(str(out))}")


def _survey_months(out: Path, count: int, names: int, seed: str, method: Method, budget: int) -> None:
    """A folder for each month up to this one. The last two have a deep web, so that it can be compared."""
    from webcensus.lab import build_months

    today, made = datetime.date.today(), list[tuple[Path, "Month"]]()
    with progress_shown() as progress:
        for back, month in zip(reversed(range(count)), build_months(names, seed), strict=False):
            year, place = divmod(today.year * 12 + today.month - 1 - back, 12)
            folder = out / f"{year}-{place + 1:02}"
            told = _in_month(progress, folder.name)
            with surveyed(month.seeded, folder, told, method=method, date=folder.name) as network:
                if back < 2:
                    webcensus.deep(folder, progress=told, budget=budget, report=False, **network)
            webcensus.write_report(folder, folder / "report.html")
            made.append((folder, month))
        webcensus.write_report([folder for folder, _ in made], out / "report.html")
    print_months([(month, webcensus.open_survey(folder).summary()) for folder, month in made], Console())
    print(f"\nThe report, with trends, is {out / 'report.html'}")
    for words in (["serve", out], ["compare", made[-2][0], made[-1][0]]):
        print(f"Try: webcensus {shlex.join(map(str, words))}")


def _in_month(progress: Progress, month: str) -> Progress:
    return lambda stage, done, total: progress(f"{month}: {stage}", done, total)


@contextlib.contextmanager
def surveyed(
    seeded: "SeededWorld", out: Path, progress: Progress, **options: Any
) -> Iterator[dict[str, Any]]:
    """Survey the world into `out`, and give the options that reach it for as long as it is served."""
    from webcensus.lab import LabProcess

    with tempfile.TemporaryDirectory(prefix="webcensus-") as scratch, LabProcess(seeded.world) as running:
        listed, ip_db = write_inputs(Path(scratch), seeded)
        network: dict[str, Any] = {"per_ip_rate": LAB_RATE, "contact": "the demo", **running.options}
        webcensus.run(
            listed,
            out,
            progress=progress,
            ip_db=ip_db,
            report=False,
            ask=["dns", "http"],
            **options,
            **network,
        )
        yield network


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


def _requests(survey: "webcensus.Survey", tasks: str) -> int:
    return int(survey.query(f"SELECT coalesce(sum(len(requests)), 0) FROM {tasks}")[0][0].as_py())
