"""The API's logins. All but a session leave the principal in `request.auth`."""

from types import SimpleNamespace
from typing import Any

from drf_spectacular.authentication import BasicScheme, SessionScheme
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework import authentication, exceptions
from rest_framework.request import Request

from registry import auth
from registry.definitions import Principal
from registry.throttle import TooManyFailures
from waypost.errors import JMSSecurity

# The framework asks no more of a user than this. Views go by the principal.
_USER = SimpleNamespace(is_authenticated=True)


def _log_in(
    request: Any, user: str, password: str, token: str, certificate: bytes = b""
) -> tuple[Any, Principal]:
    try:
        peer = auth.peer_of(request)
        principal = auth.authenticate(user, password, token, peer=peer, certificate=certificate)
    except TooManyFailures:
        raise
    except JMSSecurity as error:
        raise exceptions.AuthenticationFailed(str(error)) from error
    return _USER, principal


def _refuse_other_sites(request: Any, login: str) -> None:
    """A browser repeats such a login by itself, even for a form on another site's page."""
    origin = request.META.get("HTTP_ORIGIN")
    if origin and origin.partition("://")[2] != request.get_host():
        raise JMSSecurity(f"Another site's page cannot use {login}. Use a token.")


class Basic(authentication.BasicAuthentication):
    www_authenticate_realm = "Waypost"

    def authenticate(self, request: Any) -> Any:
        plain = request._request
        # The framework would have Django parse every header, to read this one.
        headers = {"authorization": plain.META.get("HTTP_AUTHORIZATION", "")}
        asked: Any = SimpleNamespace(headers=headers, request=plain)
        return super().authenticate(asked)

    def authenticate_credentials(
        self, userid: str, password: str, request: Any = None
    ) -> tuple[Any, Any]:
        _refuse_other_sites(request.request, "a Basic login")
        return _log_in(request.request, userid, password, "")


class Bearer(authentication.BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[Any, Principal] | None:
        scheme, _, token = request._request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
        if scheme.lower() not in ("bearer", "token"):
            return None
        return _log_in(request._request, "", "", token.strip())


class Session(authentication.SessionAuthentication):
    def enforce_csrf(self, request: Any) -> None:
        # On the REST request the check would parse the body as JSON, which a message need not be.
        super().enforce_csrf(request._request)


class Certificate(authentication.BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[Any, Principal] | None:
        if not (certificate := getattr(request, "scope", {}).get("client_certificate")):
            return None
        _refuse_other_sites(request, "a client certificate")
        return _log_in(request, "", "", "", certificate)


class _CertificateScheme(OpenApiAuthenticationExtension):
    target_class = Certificate
    name = "certificateAuth"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "mutualTLS"}


class _SessionScheme(SessionScheme):
    target_class: Any = Session


class _BasicScheme(BasicScheme):
    target_class: Any = Basic


class _BearerScheme(OpenApiAuthenticationExtension):
    target_class = Bearer
    name = "tokenAuth"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}
