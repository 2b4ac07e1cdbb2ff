"""What must hold after each step. Each check raises `Broken` with what it found."""

import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from harness.sequences.commands import PUBLISHER
from harness.sequences.contents import Files, texts_in
from harness.sequences.processes import Ending, give
from harness.sequences.world import PERSONS, Person
from webcensus.lab import Log

_MOST_SHOWN = 6
_STAND_IN = b"forgotten-"


class Broken(AssertionError):
    def __init__(self, check: str, findings: Collection[str]) -> None:
        more = f"; and {len(findings) - _MOST_SHOWN} more" if len(findings) > _MOST_SHOWN else ""
        super().__init__(f"{check}: {'; '.join(list(findings)[:_MOST_SHOWN])}{more}")
        self.check = check


def require_none(check: str, findings: Collection[str]) -> None:
    if findings:
        raise Broken(check, findings)


def check_message(ending: Ending) -> None:
    if ending.status not in (1, 2) or "error" not in ending.errors.lower() or "Traceback" in ending.errors:
        raise Broken("message", [str(ending)])


def check_unchanged(before: Files, after: Files, why: str) -> None:
    """Scratch files that a kill has left may go."""
    kept = [name for name in before if not name.startswith("work/")]
    changed = sorted(name for name in {*kept, *after} if before.get(name) != after.get(name))
    if changed:
        raise Broken("unchanged", [f"{', '.join(changed)} changed, although {why}"])


def check_erased(files: Files, forgotten: Sequence[Person]) -> None:
    if forgotten:
        # A killed run leaves its copy of the user's list, as the manual says.
        stored = {name: data for name, data in files.items() if not re.fullmatch(r"work/\w+\.parquet", name)}
        require_none("secrets", _found(stored, [person.secrets for person in forgotten]))


def exported(survey: Path) -> bytes:
    export = survey.with_name("export.csv")
    export.unlink(missing_ok=True)
    if (ending := give(["export", survey, "--out", export])).status:
        raise Broken("published", [f"export ended with {ending}"])
    return export.read_bytes()


def check_published(published: Files, listed: Iterable[str]) -> None:
    """They have no secret and no listed name, whether anyone was forgotten or not."""
    names = re.compile("|".join(map(re.escape, listed)).encode())
    require_none("published", _found(published, [names, *(person.secrets for person in PERSONS)]))


def check_signed(files: Files) -> None:
    if PUBLISHER.encode() not in files.get("report.html", b""):
        raise Broken("report", ["it has lost its publisher"])


def check_requests(log: Log, forgotten: Sequence[Person]) -> None:
    """Nor may a stand-in get one, since a stranger could register it."""
    asked = {f"{request.host}{request.path}" for request in log.requests}
    asked |= {f"{query.name} in the DNS" for query in log.queries}
    patterns = [re.compile(_STAND_IN), *(person.secrets for person in forgotten)]
    require_none(
        "requests",
        sorted(text for text in asked if any(pattern.search(text.encode()) for pattern in patterns)),
    )


def check_pages(stored: set[str], due: set[str], forgotten: Sequence[Person]) -> None:
    lost = [host for host in sorted(due - stored) if not any(person.owns(host) for person in forgotten)]
    require_none("pages", [f"{host} has none" for host in lost])


def _found(files: Files, patterns: Sequence[re.Pattern[bytes]]) -> list[str]:
    findings = []
    for name, data in files.items():
        texts = [text.lower() for text in (name.encode(), *texts_in(data))]
        secrets = {
            secret.decode() for pattern in patterns for text in texts for secret in pattern.findall(text)
        }
        if secrets:
            findings.append(f"{name} has {', '.join(sorted(secrets))}")
    return findings
