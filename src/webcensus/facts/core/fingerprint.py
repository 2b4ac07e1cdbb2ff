"""A version for a user's function that changes with its source, and with the data and functions that it names."""

import inspect
import re
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, ModuleType

from webcensus.facts.core.fact import Fact
from webcensus.rulefiles import digest_of

_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


def fingerprint(function: object) -> str:
    return digest_of(_described(function, function.__module__, frozenset()))


def _described(value: object, home: str, around: frozenset[int]) -> object:
    """A description that is the same in every process. Code from other modules than `home` goes by its name."""
    if id(value) in around:
        return None

    def each(*parts: object) -> list[object]:
        return [_described(part, home, around | {id(value)}) for part in parts]

    match value:
        case None | str() | bytes() | int() | float():
            return value
        case re.Pattern():
            return value.pattern, value.flags
        case Mapping():
            return each(*value.items())
        case set() | frozenset():
            return sorted(map(ascii, each(*value)))
        case list() | tuple():
            return each(*value)
        case Fact():
            return each(value.function)
        case FunctionType() if value.__module__ == home:
            used = [value.__globals__.get(name) for name in sorted(set(_names(value.__code__)))]
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return each(value.__code__, value.__defaults__, value.__kwdefaults__, used, cells)
        case CodeType():
            try:
                return inspect.getsource(value)
            except OSError:  # it was typed at a prompt
                return each(value.co_code, value.co_names, value.co_consts)
        case type() if value.__module__ == home:
            return each(
                {name: it for name, it in vars(value).items() if name == "__init__" or name[0] != "_"}
            )
        case type() | ModuleType() | FunctionType():
            return value.__name__
    return each(type(value), getattr(value, "__wrapped__", None) or _ADDRESS.sub("", repr(value)))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)
