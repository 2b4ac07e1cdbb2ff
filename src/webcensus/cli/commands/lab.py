"""The command that runs the lab."""

import contextlib
import json
import shlex
import signal
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from webcensus.cli.status import busy
from webcensus.errors import InputError

if TYPE_CHECKING:
    from webcensus.lab import SeededWorld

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
            (folder / "deep-sites.txt").write_text("".join(f"{name}\n" for name in seeded.deep_names()))
            (folder / "registrations.csv").write_text(register_of(seeded.planted.values()))
            config, options["ip_db"] = folder / "lab.toml", ip_db.name
            config.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in options.items()))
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
    listed.write_text("".join(f"{name}\n" for name in seeded.names))
    ip_db.write_text(seeded.address_table)
    return listed, ip_db
