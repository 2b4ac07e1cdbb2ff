"""What both audits do with their CSV."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from webcensus.errors import InputError
from webcensus.present.terminal.rows import Format, print_rows
from webcensus.present.terminal.sheet import Sheet

_MOST_NAMED = 20


def write_sheet(out: Path, rows: Sequence[Mapping[str, object]], taking_back: str) -> None:
    """A file that differs is never overwritten. `taking_back` is the command that would read it."""
    text = io.StringIO()
    print_rows(pa.Table.from_pylist(list(rows)).to_reader(), Format.CSV, text)
    sheet = text.getvalue().encode("utf-8-sig")  # without the mark, Excel garbles the titles
    try:
        if not out.exists():
            with out.open("xb") as file:
                file.write(sheet)
        elif not out.is_file() or out.read_bytes() != sheet:
            raise InputError(
                f"{out} exists and may hold edits: take them with `{taking_back}`, or give another --out"
            )
    except OSError as error:
        raise InputError(f"cannot write {out} ({error.strerror}): give another --out") from None


def say_stored(page: Sheet, labels: int, replaced: Mapping[str, str]) -> None:
    """`replaced` has, by host, the earlier labels that said otherwise. They may be another person's."""
    page.say(f"Labels stored: {labels:,}.")
    if replaced:
        named = [f"{host} (was {word})" for host, word in replaced.items()]
        more = f", and {len(named) - _MOST_NAMED:,} more" if len(named) > _MOST_NAMED else ""
        page.say(f"They replace other labels for {', '.join(named[:_MOST_NAMED])}{more}.", "yellow")
