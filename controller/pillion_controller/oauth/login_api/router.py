"""The login API: Ark's four routes."""

import functools
from collections.abc import Awaitable, Callable
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from pillion_controller.machinery import live
from pillion_controller.oauth.errors import ApiError, DiscoveryFailed, Refused
from pillion_controller.oauth.login_api import admission, login
from pillion_controller.oauth.login_api.logout import logout
from pillion_controller.oauth.login_api.progress import progress
from pillion_controller.oauth.subject import NO_SECRET_REF, Subject
from pillion_controller.probing.hooks import Context
from pillion_core import config
from pillion_core.client.http import challenge
from pillion_core.client.http.addresses import is_loopback
from pillion_core.errors import PillionError
from pillion_kube.client.api import KubeError
from pillion_kube.login import page, routes, urls
from pillion_kube.login.modes import why_no_shared_login
from pillion_kube.resources.lookup import Unresolved
from pillion_kube.resources.mcpserver import MCPServer

_Handler = Callable[[Context, MCPServer, Request], Awaitable[BaseModel]]


class StartRequest(BaseModel):
    """The body of `start`."""

    force: bool = False
    scopes: Annotated[list[str], Field(max_length=challenge.MAX_SCOPES)] | None = None
    # Where the caller listens for the callback, to relay it. A public callback URL comes first.
    redirect_uri: str | None = None


class LogoutRequest(BaseModel):
    """The body of `logout`."""

    keep_client: bool = False
    delete_secret: bool = False


def router(context: Context) -> APIRouter:
    api, throttle = APIRouter(), admission.Throttle()
    handlers: dict[str, _Handler] = {"start": _start, "status": _status, "logout": _logout}
    for action, handler in handlers.items():
        api.add_route(
            routes.action("{name}", action),
            functools.partial(_serve, context, throttle, handler),
            ["GET" if action == "status" else "POST"],
            action,
        )
    api.add_route(routes.CALLBACK, functools.partial(_callback, context, throttle), ["GET"], "page")
    return api


async def _serve(
    context: Context, throttle: admission.Throttle, handler: _Handler, request: Request
) -> Response:
    try:
        throttle.check(request)
        namespace = request.query_params.get("namespace") or "default"
        server = await admission.find(context, namespace, request.path_params["name"])
        return JSONResponse((await handler(context, server, request)).model_dump())
    except PillionError as error:
        return JSONResponse({"detail": str(error)}, _status_of(error, 422))


def _status_of(error: PillionError, default: int) -> int:
    if isinstance(error, ApiError):
        return error.status
    return 503 if isinstance(error, KubeError) else default


async def _start(context: Context, server: MCPServer, request: Request) -> BaseModel:
    body = await admission.read_body(request, StartRequest)
    await admission.use_proof(context, server, "login", request)
    _require_shared_login(server)
    if not (server.spec.authorization and server.spec.authorization.token_secret_ref):
        raise ApiError(422, NO_SECRET_REF)
    asked = body.scopes or []
    if set(challenge.scopes(asked)) != set(" ".join(asked).split()):
        raise ApiError(400, "a scope must be printable ASCII, without quotes or backslashes")
    redirect_uri = context.callback_url or _loopback_callback(body.redirect_uri)
    subject = Subject(context, server, await live.resolve_now(context.kube, server))
    try:
        return await login.start(subject, redirect_uri, body.force, asked)
    except DiscoveryFailed as error:
        raise ApiError(422, f"OAuth discovery failed: {error}") from None


def _loopback_callback(uri: str | None) -> str:
    uri = uri or routes.loopback_callback(routes.CALLBACK_PORT)
    if not (urls.is_plain(uri) and is_loopback(uri) and urlsplit(uri).scheme == "http"):
        raise ApiError(400, "redirect_uri must be an http:// URL on loopback")
    if uri != urls.origin(uri) + routes.CALLBACK:
        raise ApiError(400, f"redirect_uri must end in {routes.CALLBACK}")
    return uri


async def _status(context: Context, server: MCPServer, request: Request) -> BaseModel:
    secret = await _unresolved(context, server).store.read()
    return progress(server, secret, request.query_params.get("auth_id", ""))


async def _logout(context: Context, server: MCPServer, request: Request) -> BaseModel:
    body = await admission.read_body(request, LogoutRequest)
    if body.keep_client and body.delete_secret:
        raise ApiError(400, "keep_client and delete_secret exclude each other")
    await admission.use_proof(context, server, "logout", request)
    _require_shared_login(server)
    try:
        subject = Subject(context, server, await live.resolve_now(context.kube, server))
    except Unresolved:
        # A broken address or header must not stand in the way of a logout.
        subject = _unresolved(context, server)
    return await logout(subject, body.keep_client, body.delete_secret)


async def _callback(context: Context, throttle: admission.Throttle, request: Request) -> Response:
    state = request.query_params.get("state", "")
    try:
        throttle.check(request)
        subject = await _subject_of(context, state)
        await login.finish(subject, state, request.query_params.multi_items())
    except PillionError as error:
        said = error.description if isinstance(error, Refused) else ""
        text = page.render("Login failed", str(error), said and f"The provider says: {said}")
        return Response(text, _status_of(error, 400), page.HEADERS)
    await login.announce(subject)
    done = f"MCPServer {subject.target.source} has its tokens. You can close this page."
    return Response(page.render("Logged in", done), 200, page.HEADERS)


async def _subject_of(context: Context, state: str) -> Subject:
    """Until the state has proved right, every problem looks the same."""
    try:
        server = await admission.find(context, *login.server_of(state))
        await login.waiting(_unresolved(context, server), state)
    except KubeError:
        raise
    except PillionError:
        raise ApiError(400, login.UNKNOWN) from None
    return Subject(context, server, await live.resolve_now(context.kube, server))


def _unresolved(context: Context, server: MCPServer) -> Subject:
    target = config.ServerConfig(server.metadata.name, "/".join(server.key), secret_url=True)
    return Subject(context, server, target)


def _require_shared_login(server: MCPServer) -> None:
    if reason := why_no_shared_login(server):
        raise ApiError(409, reason)
