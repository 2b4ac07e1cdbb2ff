"""A version for a user's function that changes with its source, and with the data and functions that it names."""

import inspect
import pickle
import re
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, ModuleType

from webcensus.rulefiles import digest_of

_WRAPPED = ("__wrapped__", "fget", "func", "args", "keywords")  # of a decorator, a property or a partial
# These say where a class is, or repeat what its methods say.
_ABOUT_A_CLASS = (
    "__module__",
    "__firstlineno__",
    "__doc__",
    "__dataclass_fields__",
    "__annotations__",
    "__slotnames__",
)


def fingerprint(function: object) -> str:
    return digest_of(_described(function, function.__module__, {}))


def _described(value: object, home: str, seen: dict[int, object]) -> object:
    """A description that is the same in every process. Code from other modules than `home` goes by its name."""

    def each(*parts: object) -> list[object]:
        return [_described(part, home, seen) for part in parts]

    match value:
        case None | str() | bytes() | int() | float():
            return value
        case tuple():
            return each(*value)
        case set() | frozenset():
            return sorted(ascii(_described(part, home, dict(seen))) for part in value)
        case ModuleType():
            return value.__name__
        case type() | FunctionType() if value.__module__ != home:
            return value.__qualname__
    if id(value) in seen:
        return list(seen).index(id(value))
    seen[id(value)] = value  # which also keeps its id from being used again
    match value:
        case Mapping():
            return each(*value.items())
        case list():
            return each(*value)
        case FunctionType():
            used = [value.__globals__.get(name) for name in sorted(set(_names(value.__code__)))]
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return each(value.__code__, value.__defaults__, value.__kwdefaults__, *used, *cells)
        case CodeType():
            try:
                return inspect.getsource(value)
            except OSError:  # it was generated, or typed at a prompt
                return each(value.co_code, value.co_names, value.co_consts)
        case type():
            return each(
                *value.__bases__, *(it for name, it in vars(value).items() if name not in _ABOUT_A_CLASS)
            )
        case re.Pattern():
            return value.pattern, value.flags
    if inner := [getattr(value, name) for name in _WRAPPED if hasattr(value, name)]:
        return each(*inner)
    try:  # what pickle would store of an object is all its state
        return each(*(list(it) if isinstance(it, Iterator) else it for it in value.__reduce_ex__(4)))
    except (TypeError, pickle.PicklingError):
        return type(value).__qualname__


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)
