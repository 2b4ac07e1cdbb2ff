"""A fact: a pure function of an observation, with a name, what it needs, and the columns that it fills."""

import dataclasses
import inspect
import math
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from importlib import metadata
from typing import Any

from webcensus.errors import InputError
from webcensus.facts.core.declaration import Base, Column, Declaration, Need, ValueType
from webcensus.facts.core.observation import Observation
from webcensus.rulefiles import Row, RuleFile, digest_of

Value = bool | int | float | str | list[str] | None

_SCALARS = {bool: ValueType.FLAG, int: ValueType.WHOLE, float: ValueType.NUMBER, str: ValueType.TEXT}
_COLLECTIONS = (list, tuple, set, frozenset)


def fields_of(name: str, function: Callable[..., Any]) -> dict[str, ValueType]:
    """The columns that a function fills, by its return annotation. With none, it fills one with text."""
    try:
        # The argument's annotation is left alone, since its type may be imported for type checkers only.
        returning = types.SimpleNamespace(
            __annotations__={"return": function.__annotations__.get("return", str)}
        )
        returned = _without_none(
            typing.get_type_hints(returning, getattr(function, "__globals__", {}))["return"]
        )
        hints = typing.get_type_hints(returned) if hasattr(returned, "_fields") else {name: returned}
        return {field.lower(): _type_of(_without_none(hint)) for field, hint in hints.items()}
    except (NameError, TypeError) as error:
        raise InputError(f"the fact {name} must return bool, int, float, str or list[str]: {error}") from None


def _without_none(hint: Any) -> Any:
    kinds = [kind for kind in typing.get_args(hint) if kind is not types.NoneType]
    return (
        kinds[0] if typing.get_origin(hint) in (types.UnionType, typing.Union) and len(kinds) == 1 else hint
    )


def _type_of(hint: Any) -> ValueType:
    origin = typing.get_origin(hint) or hint
    arguments = typing.get_args(hint)
    if origin in _COLLECTIONS and arguments[:1] in ((), (str,)):
        return ValueType.TEXTS
    for scalar, kind in _SCALARS.items():
        if issubclass(type(arguments[0]) if origin is typing.Literal else origin, scalar):
            return kind
    raise TypeError(f"it is annotated as {hint}")


def checked(columns: Sequence[Column], result: Any) -> list[Value]:
    """A function's result as the values of its columns. It raises TypeError for one that does not fit."""
    if result is None:
        return [None] * len(columns)
    values = result if hasattr(result, "_fields") else (result,)
    return [
        None if value is None else _fitted(column.type, value)
        for column, value in zip(columns, values, strict=True)
    ]


def _fitted(kind: ValueType, value: Any) -> Value:
    if isinstance(value, Enum):
        value = value.value
    elif hasattr(value, "tolist"):  # one of NumPy's values
        value = value.tolist()
    match kind, value:
        case ValueType.TEXT, str():
            return str(value) if value.isascii() else value.encode(errors="replace").decode()
        case ValueType.TEXT, int() | float():
            return str(value).lower()
        case ValueType.FLAG, bool():
            return bool(value)
        case ValueType.WHOLE, int() if abs(value) < 2**63:
            return int(value)
        case ValueType.NUMBER, int() | float() if math.isfinite(value):
            return float(value)
        case ValueType.TEXTS, list() | tuple() | set() | frozenset() if all(
            isinstance(text, str) for text in value
        ):
            texts = dict.fromkeys(value if isinstance(value, Sequence) else sorted(value))
            return [text.encode(errors="replace").decode() for text in texts]
    raise TypeError(f"it returned {type(value).__name__}, which does not fit its return annotation")


@dataclass(frozen=True, eq=False)
class Fact:
    """Calling it calls its function."""

    declaration: Declaration
    function: Callable[[Observation], Any] | None
    """`category` has none, since a bot wall ends a visit and so the visit decides it. `use` is made of others."""
    rules: Sequence[RuleFile[Any]] = ()
    trusted: bool = False
    """Whether its values go unchecked. mypy has checked those of a built-in fact, and checking each is slow."""
    titles: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """What people call those of its columns that have no heading, and so no table."""
    labels: Mapping[str, Mapping[str, str]] = dataclasses.field(default_factory=dict)
    """By column, what a page shows for a value. Surveys store neither, so a better word reaches old ones too."""
    registry: Callable[[], bytes] | None = None
    """Gives the registry of a user's fact, pickled for the process that is to read it."""

    def __call__(self, site: Observation) -> Any:
        assert self.function
        return self.function(site)

    def stamped(self) -> Declaration:
        """The declaration, with a version that also covers the columns and the rules in force."""
        own = self.declaration
        parser = metadata.version("turbohtml") if own.needs is Need.PAGE else None
        # A user's note decides nothing, and `forget` may have to empty it.
        rows = [[*map(_without_note, file.own_rows()), *file.rows] for file in self.rules]
        columns = [(column.field, column.type.value) for column in own.columns]
        return replace(own, version=digest_of([own.version, own.needs.value, columns, rows, parser]))


def _without_note(row: Row) -> Row:
    return {name: cell for name, cell in row.items() if name != "note"}


def fact(
    *,
    needs: str,
    label: str | Mapping[str, str] | None = None,
    among: str | None = None,
    none: str | None = None,
    version: str | None = None,
) -> Callable[[Callable[[Observation], Any]], Fact]:
    """Declare a function of an `Observation` as a fact about a site. The function's name is the column's.

    `needs` is `domain`, `dns`, `headers`, `tls` or `page`. The return annotation is the column's type: bool, int,
    float, str or list[str], or a NamedTuple of those for several columns. None means that the fact does not apply.

    `label` is the heading of the fact's table. As a mapping, it names the columns that get a table. Surveys are
    compared only where a fact has one `version`, which is by default a hash of the function's source.

    `among` is what its tables count: `sites` or `content_sites`. Those of a domain's fact count `registrations`.
    `none` names their row for a value of None.
    """
    if needs not in list(Need):
        raise InputError(f"a fact needs one of {', '.join(Need)}, not {needs!r}")
    bases = [Base.REGISTRATIONS] if needs == Need.DOMAIN else [Base.SITES, Base.CONTENT_SITES]
    if among not in (None, *bases):
        raise InputError(f"a fact that needs {needs} is counted among {' or '.join(bases)}, not {among!r}")

    def declare(function: Callable[[Observation], Any]) -> Fact:
        name = getattr(function, "__name__", repr(function)).lower()
        if not name.isidentifier():
            raise InputError(f"a fact is a function with a name, which {name} is not: write it with def")
        if inspect.iscoroutinefunction(function):
            raise InputError(f"the fact {name} is async: a fact is a plain function, and sends nothing")
        fields = fields_of(name, function)
        headings: Mapping[str, str]
        if label is None:
            headings = {field: field.replace("_", " ").strip().capitalize() for field in fields}
        elif isinstance(label, str):
            headings = {next(iter(fields)): label}
        else:
            headings = label
        if unknown := headings.keys() - fields.keys():
            raise InputError(
                f"the label of {name} names {min(unknown)}, and its columns are {', '.join(fields)}"
            )
        columns = tuple(Column(field, field, kind, headings.get(field)) for field, kind in fields.items())
        return Fact(
            Declaration(name, Need(needs), columns, version, among=Base(among or bases[0]), none=none),
            function,
        )

    return declare


def ruled_by(*files: RuleFile[Any]) -> Callable[[Fact], Fact]:
    """Name the rule files of a built-in fact, so that its version follows them and `--rules` takes their like."""
    return lambda declared: replace(declared, rules=files)


def titled(**titles: str) -> Callable[[Fact], Fact]:
    return lambda declared: replace(declared, titles=titles)


def with_labels(**labels: Mapping[str, str]) -> Callable[[Fact], Fact]:
    return lambda declared: replace(declared, labels=labels)
