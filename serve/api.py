"""The HTTP routes."""

import time
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import fastapi
from fastapi import APIRouter, Body, Depends, FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, PlainTextResponse, Response
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from gtmn.errors import UserError
from gtmn.request import Request
from gtmn.responder import Responder, Result
from gtmn.serve.access import admit
from gtmn.serve.chat import ChatRequest
from gtmn.serve.metrics import exposition
from gtmn.serve.release import Release
from gtmn.serve.schema import Described, Generated, Refusal

MAX_BODY_BYTES = 1 << 20
_PAGES = Path(__file__).with_name("pages")
_OWN_FILES_ONLY = {"Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'"}
_REFUSALS: dict[int | str, dict[str, Any]] = {
    413: {"description": "The body is over 1 MiB."},
    422: {"description": "The request is invalid, or no response can meet its controls.", "model": Refusal},
    429: {"description": "Too many requests are waiting. Try again after Retry-After seconds."},
}


def make_api(release: Release, responder: Responder, respond: Callable[[Request], Awaitable[Result]]) -> FastAPI:
    name, number = release.identity
    started = int(time.time())
    message = "How was your day?"
    controls = {v.name: (v.examples or v.levels)[0] for v in responder.scheme.variables[:1]}
    guarded = APIRouter(dependencies=[Depends(HTTPBearer(auto_error=False)), Depends(admit)])

    @guarded.post("/generate", responses={200: {"model": Generated}, **_REFUSALS})
    async def generate(
        request: Annotated[Request, Body(examples=[{"message": message, "controls": controls, "n": 3}])],
    ) -> Response:
        """Answer a message as ordered."""
        return JSONResponse(await respond(request))

    @guarded.post("/v1/chat/completions", responses=_REFUSALS | {422: {"description": "As for /generate."}})
    async def chat_completions(
        chat: Annotated[
            ChatRequest, Body(examples=[{"messages": [{"role": "user", "content": message}], "controls": controls}])
        ],
    ) -> Response:
        """OpenAI's interface, with `controls` as an extra field. Only the last user turn is answered."""
        completion = chat.completion(await respond(chat.request()), name)
        return (
            Response(chat.events(completion), media_type="text/event-stream")
            if chat.stream
            else JSONResponse(completion)
        )

    @guarded.get("/v1/models")
    async def models() -> dict[str, Any]:
        """The one model that is served, in OpenAI's form."""
        return {"object": "list", "data": [{"id": name, "object": "model", "created": started, "owned_by": "gtmn"}]}

    @guarded.get("/model")
    async def model() -> Described:
        """The model's version, its controls with their valid values, and the terms of its data."""
        return Described(
            name=name,
            version=number,
            controls=responder.controls,
            explains=responder.model.generator.memory is not None,
            state_loss_weight=responder.model.about.training.get("lambda"),
            terms=responder.model.about.terms,
        )

    @guarded.get("/metrics", response_class=PlainTextResponse)
    def metrics() -> bytes:
        """Requests, latency, batch sizes, replicas and unmet orders, for Prometheus."""
        return exposition()

    # FastAPI's own documentation pages load scripts from a CDN.
    api = FastAPI(title="gtmn", version=version("gtmn"), docs_url=None, redoc_url=None)
    api.include_router(guarded)
    api.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)
    api.add_middleware(_bodies_are_json)
    for kind in (UserError, RequestValidationError, HTTPException):
        api.add_exception_handler(kind, _refuse)

    @api.get("/ready")
    async def ready() -> dict[str, bool]:
        """Answered by a replica whose model is loaded. It needs no key, nor does Ray's `/-/healthz`."""
        return {"ready": True}

    pages = {"/": _PAGES / "playground.html", "/docs": _PAGES / "docs.html"}
    for route, file in (pages | {f"/pages/{file.name}": file for file in _PAGES.iterdir()}).items():
        api.add_route(route, lambda _, file=file: FileResponse(file, headers=_OWN_FILES_ONLY))  # type: ignore[misc]
    return api


def _bodies_are_json(app: Callable) -> Callable:
    """`curl -d` labels its body as a form."""

    async def relabelled(scope: dict[str, Any], receive: Callable, send: Callable) -> None:
        headers = [header for header in scope.get("headers", ()) if header[0] != b"content-type"]
        await app(scope | {"headers": [*headers, (b"content-type", b"application/json")]}, receive, send)

    return relabelled


async def _refuse(http: fastapi.Request, error: Exception) -> Response:
    status, reason, headers = 422, str(error), None
    if isinstance(error, HTTPException):
        status, reason, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, RequestValidationError):
        reason = str(UserError.from_problems([own | {"loc": own["loc"][1:]} for own in error.errors()]))
    reason = reason.encode(errors="backslashreplace").decode()  # it may quote half a surrogate pair
    if http.url.path.startswith("/v1/"):
        return JSONResponse({"error": {"message": reason, "type": "invalid_request_error"}}, status, headers)
    return JSONResponse({"detail": reason}, status, headers)
