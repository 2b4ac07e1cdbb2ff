"""The types that a fact may give, and the check that a value has its column's type."""

import math
import types
import typing
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any

from webcensus.errors import InputError
from webcensus.facts.core.declaration import Column, ValueType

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
    kinds = [each for each in typing.get_args(hint) if each is not types.NoneType]
    return (
        kinds[0] if typing.get_origin(hint) in (types.UnionType, typing.Union) and len(kinds) == 1 else hint
    )


def _type_of(hint: Any) -> ValueType:
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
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
        None if it is None else _fitted(column.type, it) for column, it in zip(columns, values, strict=True)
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
            isinstance(it, str) for it in value
        ):
            texts = dict.fromkeys(value if isinstance(value, Sequence) else sorted(value))
            return [text.encode(errors="replace").decode() for text in texts]
    raise TypeError(f"it returned {type(value).__name__}, which does not fit its return annotation")
