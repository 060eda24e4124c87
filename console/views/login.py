"""Logging in and out: by password, or through the identity provider."""

from typing import Any

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.views import LoginView, LogoutView
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.views.decorators.http import require_GET
from django_htmx.http import HttpResponseClientRefresh

from console import addresses
from registry.api.errors import status_of
from registry.signon import identities, sessions
from waypost.errors import WaypostError

_BEGUN = "oidc"  # in the session, while the browser is at the provider
_TEMPLATE = "console/login.html"


class Login(LoginView):
    template_name = _TEMPLATE

    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if request.headers.get("HX-Request"):  # The session ended while a page was open.
            return HttpResponseClientRefresh()
        return super().get(request, *args, **kwargs)

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(**kwargs) | _ways_in()

    def form_valid(self, form: AuthenticationForm) -> HttpResponse:
        response = super().form_valid(form)
        if hasattr(user := form.get_user(), "identity"):
            sessions.begin(self.request, user, {"name": form.cleaned_data["username"]})
        return response


class Logout(LogoutView):
    def post(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        sessions.end(request.session)
        return super().post(request, *args, **kwargs)


def _ways_in() -> dict[str, bool]:
    return {"has_oidc": bool(settings.WAYPOST_OIDC), "has_ldap": bool(settings.WAYPOST_LDAP)}


def _provider() -> Any:
    if not settings.WAYPOST_OIDC:
        raise Http404("No identity provider is set up.")
    from registry.signon import oidc

    return oidc.provider()


@login_not_required
@require_GET
def sign_on(request: HttpRequest) -> HttpResponse:
    path, wanted = addresses.url("signed-on"), request.GET.get("next", "")
    back = (
        settings.WAYPOST_PUBLIC_URL + path
        if settings.WAYPOST_PUBLIC_URL
        else request.build_absolute_uri(path)
    )
    try:
        address, kept = _provider().begin(back)
    except WaypostError as error:
        return _refused(request, error, wanted)
    request.session[_BEGUN] = kept | {"next": wanted if addresses.is_own(wanted) else "/"}
    return HttpResponseRedirect(address)


@login_not_required
@require_GET
def signed_on(request: HttpRequest) -> HttpResponse:
    kept = request.session.pop(_BEGUN, {})
    try:
        vouched, proof = _provider().finish(request.GET.dict(), kept)
        user = identities.admit(vouched)
    except WaypostError as error:
        return _refused(request, error, kept.get("next", ""))
    auth.login(request, user)
    sessions.begin(request, user, proof)
    return HttpResponseRedirect(kept["next"])


def _refused(request: HttpRequest, error: WaypostError, wanted: str) -> HttpResponse:
    context = {"form": AuthenticationForm(), "problem": error, "next": wanted, **_ways_in()}
    return render(request, _TEMPLATE, context, status=status_of(error))
