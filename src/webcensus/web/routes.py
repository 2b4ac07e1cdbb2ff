"""Every page and every call of the API. The API's path is the page's, after /api."""

import inspect
from collections.abc import Sequence
from typing import Any, get_type_hints

import msgspec

from webcensus.version import __version__
from webcensus.web.endpoint import Endpoint, Problem, Requirement, parameters
from webcensus.web.explorer import Context
from webcensus.web.views import audit, groups, sites, surveys

Json = dict[str, Any]


def describe(endpoints: Sequence[Endpoint]) -> Json:
    """The OpenAPI description, from the annotations of the endpoints' queries and records."""
    (problem, *answers), schemas = msgspec.json.schema_components(
        [Problem, *(get_type_hints(endpoint.view)["return"] for endpoint in endpoints)],
        ref_template="#/components/schemas/{name}",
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
    taken = parameters(endpoint.view)
    operation: Json = {
        "operationId": endpoint.view.__name__,
        "summary": inspect.getdoc(endpoint.view),
        "responses": {
            "200": {"description": "The answer.", **_content(answer)},
            "default": {"description": "The cause of a refusal, and its mend.", **_content(problem)},
        },
    }
    if endpoint.method == "POST":
        fields = {field.name: {**field.kind.schema, "description": field.description} for field in taken}
        required = [field.name for field in taken if field.required]
        body = {"type": "object", "properties": fields, "required": required, "additionalProperties": False}
        return operation | {"requestBody": {"required": True, **_content(body)}}
    operation["parameters"] = [
        {
            "name": field.name,
            "in": "path" if f"{{{field.name}}}" in endpoint.api else "query",
            "required": field.required,
            "description": field.description,
            "schema": field.kind.schema,
        }
        for field in taken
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
    Endpoint("GET", "/address/{ip}", groups.address, "address.html", Requirement.NAMES),
    Endpoint("GET", "/sites", sites.sites, "sites.html", Requirement.NAMES),
    Endpoint("GET", "/site/{name}", sites.site, "site.html", Requirement.NAMES),
    Endpoint("POST", "/lookup", sites.look_up, "lookup.html", Requirement.LOOKUPS),
    Endpoint("POST", "/add", sites.add, "added.html", Requirement.LOOKUPS),
    Endpoint("GET", audit.DEEP_PAGE, audit.audit, "audit/deep.html", Requirement.PRIVACY),
    Endpoint("POST", audit.DEEP_PAGE, audit.label, audit.next_url, Requirement.PRIVACY),
    Endpoint("GET", audit.CATEGORY_PAGE, audit.category_audit, "audit/category.html", Requirement.PRIVACY),
    Endpoint("POST", audit.CATEGORY_PAGE, audit.label_category, audit.next_url, Requirement.PRIVACY),
    Endpoint("GET", audit.QUESTION_PAGE, audit.question_audit, "audit/question.html", Requirement.PRIVACY),
    Endpoint("POST", audit.QUESTION_PAGE, audit.answer_question, audit.next_url, Requirement.PRIVACY),
    Endpoint("GET", "/audit/labels", audit.labels, "audit/labels.html", Requirement.PRIVACY),
)


def description(context: Context) -> Json:
    """Of the calls that are on."""
    return describe([endpoint for endpoint in API if endpoint.need.is_met(context.settings)])


DESCRIPTION = Endpoint("GET", "/openapi.json", description, None)

PAGES = (
    *(endpoint for endpoint in API if endpoint.template),
    Endpoint("GET", "/", surveys.report_page, "report.html"),
    Endpoint("GET", "/report", surveys.report_page, "report.html"),
    Endpoint("GET", "/lookup", sites.form, "lookup.html", Requirement.LOOKUPS),
    Endpoint("GET", "/api", description, "api.html"),
)
