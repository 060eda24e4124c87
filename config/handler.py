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
from django.middleware.common import CommonMiddleware
from django.middleware.security import SecurityMiddleware
from django.urls import URLPattern, URLResolver, get_resolver

from registry import blocking

_PREFIX = "/api/v1/"
_OWN_LOGINS = (b"basic ", b"bearer ", b"token ")


class Handler(ASGIHandler):
    def __init__(self) -> None:
        super().__init__()
        self._routes = list(_loop_routes())
        classes = (SecurityMiddleware, CommonMiddleware, XFrameOptionsMiddleware)
        self._middleware: list[Any] = [cls(HttpResponse) for cls in classes]

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if not (found := self._view_for(scope)):
            return await super().__call__(scope, receive, send)
        pieces = [await receive()]
        while pieces[-1].get("more_body"):
            pieces.append(await receive())
        if pieces[-1]["type"] == "http.request":  # and not the client's going
            body = io.BytesIO(b"".join(piece.get("body", b"") for piece in pieces))
            pieces.clear()
            await self.send_response(await self._respond(ASGIRequest(scope, body), *found), send)

    def _view_for(self, scope: dict[str, Any]) -> tuple[Any, dict[str, Any]] | None:
        login = next((value for name, value in scope["headers"] if name == b"authorization"), b"")
        if login.lower().startswith(_OWN_LOGINS) and scope["path"].startswith(_PREFIX):
            rest = scope["path"].removeprefix(_PREFIX)
            for route in self._routes:
                if matched := route.pattern.match(rest):
                    return route.callback, matched[2]
        return None

    async def _respond(self, request: ASGIRequest, view: Any, arguments: dict[str, Any]) -> Any:
        security, common, _ = self._middleware
        try:
            response = security.process_request(request) or common.process_request(request)
            response = response or await view(request, **arguments)
            if hasattr(response, "render"):
                response.render()
        except Exception as error:
            response = await blocking.in_thread(partial(response_for_exception, request, error))
        for each in reversed(self._middleware):
            response = each.process_response(request, response)
        return response


def _loop_routes() -> Iterator[URLPattern]:
    for part in get_resolver().url_patterns:
        if isinstance(part, URLResolver) and f"/{part.pattern}" == _PREFIX:
            for route in part.url_patterns:
                if isinstance(route, URLPattern) and iscoroutinefunction(route.callback):
                    yield route
