"""What surrounds every console view: the caller, the security policy and error pages."""

from collections.abc import Callable
from typing import Any

from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.contrib.auth.views import redirect_to_login
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.utils.cache import add_never_cache_headers

from console import addresses, once
from messaging.operations.callers import Caller
from registry.api.errors import status_of
from waypost.errors import WaypostError

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

TEAM_IN_VIEW = "team"  # in the session

_TITLES = {403: "Not allowed", 404: "Not found", 503: "Storage does not answer"}


class Request(HttpRequest):
    """What a console view is given."""

    caller: Caller
    htmx: Any
    submission: str  # the key of a form that this request is the first to send


class LoginRequired(LoginRequiredMiddleware):
    def handle_no_permission(self, request: HttpRequest, view_func: Any) -> HttpResponseRedirect:
        """After the login comes a GET, so a POST leads back to the page that it came from."""
        if request.method != "POST":
            return super().handle_no_permission(request, view_func)
        return redirect_to_login(addresses.referrer(request) or "/")


class ConsoleMiddleware:
    def __init__(self, get_response: Callable[[Request], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: Request) -> HttpResponse:
        response = self.get_response(request)
        if key := getattr(request, "submission", ""):
            once.finish(key, response)
        if _is_console(request):
            response.setdefault("Content-Security-Policy", POLICY)
            add_never_cache_headers(response)  # bodies must not outlive the session on disk
        return response

    def process_view(self, request: Request, *_: Any) -> HttpResponse | None:
        if not (_is_console(request) and request.user.is_authenticated):
            return None
        request.caller = Caller.of(request).focused_on(request.session.get(TEAM_IN_VIEW))
        if key := once.key_of(request):
            try:
                if repeat := once.claim(request, key):
                    return repeat
            except WaypostError as error:
                return self.process_exception(request, error)
            request.submission = key
        return None

    def process_exception(self, request: Request, error: Exception) -> HttpResponse | None:
        if not hasattr(request, "caller") or not isinstance(error, WaypostError | Http404):
            return None
        status = status_of(error) if isinstance(error, WaypostError) else 404
        context = {"title": _TITLES.get(status, "That did not work"), "error": error}
        template = "console/parts/error.html" if request.htmx else "console/error.html"
        return render(request, template, context | {"status": status}, status=status)


def _is_console(request: HttpRequest) -> bool:
    return request.resolver_match is not None and request.resolver_match.app_name == "console"
