"""The explorer's server: it checks a request, calls its view, and answers in HTML or JSON."""

import contextlib
import dataclasses
import inspect
import json
import secrets
import signal
import socket
import threading
from collections import defaultdict
from functools import cache, partial
from http import HTTPStatus
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

import duckdb
import uvicorn
from jinja2 import Environment
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from webcensus.erasures import is_stand_in
from webcensus.errors import InputError, WebcensusError
from webcensus.estimators.measures import Measure
from webcensus.estimators.summary import MEANINGS
from webcensus.names.clean import InvalidName, clean_suffix
from webcensus.present.html import environment
from webcensus.present.redaction import WITHHELD
from webcensus.present.sections import breakdowns, changes, groups, overview
from webcensus.progress import log
from webcensus.store import memory
from webcensus.survey.settings import warn_without_contact
from webcensus.web import routes, security
from webcensus.web.endpoint import (
    LONGEST,
    Endpoint,
    Problem,
    Query,
    Refusal,
    Requirement,
    parameters,
    read_query,
)
from webcensus.web.explorer import Context, Explorer
from webcensus.web.figures import links_in
from webcensus.web.hosts import CHOICES, PAGE
from webcensus.web.settings import Settings

LARGEST_BODY = 16_384
_STATIC = {
    "style.css": ("webcensus.present", "templates/style.css", "text/css"),
    "explorer.css": ("webcensus.web", "static/explorer.css", "text/css"),
    "forms.js": ("webcensus.web", "static/forms.js", "text/javascript"),
    "audit.js": ("webcensus.web", "static/audit.js", "text/javascript"),
}
# Crawlers would have every suffix of every month counted.
_ROBOTS = "User-agent: *\nAllow: /$\nDisallow: /\n"
_AUDITOR = "webcensus-auditor"  # a cookie, which only the audits' pages set
_GRACE = 3  # seconds that open requests get at the end


def _render(template: str, request: Request, context: Context, query: Query, **values: object) -> str:
    settings = context.settings
    month = None
    with contextlib.suppress(Refusal):
        month = context.snapshot.month(query.get("survey"))
    return (
        _templates()
        .get_template(template)
        .render(
            values,
            asked={name: value for name, value in query.items() if name not in request.path_params},
            path=request.scope["path"],
            month=month,
            months=context.snapshot.months,
            links=links_in(month, context.domain, names_sites=settings.names_sites),
            damaged=[survey.id for survey in context.snapshot.unusable if survey.damaged],
            smallest_group=settings.report_options.smallest_group,
            on={need.name.lower(): need.is_met(settings) for need in Requirement},
            added=None if settings.public else str(settings.added),
        )
    )


@cache
def _templates() -> Environment:
    templates = environment(
        "webcensus.web",
        changes=changes,
        groups=groups,
        SHARED_PAGES=overview.SHARED_PAGES,
        crossed=breakdowns.crossed,
        group_headline=overview.group_headline,
        small_groups=breakdowns.small_groups,
        MEASURES=list(Measure),
        PAGE=PAGE,
        CHOICES=CHOICES,
    )
    templates.filters["meaning"] = lambda outcome: MEANINGS.get(outcome, outcome)
    # A stranger's URL may be `javascript:`.
    templates.tests["web_url"] = _may_be_linked
    return templates


def _may_be_linked(url: str | None) -> bool:
    """Not with a name withheld, nor at a stand-in, which a stranger could register."""
    if not url or not url.startswith(("http://", "https://")):
        return False
    return WITHHELD not in url and not is_stand_in(url.split("/")[2].rpartition("@")[2])


def make_app(settings: Settings) -> Starlette:
    explorer = Explorer(settings)
    paths: dict[str, dict[str, Endpoint]] = defaultdict(dict)
    for endpoint in routes.PAGES:
        paths[endpoint.page][endpoint.method] = endpoint
    for endpoint in (*routes.API, routes.DESCRIPTION):
        paths[endpoint.api][endpoint.method] = endpoint
    table = [
        Route(path, partial(_answer, explorer, methods), methods=methods) for path, methods in paths.items()
    ]
    for name, (package, file, kind) in _STATIC.items():
        table.append(
            Route(f"/static/{name}", partial(_fixed, files(package).joinpath(file).read_text("utf-8"), kind))
        )
    table.append(Route("/robots.txt", partial(_fixed, _ROBOTS, "text/plain")))
    app = Starlette(
        routes=table,
        middleware=[Middleware(GZipMiddleware, compresslevel=3)],
        exception_handlers={HTTPException: partial(_unrouted, explorer)},
        lifespan=lambda _: explorer.running(),
    )
    app.router.redirect_slashes = False  # it would build a URL from the unchecked Host header
    return app


async def _fixed(text: str, kind: str, request: Request) -> Response:
    return Response(text, media_type=kind, headers=security.response_headers())


async def _answer(explorer: Explorer, methods: dict[str, Endpoint], request: Request) -> Response:
    endpoint = methods["GET" if request.method == "HEAD" else request.method]
    if stranger := _turn_away(explorer, request):
        return stranger
    context = await _context(explorer, request)
    given: dict[str, str] = {}
    query: Query = {}
    try:
        if endpoint.method == "POST":
            security.check_origin(request.headers)
        if not endpoint.need.is_met(explorer.settings):
            raise Refusal(HTTPStatus.FORBIDDEN, endpoint.need.value)
        given = await _posted(request) if endpoint.method == "POST" else dict(request.query_params)
        query = read_query(
            parameters(endpoint.view), given | request.path_params, strict=_wants_json(request)
        )
        with memory.budget(explorer.settings.memory):
            context, record = await _view(endpoint, context, query)
    except WebcensusError as error:
        typed = {field.name: given.get(field.name, "")[:LONGEST] for field in parameters(endpoint.view)}
        return _refused(request, context, query, error, typed)
    return await run_in_threadpool(_shown, request, context, query, endpoint, record)


def _turn_away(explorer: Explorer, request: Request) -> Response | None:
    """Without the menu, which a stranger must not read."""
    try:
        security.check_host(request.headers, explorer.settings.allow_host)
    except Refusal as refusal:
        return _json(Problem(status=refusal.status, error=str(refusal)), refusal.status)
    return None


async def _context(explorer: Explorer, request: Request) -> Context:
    snapshot = await run_in_threadpool(explorer.catalogue.snapshot)
    domain = None
    with contextlib.suppress(InvalidName):
        domain = clean_suffix(request.query_params.get("domain", "")[:LONGEST])
    auditor = request.cookies.get(_AUDITOR, "")[:LONGEST] or None
    if not auditor and request.method == "GET" and not _wants_json(request):
        auditor = secrets.token_hex(8)
    return Context(explorer, snapshot, explorer.visitors.of(request), domain, auditor)


async def _view(endpoint: Endpoint, context: Context, query: Query) -> tuple[Context, object]:
    """Where reading fails, the damaged surveys are set aside and the view is tried without them."""
    catalogue = context.explorer.catalogue
    while True:
        try:
            if inspect.iscoroutinefunction(endpoint.view):
                return context, await endpoint.view(context, **query)
            return context, await run_in_threadpool(endpoint.view, context, **query)
        except (duckdb.Error, OSError) as error:
            await run_in_threadpool(catalogue.set_damaged_aside)
            snapshot = await run_in_threadpool(catalogue.snapshot)
            if snapshot.months == context.snapshot.months:
                log.warning(f"could not answer {endpoint.page}: {error}")
                message = "A survey could not be read: the explorer's log has the cause."
                raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, message) from None
            context = dataclasses.replace(context, snapshot=snapshot)


async def _posted(request: Request) -> dict[str, str]:
    """The fields of a form, or of a JSON object."""
    body = b""
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > LARGEST_BODY:
                raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"Send at most {LARGEST_BODY:,} bytes.")
        if not _wants_json(request):
            return dict(parse_qsl(body.decode()))
        fields = {name: value for name, value in json.loads(body).items() if value is not None}
        if all(type(value) in (str, int) for value in fields.values()):
            return {name: str(value) for name, value in fields.items()}
    except (ValueError, AttributeError, RecursionError, ClientDisconnect):
        pass
    wanted = "a JSON object of texts and whole numbers" if _wants_json(request) else "a form"
    raise Refusal(HTTPStatus.BAD_REQUEST, f"Send {wanted}, in UTF-8.")


def _wants_json(request: Request) -> bool:
    return bool(request.scope["path"].startswith("/api/"))


def _shown(request: Request, context: Context, query: Query, endpoint: Endpoint, record: object) -> Response:
    if _wants_json(request) or endpoint.template is None:
        return _json(record)
    if callable(endpoint.template):
        url = endpoint.template(context, endpoint.page, record)
        return RedirectResponse(url, HTTPStatus.SEE_OTHER, security.response_headers())
    given = {parameter.name: parameter.default for parameter in parameters(endpoint.view)} | query
    response = _html(_render(endpoint.template, request, context, query, record=record, given=given))
    # After Back, an audit's page must show the label that it has now.
    if endpoint.need is Requirement.PRIVACY:
        response.headers["Cache-Control"] = "no-store"
        response.set_cookie(_AUDITOR, context.auditor or "", path="/audit", httponly=True)
    return response


async def _unrouted(explorer: Explorer, request: Request, error: Any) -> Response:
    if stranger := _turn_away(explorer, request):
        return stranger
    status = HTTPStatus(error.status_code)
    message = (
        "There is no such page." if status is HTTPStatus.NOT_FOUND else f"This takes no {request.method}."
    )
    response = _refused(request, await _context(explorer, request), {}, Refusal(status, message), {})
    response.headers.update(error.headers or {})
    return response


def _refused(
    request: Request, context: Context, query: Query, error: WebcensusError, typed: dict[str, str]
) -> Response:
    """`typed` is what the visitor gave for each parameter, so that the page can offer it for mending."""
    message = context.explorer.local(str(error))
    if isinstance(error, Refusal):
        refusal = error
    else:
        status = HTTPStatus.BAD_REQUEST if isinstance(error, InputError) else HTTPStatus.SERVICE_UNAVAILABLE
        refusal = Refusal(status, message)
        if context.settings.public:  # the message is advice for the operator
            log.warning(f"could not answer {request.scope['path']}: {error}")
            message = "This cannot be answered now: the explorer's log has the cause."
    if _wants_json(request):
        response = _json(Problem(status=refusal.status, error=message), refusal.status)
    elif refusal.explained_at:
        response = RedirectResponse(refusal.explained_at, HTTPStatus.SEE_OTHER, security.response_headers())
    else:
        shown = {"status": refusal.status, "error": message, "typed": typed}
        page = _render("refusal.html", request, context, query, record=shown, given=query)
        response = _html(page, refusal.status)
    if refusal.retry_after:
        response.headers["Retry-After"] = str(refusal.retry_after)
    return response


def _json(record: object, status: int = HTTPStatus.OK) -> Response:
    text = json.dumps(record, default=dataclasses.asdict, separators=(",", ":"))
    return Response(text, status, security.response_headers(), "application/json")


def _html(page: str, status: int = HTTPStatus.OK) -> Response:
    return HTMLResponse(page, status, security.response_headers(page))


class Server:
    """It listens from the start, so that `url` can be handed out before `run`."""

    def __init__(self, settings: Settings, host: str, port: int) -> None:
        if not settings.root.is_dir():
            raise InputError(f"{settings.root} is not a folder: give the one that holds the surveys' folders")
        if settings.lookups:
            warn_without_contact(settings.network)
        try:
            self._socket = socket.create_server(
                (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
            )
        except OSError as error:
            cause = str(error.strerror).partition(" (while")[0]
            raise InputError(
                f"cannot listen on {host}, port {port} ({cause}): give another --host or --port"
            ) from None
        if settings.lookups:
            _make_list(settings.added)
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._socket.getsockname()[1]}/"
        config = uvicorn.Config(
            make_app(settings),
            loop="uvloop",
            lifespan="on",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=settings.trust_proxy,
            timeout_graceful_shutdown=_GRACE,
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        """Serve until a signal comes, or `stop`."""
        if (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN
        ):
            # Closing the terminal must end it in order too, so that reports get their last labels.
            signal.signal(signal.SIGHUP, lambda *_: self.stop())
        with self._socket:
            self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True


def _make_list(path: Path) -> None:
    """At the start, so that the operator hears of a fault before a visitor does."""
    try:
        path.open("a").close()
    except OSError as error:
        log.warning(f"cannot write {path} ({error.strerror}), so no name can be added: give another --added")
