"""Every page and every call of the API. The API's path is the page's, after /api."""

import inspect
from collections.abc import Sequence
from typing import Any

import msgspec

from webcensus.version import __version__
from webcensus.web.endpoint import Endpoint, Need, Nothing, Problem, parameters
from webcensus.web.explorer import Context
from webcensus.web.views import audit, groups, sites, surveys

# The OpenAPI description, made from the endpoints and the annotations of their queries and records.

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


API = (
    Endpoint("GET", "/surveys", surveys.surveys, "surveys.html"),
    Endpoint("GET", "/summary", surveys.summary, None),
    Endpoint("GET", "/report", surveys.report, None),
    Endpoint("GET", "/changes", surveys.changes, "changes.html"),
    Endpoint("GET", "/estimate", surveys.estimate, "estimate.html"),
    Endpoint("GET", "/vendors", groups.vendors, "directory.html"),
    Endpoint("GET", "/vendor", groups.vendor, "group.html"),
    Endpoint("GET", "/networks", groups.networks, "directory.html"),
    Endpoint("GET", "/network", groups.network, "group.html"),
    Endpoint("GET", "/address/{ip}", groups.address, "address.html", Need.NAMES),
    Endpoint("GET", "/sites", sites.sites, "sites.html", Need.NAMES),
    Endpoint("GET", "/site/{name}", sites.site, "site.html", Need.NAMES),
    Endpoint("POST", "/lookup", sites.look_up, "lookup.html", Need.LOOKUPS),
    Endpoint("POST", "/add", sites.add, "added.html", Need.LOOKUPS),
    Endpoint("GET", audit.DEEP_PAGE, audit.audit, "audit/deep.html", Need.PRIVACY),
    Endpoint("POST", audit.DEEP_PAGE, audit.label, audit.next_site, Need.PRIVACY),
    Endpoint("GET", audit.CATEGORY_PAGE, audit.category_audit, "audit/category.html", Need.PRIVACY),
    Endpoint("POST", audit.CATEGORY_PAGE, audit.label_category, audit.next_page, Need.PRIVACY),
    Endpoint("GET", "/audit/labels", audit.labels, "audit/labels.html", Need.PRIVACY),
)


def description(context: Context, query: Nothing) -> dict[str, Any]:
    """Of the calls that are on."""
    return describe([each for each in API if each.need.is_met(context.explorer.settings)])


DESCRIPTION = Endpoint("GET", "/openapi.json", description, None)

PAGES = (
    *(each for each in API if each.template),
    Endpoint("GET", "/", surveys.report_page, "report.html"),
    Endpoint("GET", "/report", surveys.report_page, "report.html"),
    Endpoint("GET", "/lookup", sites.form, "lookup.html", Need.LOOKUPS),
    Endpoint("GET", "/api", description, "api.html"),
)
