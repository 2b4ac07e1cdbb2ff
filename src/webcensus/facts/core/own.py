"""Loading a user's rules and facts. Code comes from a flag, an argument or an installed package, and nowhere else."""

import contextlib
import dis
import inspect
import io
import linecache
import os
import pickle
import re
import sys
import traceback
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from importlib.metadata import entry_points
from itertools import chain
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from webcensus.errors import InputError
from webcensus.facts.core.fact import Fact
from webcensus.facts.core.registry import Registry, built_in
from webcensus.facts.technologies.rules import TECHNOLOGIES
from webcensus.facts.technologies.wappalyzer import read_sets, sets_in
from webcensus.names.entries import ListFault
from webcensus.names.source import read_lines
from webcensus.progress import log
from webcensus.rulefiles import OwnRules, Row, digest_of

ENTRY_POINTS = "webcensus.facts"
MAX_RULE_FILE = 16 * 2**20

FactSource = Fact | str | os.PathLike[str]

# A version for a user's function that changes with its source, and with the data and functions that it names.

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


class _Home:
    """The user's own code: a fact's module, and the modules and packages beside its file."""

    def __init__(self, module: str) -> None:
        self._module = module
        file = _file_of(module)
        # What is installed beside a module has nothing to do with it.
        self._folder = file.parent if file and not file.parent.name.endswith("-packages") else None

    def holds(self, module: str) -> bool:
        if self._folder and (file := _file_of(module)):
            return file.parent == self._folder or file.is_relative_to(self._folder / module.partition(".")[0])
        return module == self._module

    def imported_in(self, code: CodeType) -> list[bytes]:
        """The sources of the own modules that a function imports only when it runs."""
        names = [step.argval for step in dis.get_instructions(code) if step.opname == "IMPORT_NAME"]
        files = [self._folder / f"{name.replace('.', '/')}.py" for name in names if self._folder]
        return [file.read_bytes() for file in files if file.is_file()]


def _file_of(module: str) -> Path | None:
    file = getattr(sys.modules.get(module), "__file__", None)
    return Path(file).resolve() if file else None


def fingerprint(function: object) -> str:
    return digest_of(_described(function, _Home(function.__module__), {}))


def _described(value: object, home: _Home, seen: dict[int, object]) -> object:
    """A description that is the same in every process. Code from outside `home` goes by its name."""

    def all_of(*parts: object) -> list[object]:
        return [_described(part, home, seen) for part in parts]

    match value:
        case None | str() | bytes() | int() | float():
            return value
        case tuple():
            return all_of(*value)
        case set() | frozenset():
            return sorted(ascii(_described(part, home, dict(seen))) for part in value)
        case ModuleType():
            return value.__name__
        case type() | FunctionType() if not home.holds(value.__module__):
            return value.__qualname__
    if id(value) in seen:
        return list(seen).index(id(value))
    seen[id(value)] = value  # which also keeps its id from being used again
    match value:
        case Mapping():
            return all_of(*value.items())
        case list():
            return all_of(*value)
        case FunctionType():
            used = [*_used(value, home), *home.imported_in(value.__code__)]
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return all_of(value.__code__, value.__defaults__, value.__kwdefaults__, *used, *cells)
        case CodeType():
            try:
                return inspect.getsource(value)
            except OSError:  # it was generated, or typed at a prompt
                return all_of(value.co_code, value.co_names, value.co_consts)
        case type():
            return all_of(
                *value.__bases__,
                *(member for name, member in vars(value).items() if name not in _ABOUT_A_CLASS),
            )
        case re.Pattern():
            return value.pattern, value.flags
    if inner := [getattr(value, name) for name in _WRAPPED if hasattr(value, name)]:
        return all_of(*inner)
    try:  # what pickle would store of an object is all its state
        return all_of(
            *(list(part) if isinstance(part, Iterator) else part for part in value.__reduce_ex__(4))
        )
    except (TypeError, pickle.PicklingError):
        return type(value).__qualname__


def _used(function: FunctionType, home: _Home) -> Iterator[object]:
    """What its names stand for in its own module, and in the user's modules that they lead to."""
    names = sorted(set(_names(function.__code__)))
    scopes = [function.__globals__]
    for scope in scopes:  # it grows
        for value in map(scope.get, names):
            yield value
            is_own = isinstance(value, ModuleType) and home.holds(value.__name__)
            if is_own and all(vars(value) is not known for known in scopes):
                scopes.append(vars(value))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


# Sending a user's facts to workers, which may be on machines that have none of the user's files.

_CACHED = type(cache(len))


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, modules: Container[str]) -> None:
        super().__init__(file)
        self._modules = modules

    def reducer_override(self, thing: Any) -> Any:
        """cloudpickle would send a function under `functools.cache` by its name alone."""
        if isinstance(thing, _CACHED) and thing.__module__ in self._modules:
            return _cached, (thing.__wrapped__, thing.cache_parameters())
        return super().reducer_override(thing)


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


def pack(facts: Sequence[Fact]) -> bytes:
    """The functions themselves, with all that they use of their own modules."""
    modules = {fact.function.__module__ for fact in facts}
    packed = io.BytesIO()
    with contextlib.ExitStack() as stack:
        for name in modules & sys.modules.keys():
            cloudpickle.register_pickle_by_value(sys.modules[name])
            stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        try:
            _Pickler(packed, modules).dump(tuple(facts))
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(
                f"a fact cannot be sent to the workers ({error}): open such a thing in a function under functools.cache"
            ) from None
    return packed.getvalue()


def unpack(packed: bytes, rules: OwnRules) -> Registry:
    try:
        return Registry(pickle.loads(packed), rules)
    except ImportError as error:
        raise InputError(
            f"a fact uses the module {error.name}, which a worker lacks: install it there"
        ) from None


# Reading a user's files.


def load_registry(rules: Iterable[str] = (), facts: FactSource | Iterable[FactSource] = ()) -> Registry:
    """`rules` are folders of rule files, or sets in JSON. `facts` are declared functions, or files of them."""
    sources = facts if isinstance(facts, Iterable) and not isinstance(facts, str) else [facts]
    found = dict.fromkeys(chain(_installed(), *map(_facts_of, dict.fromkeys(sources))))
    for name, count in Counter(fact.declaration.name for fact in (*built_in(), *found)).items():
        if count > 1:
            raise InputError(f"there is already a fact called {name}: give yours another name")
    own = [_with_version(fact) for fact in found]
    pack([fact for fact in own if fact.declaration.needs.in_visit])  # refuse now what no worker could get
    return Registry(tuple(own), _read_rules(map(Path, rules)))


def _with_version(fact: Fact) -> Fact:
    version = fact.declaration.version or fingerprint(fact.function)
    return replace(fact, declaration=replace(fact.declaration, version=version))


def _installed() -> Iterator[Fact]:
    for entry in sorted(entry_points(group=ENTRY_POINTS), key=lambda entry: entry.name):
        try:
            loaded = entry.load()
            yield from [loaded] if isinstance(loaded, Fact) else _facts_in(loaded)
        except Exception as error:
            raise InputError(
                f"cannot load the facts of {entry.value} ({error!r}): mend or uninstall it"
            ) from None


def _facts_of(source: FactSource) -> list[Fact]:
    if isinstance(source, Fact):
        return [source]
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"{getattr(source, '__name__', source)} is no fact: declare it with @webcensus.fact")
    path = Path(source).absolute()
    module = ModuleType(f"webcensus_facts_{digest_of(str(path))}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    linecache.checkcache(str(path))
    try:
        with contextlib.redirect_stdout(sys.stderr):
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
        ]
        line = lines[-1] if lines else getattr(error, "lineno", None)
        cause = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise InputError(f"--facts {source}{f', line {line}' if line else ''}: {cause}") from None
    if not (facts := _facts_in(module)):
        raise InputError(
            f'--facts {source} declares no fact: put @webcensus.fact(needs="page") above a function'
        )
    return facts


def _read_rules(folders: Iterable[Path]) -> OwnRules:
    known = {file.path.stem: file for fact in built_in() for file in fact.rules}
    names = ", ".join(sorted(file.path.name for file in known.values()))
    rows: dict[str, list[Row]] = defaultdict(list)
    for folder in folders:
        sets = [folder] if folder.is_file() and folder.suffix.lower() == ".json" else sets_in(folder)
        if sets:
            rows[TECHNOLOGIES.path.stem] += read_sets([(path, "\n".join(_lines(path))) for path in sets])
        paths = [
            path
            for path in sorted(folder.glob("[!.~]*"))
            if path.suffix.lower() in (".tsv", ".csv")
            or (path.name.lower().partition(".")[0] in known and path.is_file() and path not in sets)
        ]
        if not (paths or sets):
            raise InputError(
                f"--rules {folder} is no folder with rule files: give one that holds any of {names}, "
                "or a .json file in Wappalyzer's format"
            )
        for path in paths:
            if (name := path.stem.lower()) not in known:
                raise InputError(f"{path} is not the name of a rule file: those are {names}")
            if not (found := known[name].checked(_lines(path), path)):
                log.warning(f"{path} holds no rule")
            rows[name] += found
    return OwnRules(dict(rows))


def _lines(path: Path) -> Iterator[str]:
    size = 0
    try:
        for number, line in enumerate(read_lines(path), 1):
            if (size := size + len(line) + 1) > MAX_RULE_FILE:
                raise ListFault(f"is larger than the limit of {MAX_RULE_FILE >> 20} MiB")
            if line.encode(errors="replace").decode() != line:
                raise InputError(f"{path}, line {number}: it is not UTF-8: save the file as UTF-8")
            yield unicodedata.normalize("NFC", line)  # as pages have their accents
    except ListFault as fault:
        raise InputError(f"{path} {fault}") from None


def _facts_in(module: object) -> list[Fact]:
    return [value for value in vars(module).values() if isinstance(value, Fact)]
