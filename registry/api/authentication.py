"""Basic, Bearer and session logins. The first two leave the principal in `request.auth`."""

from typing import Any

from django.contrib.auth.models import User
from drf_spectacular.authentication import BasicScheme, SessionScheme
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework import authentication, exceptions
from rest_framework.request import Request

from registry import auth
from registry.definitions import Principal
from registry.throttle import TooManyFailures
from waypost.errors import JMSSecurity


def _log_in(request: Any, user: str, password: str, token: str) -> tuple[User, Principal]:
    try:
        principal = auth.authenticate(user, password, token, peer=auth.peer_of(request))
    except TooManyFailures:
        raise
    except JMSSecurity as error:
        raise exceptions.AuthenticationFailed(str(error)) from error
    return User(pk=principal.user_id, username=principal.name), principal


class Basic(authentication.BasicAuthentication):
    www_authenticate_realm = "Waypost"

    def authenticate_credentials(
        self, userid: str, password: str, request: Any = None
    ) -> tuple[User, Any]:
        # A browser repeats a Basic login by itself, even for a form on another site's page.
        origin = request.headers.get("Origin")
        if origin and origin.partition("://")[2] != request.get_host():
            raise JMSSecurity("Another site's page cannot use a Basic login. Use a token.")
        return _log_in(request, userid, password, "")


class Bearer(authentication.BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, Principal] | None:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() not in ("bearer", "token"):
            return None
        return _log_in(request, "", "", token.strip())


class Session(authentication.SessionAuthentication):
    def enforce_csrf(self, request: Any) -> None:
        # On the REST request the check would parse the body as JSON, which a message need not be.
        super().enforce_csrf(request._request)


class _SessionScheme(SessionScheme):
    target_class: Any = Session


class _BasicScheme(BasicScheme):
    target_class: Any = Basic


class _BearerScheme(OpenApiAuthenticationExtension):
    target_class = Bearer
    name = "tokenAuth"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}
