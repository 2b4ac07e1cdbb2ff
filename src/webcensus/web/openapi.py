"""The OpenAPI description, made from the endpoints and the annotations of their queries and records."""

import dataclasses
import inspect
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

from webcensus.version import __version__
from webcensus.web.endpoint import Endpoint, Problem
from webcensus.web.queries import parameters

Json = dict[str, Any]

_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}


def describe(endpoints: Iterable[Endpoint]) -> Json:
    schemas = _Schemas()
    paths: dict[str, Json] = {}
    for endpoint in endpoints:
        paths.setdefault(endpoint.api, {})[endpoint.method.lower()] = _operation(endpoint, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "webcensus explorer", "version": __version__},
        "paths": paths,
        "components": {"schemas": schemas.named},
    }


def _operation(endpoint: Endpoint, schemas: "_Schemas") -> Json:
    taken = parameters(endpoint.query)
    operation: Json = {
        "operationId": endpoint.view.__name__,
        "summary": inspect.getdoc(endpoint.view),
        "responses": {
            "200": {"description": "The answer.", **_content(schemas.of(endpoint.record))},
            "default": {
                "description": "The cause of a refusal, and its mend.",
                **_content(schemas.of(Problem)),
            },
        },
    }
    if endpoint.method == "POST":
        fields = {each.name: {**each.kind.schema, "description": each.description} for each in taken}
        body = _object(fields, [each.name for each in taken if each.required])
        return operation | {"requestBody": {"required": True, **_content(body)}}
    operation["parameters"] = [
        {
            "name": each.name,
            "in": "path" if f"{{{each.name}}}" in endpoint.api else "query",
            "required": each.required,
            "description": each.description,
            "schema": each.kind.schema,
        }
        for each in taken
    ]
    return operation


def _content(schema: Json) -> Json:
    return {"content": {"application/json": {"schema": schema}}}


def _object(properties: Json, required: Sequence[str]) -> Json:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


class _Schemas:
    """JSON Schemas of annotations. Each TypedDict and dataclass goes into `named`."""

    def __init__(self) -> None:
        self.named: dict[str, Json] = {}
        self._names: dict[type, str] = {}

    def of(self, kind: Any) -> Json:
        origin, arguments = get_origin(kind), get_args(kind)
        if kind in _SCALARS:
            return {"type": _SCALARS[kind]}
        if origin in (Union, UnionType):
            return {"anyOf": [self.of(each) for each in arguments]}
        if origin is Literal:
            return {"enum": list(arguments)}
        if origin in (list, tuple, Sequence):
            return {"type": "array", "items": self.of(arguments[0])}
        if origin in (dict, Mapping):
            return {"type": "object", "additionalProperties": self.of(arguments[1])}
        if issubclass(kind, Enum):
            return {"type": "string", "enum": [each.value for each in kind]}
        return {"$ref": f"#/components/schemas/{self._record(kind)}"}

    def _record(self, kind: Any) -> str:
        assert is_typeddict(kind) or dataclasses.is_dataclass(kind), kind
        if kind not in self._names:
            name = kind.__name__
            if name in self._names.values():
                name = kind.__module__.rpartition(".")[2].title().replace("_", "") + name
            self._names[kind] = name
            fields = {field: self.of(hint) for field, hint in get_type_hints(kind).items()}
            optional = getattr(kind, "__optional_keys__", ())
            self.named[name] = _object(fields, [field for field in fields if field not in optional])
        return self._names[kind]
