"""Django's ASGI handler, with a short way to the views that run on the event loop.

A program that gives its login has no use for sessions, CSRF or messages, and that middleware would
take its request to a thread and back. It gets the same views, and the middleware that is left.
"""

import io
from collections.abc import Iterator
from functools import partial
from typing import Any

from asgiref.sync import iscoroutinefunction
from django.core.handlers.asgi import ASGIHandler, ASGIRequest
from django.core.handlers.exception import response_for_exception
from django.http import HttpResponse
from django.middleware.clickjacking import XFrameOptionsMiddleware
from django.middleware.security import SecurityMiddleware
from django.urls import URLPattern, URLResolver, get_resolver

from registry import blocking

_PREFIX = "/api/v1/"
_OWN_LOGINS = (b"basic ", b"bearer ", b"token ")


class Handler(ASGIHandler):
    def __init__(self) -> None:
        super().__init__()
        self._routes = list(_loop_routes())
        self._security: Any = SecurityMiddleware(HttpResponse)
        self._framing: Any = XFrameOptionsMiddleware(HttpResponse)
        self._added: dict[bool, list[tuple[bytes, bytes]]] = {}  # by whether a request is secure

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if not (found := self._view_for(scope)):
            return await super().__call__(scope, receive, send)
        pieces = [await receive()]
        while pieces[-1].get("more_body"):
            pieces.append(await receive())
        if pieces[-1]["type"] == "http.request":  # and not the client's going
            body = io.BytesIO(b"".join(piece.get("body", b"") for piece in pieces))
            pieces.clear()
            request = ASGIRequest(scope, body)
            response = await self._respond(request, *found)
            headers = _encoded(response) + self._headers_for(request)
            headers.append((b"Content-Length", b"%d" % len(content := response.content)))
            status = response.status_code
            await send({"type": "http.response.start", "status": status, "headers": headers})
            await send({"type": "http.response.body", "body": content})

    def _view_for(self, scope: dict[str, Any]) -> tuple[Any, dict[str, Any]] | None:
        login = next((value for name, value in scope["headers"] if name == b"authorization"), b"")
        if login.lower().startswith(_OWN_LOGINS) and scope["path"].startswith(_PREFIX):
            rest = scope["path"].removeprefix(_PREFIX)
            for route in self._routes:
                if matched := route.pattern.match(rest):
                    return route.callback, matched[2]
        return None

    async def _respond(self, request: ASGIRequest, view: Any, arguments: dict[str, Any]) -> Any:
        try:
            request.get_host()  # which raises for one that is not allowed
            response = self._security.process_request(request) or await view(request, **arguments)
            return response.render() if hasattr(response, "render") else response
        except Exception as error:
            return await blocking.in_thread(partial(response_for_exception, request, error))

    def _headers_for(self, request: ASGIRequest) -> list[tuple[bytes, bytes]]:
        """Those that the middleware adds to every answer."""
        if (is_secure := request.is_secure()) not in self._added:
            sample = self._security.process_response(request, HttpResponse())
            del sample["Content-Type"]
            self._added[is_secure] = _encoded(self._framing.process_response(request, sample))
        return self._added[is_secure]


def _encoded(response: HttpResponse) -> list[tuple[bytes, bytes]]:
    return [(name.encode(), value.encode("latin-1")) for name, value in response.items()]


def _loop_routes() -> Iterator[URLPattern]:
    for part in get_resolver().url_patterns:
        if isinstance(part, URLResolver) and f"/{part.pattern}" == _PREFIX:
            for route in part.url_patterns:
                if isinstance(route, URLPattern) and iscoroutinefunction(route.callback):
                    yield route
