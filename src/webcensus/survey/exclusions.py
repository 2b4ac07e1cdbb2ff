"""Reading --exclude files. An entry that we cannot read stops the run: it is somebody's opt-out."""

import ipaddress
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urlsplit

from webcensus.errors import InputError
from webcensus.names.clean import InvalidName, clean_suffix, is_listed_tld

_SEPARATORS = re.compile(r"""[\s,;"']+""")
_RANGE_LIKE = re.compile(r"[\d./]+|[\da-fA-F]*:[\da-fA-F]*:.*")


def read_exclusions(paths: Iterable[str]) -> tuple[set[str], set[str]]:
    """The names (each with all under it) and the CIDR ranges in the files."""
    names, ranges = set[str](), set[str]()
    for path in paths:
        try:
            text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
        except OSError as error:
            raise InputError(f"--exclude {path}: {error.strerror}") from None
        for number, line in enumerate(text.split("\n"), 1):
            for entry in filter(None, _SEPARATORS.split(line.partition("#")[0])):
                try:
                    host = (urlsplit(entry).hostname or "") if "://" in entry else entry
                    if _RANGE_LIKE.fullmatch(host):
                        ranges.add(str(ipaddress.ip_network(host, strict=False)))
                    else:
                        names.add(_name_or_suffix(host))
                except ValueError:
                    raise InputError(
                        f"--exclude {path}, line {number}: {entry[:80]!r} is no name, suffix (such as .mil), "
                        "address or CIDR range; put # before a remark"
                    ) from None
    return names, ranges


def _name_or_suffix(entry: str) -> str:
    suffix = clean_suffix(entry)
    if "." not in entry and not is_listed_tld(suffix):
        raise InvalidName("a stray word")
    return suffix
