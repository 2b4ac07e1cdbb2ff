"""How an option is declared, and what follows from that for keywords, manifests and command lines.

A command's options are the fields of a TypedDict. A field's type is what the keyword takes. It is annotated with
a `Flag`, and with a `Stored` if the survey remembers it.
"""

import datetime
import numbers
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from types import NoneType
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

from webcensus.errors import InputError
from webcensus.store.manifest import Stage

Record = TypeVar("Record", bound=Mapping[str, object])


@dataclass(frozen=True)
class Flag:
    """What a user sees of an option, and which values it takes."""

    metavar: str | None
    help: str
    default: Any = None
    default_text: str | None = None
    """What the help says of a default that is no plain value."""
    name: str | None = None
    """The flag, where it is not the keyword with dashes."""
    choices: Sequence[str] = ()
    least: int | None = None
    most: int | None = None
    read: Callable[[Any], Any] | None = None
    """Turns one value into its usual form, or raises ValueError with what the option takes."""
    in_config: bool = True
    """False where the same key in a config file would mean something else, for another command."""


class Resume(Enum):
    """What may happen to a stored option when its command is given again."""

    FREE = auto()
    FIXED = auto()
    MAY_GROW = auto()


@dataclass(frozen=True)
class Stored:
    """An option that the manifest keeps, and that the report gives among the commands that repeat a survey."""

    resume: Resume = Resume.FREE
    once: Stage = Stage.VISIT
    """The rule holds once this stage has committed work."""
    redoes: Stage | None = None
    """The stage that is done again when the value changes."""
    inherited: bool = False
    """Whether it keeps its stored value where it is not given. Otherwise it takes its default."""
    compared_by: Callable[[Any], Any] = lambda value: value
    affects: Sequence[str] = ()
    """The tables that it can move, for a comparison to warn of."""
    private: bool = False
    """It is left out of the report, since it tells of the surveyor and not of the method."""


EVERY_TABLE = ("*",)


@dataclass(frozen=True)
class Option:
    keyword: str
    kind: type
    """That of one value: bool, int, float or str."""
    repeatable: bool
    is_path: bool
    flag: Flag
    stored: Stored | None

    @property
    def name(self) -> str:
        """The flag. A switch that is on by default has only the flag that turns it off."""
        prefix = "--no-" if self.flag.default is True else "--"
        return self.flag.name or prefix + self.keyword.replace("_", "-")

    @property
    def default(self) -> Any:
        if self.flag.default is not None:
            return self.flag.default
        if self.kind is bool:
            return False
        return () if self.repeatable else None

    def checked(self, value: Any) -> Any:
        """The value in its usual form. That of a repeatable option is a tuple."""
        if not self.repeatable:
            return self._checked_one(value)
        values = (
            value if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping) else [value]
        )
        if not self.flag.choices:
            return tuple(map(self._checked_one, values))
        words = (word for text in values for word in str(text).split(",") if word.strip())
        return tuple(sorted(set(map(self._checked_one, words))))

    def words(self, value: Any) -> list[str]:
        """The value as on a command line. A file is not named, since its path can give a site away."""
        if self.kind is bool:
            return [] if value == self.default else [self.name]
        if value is None:
            return []
        words = []
        for one in value if self.repeatable else [value]:
            words += [self.name, self.shown(one)]
        return words

    def shown(self, value: object) -> str:
        if self.is_path:
            return self.flag.metavar or "FILE"
        if self.flag.metavar == "SHARE":
            return f"{100 * cast(float, value):g}%"
        return f"{value:g}" if isinstance(value, float) else str(value)

    def _checked_one(self, value: Any) -> Any:
        flag = self.flag
        try:
            usual = (flag.read or _READERS[self.kind])(value)
        except InputError:
            raise
        except ValueError as wanted:
            raise InputError(f"{self.name} takes {wanted}, not {value!r:.200}") from None
        if flag.choices:
            usual = usual.strip().lower()
            if usual not in flag.choices:
                raise InputError(f"{self.name} takes {', '.join(flag.choices)}, not {value!r}")
        if flag.most is not None and not flag.least <= usual <= flag.most:
            raise InputError(f"{self.name} must be from {flag.least} to {flag.most}, not {value}")
        if flag.least is not None and usual < flag.least:
            raise InputError(f"{self.name} must be {flag.least} or more, not {value}")
        return usual


def _switch(value: Any) -> bool:
    if isinstance(value, Iterable) or value not in (True, False):
        raise ValueError("True or False")
    return bool(value)


def _whole_number(value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise ValueError("a whole number")
    return int(value)


def _number(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise ValueError("a number")
    return float(value)


def text(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | os.PathLike | numbers.Real | datetime.date):
        raise ValueError("a text")
    return str(os.fspath(value) if isinstance(value, os.PathLike) else value)


_READERS: dict[type, Callable[[Any], Any]] = {bool: _switch, int: _whole_number, float: _number, str: text}


@cache
def options_of(record: type) -> dict[str, Option]:
    """By keyword."""
    options = {}
    for keyword, annotation in get_type_hints(record, include_extras=True).items():
        accepted, *notes = get_args(annotation)
        kinds = [kind for kind in get_args(accepted) or [accepted] if kind is not NoneType]
        by_class = {type(note): note for note in notes}
        options[keyword] = Option(
            keyword,
            kinds[0] if kinds in ([bool], [int], [float]) else str,
            any(get_origin(kind) is Sequence for kind in kinds),
            os.PathLike[str] in kinds,
            by_class[Flag],
            by_class.get(Stored),
        )
    return options


def stored_options_of(record: type) -> Iterator[tuple[Option, Stored]]:
    return ((option, option.stored) for option in options_of(record).values() if option.stored)


def checked(record: type[Record], keywords: Mapping[str, Any]) -> Record:
    """The keywords that have a value, each in its usual form. Unknown ones are refused as a function would."""
    options = options_of(record)
    if unknown := sorted(keywords.keys() - options.keys()):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    given = {name: options[name].checked(value) for name, value in keywords.items() if value is not None}
    return cast(Record, given)


def with_defaults(record: type[Record], values: Mapping[str, Any]) -> Record:
    """Every option of the record. `values` may be given ones or a manifest's, and their other keys are left out."""
    options = options_of(record)
    return cast(Record, {name: values.get(name, option.default) for name, option in options.items()})


def part_of(record: type[Record], values: Mapping[str, Any]) -> Record:
    """Those of the values that are options of the record."""
    return cast(Record, {name: value for name, value in values.items() if name in options_of(record)})


def several(values: Any) -> tuple[str, ...]:
    """One text or path, or any number of them."""
    return tuple(map(str, [values] if isinstance(values, str | os.PathLike) else values))
