"""The OpenAPI description, made from the endpoints and the annotations of their queries and records."""

import inspect
from collections.abc import Sequence
from typing import Any

import msgspec

from webcensus.version import __version__
from webcensus.web.endpoint import Endpoint, Problem
from webcensus.web.queries import parameters

Json = dict[str, Any]


def describe(endpoints: Sequence[Endpoint]) -> Json:
    (problem, *answers), schemas = msgspec.json.schema_components(
        [Problem, *(each.record for each in endpoints)], ref_template="#/components/schemas/{name}"
    )
    paths: dict[str, Json] = {}
    for endpoint, answer in zip(endpoints, answers, strict=True):
        paths.setdefault(endpoint.api, {})[endpoint.method.lower()] = _operation(endpoint, answer, problem)
    return {
        "openapi": "3.1.0",
        "info": {"title": "webcensus explorer", "version": __version__},
        "paths": paths,
        "components": {"schemas": schemas},
    }


def _operation(endpoint: Endpoint, answer: Json, problem: Json) -> Json:
    taken = parameters(endpoint.query)
    operation: Json = {
        "operationId": endpoint.view.__name__,
        "summary": inspect.getdoc(endpoint.view),
        "responses": {
            "200": {"description": "The answer.", **_content(answer)},
            "default": {"description": "The cause of a refusal, and its mend.", **_content(problem)},
        },
    }
    if endpoint.method == "POST":
        fields = {each.name: {**each.kind.schema, "description": each.description} for each in taken}
        required = [each.name for each in taken if each.required]
        body = {"type": "object", "properties": fields, "required": required, "additionalProperties": False}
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
