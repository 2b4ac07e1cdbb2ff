"""The source that a measured command runs: the checkout's, or that of a release to compare it with."""

import argparse
import compileall
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.cpu import Cost, medians

# Without -P, the current folder would come before PYTHONPATH.
PYTHON = (sys.executable, "-P")


class SourceError(Exception):
    """A source cannot be had, or Python would run another in its place."""


@dataclass(frozen=True, slots=True)
class Source:
    name: str
    root: Path

    def environment(self) -> dict[str, str]:
        """Workers inherit PYTHONPATH, and it comes before an installed webcensus, editable or not."""
        path = os.pathsep.join([str(self.root / "src"), str(self.root)])
        # A system's OpenSSL configuration may prefer a dearer curve.
        return {**os.environ, "PYTHONPATH": path, "OPENSSL_CONF": os.devnull}

    def prepare(self) -> None:
        """Compile it, so that no run pays for that, and see that it is what gets imported."""
        package = self.root / "src" / "webcensus"
        command = [*PYTHON, "-c", "import webcensus; print(webcensus.__file__)"]
        imported = subprocess.run(command, env=self.environment(), capture_output=True, text=True)
        if imported.stdout.strip() != str(package / "__init__.py"):
            raise SourceError(
                f"{self.name} has no src/webcensus that Python imports\n{imported.stderr}".strip()
            )
        if not compileall.compile_dir(package, quiet=1):
            raise SourceError(f"the source of {self.name} cannot be compiled")


CHECKOUT = Source("checkout", Path(__file__).resolve().parents[1])


def add_release_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--release", metavar="REF", help="a git commit or tag to run beside the checkout")


@contextmanager
def prepared_sources(release: str | None) -> Iterator[list[Source]]:
    """The checkout and, for a git commit or tag, a temporary copy of that release."""
    with tempfile.TemporaryDirectory() as folder:
        sources = [CHECKOUT]
        if release is not None:
            _unpack(release, Path(folder))
            sources.append(Source(f"release {release}", Path(folder)))
        for source in sources:
            source.prepare()
        yield sources


def _unpack(release: str, folder: Path) -> None:
    command = ["git", "-C", str(CHECKOUT.root), "archive", "--end-of-options", release]
    try:
        archive = subprocess.run(command, capture_output=True, check=True).stdout
        subprocess.run(["tar", "-x", "-C", str(folder)], input=archive, capture_output=True, check=True)
    except subprocess.CalledProcessError as error:
        reason = error.stderr.decode(errors="replace").strip()
        raise SourceError(
            f"--release {release!r} cannot be unpacked ({reason}). Name a commit or tag that this clone has: "
            "a shallow one needs `git fetch --unshallow --tags`"
        ) from None
    except FileNotFoundError as error:
        raise SourceError(f"--release needs {error.filename}, which is not installed") from None


def comparison(costs: Mapping[str, Sequence[Cost]], checkout: str, release: str) -> str:
    """The checkout's median cost over the release's. The range over the rounds shows the machine's noise."""
    typical = medians(costs)
    ours, theirs = typical[checkout], typical[release]
    text = f"checkout over {release}: CPU {ours.cpu_seconds / theirs.cpu_seconds:.2f}"
    rounds = zip(costs[checkout], costs[release], strict=True)
    ratios = [new.cpu_seconds / old.cpu_seconds for new, old in rounds]
    if len(ratios) > 1:
        text += f" ({min(ratios):.2f} to {max(ratios):.2f} by round)"
    text += f", wall time {ours.wall_seconds / theirs.wall_seconds:.2f}"
    if ours.peak_bytes and theirs.peak_bytes:  # a very short command ends before it is first watched
        text += f", peak memory {ours.peak_bytes / theirs.peak_bytes:.2f}"
    return text
