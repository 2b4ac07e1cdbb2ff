"""Sending a user's facts to workers, which may be on machines that have none of the user's files."""

import contextlib
import io
import pickle
import sys
from collections.abc import Callable, Container, Sequence
from functools import cache, lru_cache
from typing import Any

import cloudpickle

from webcensus.errors import InputError
from webcensus.facts.core.fact import Fact
from webcensus.facts.core.registry import Registry
from webcensus.rulefiles import OwnRules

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
    modules, packed = {fact.function.__module__ for fact in facts}, io.BytesIO()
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
