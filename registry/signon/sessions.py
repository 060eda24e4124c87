"""A browser's session lasts only while the provider goes on vouching for its user."""

import time
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.contrib import auth
from django.http import HttpRequest, HttpResponse

from registry.models import Identity, SignOn
from registry.models.base import new_uid
from registry.signon import identities
from registry.signon.identities import TIMEOUT_SECONDS, ProviderAway, Vouched
from waypost.errors import JMSSecurity

_KEY = "sign_on"
_ASKING_SECONDS = 4 * TIMEOUT_SECONDS
_POLL_SECONDS = 0.05


def begin(request: HttpRequest, user: Any, proof: dict[str, Any]) -> None:
    """Call this once the user is logged in."""
    row = SignOn.objects.create(key=new_uid(), user=user, proof=proof, confirmed_at=time.time())
    request.session[_KEY] = row.key


def end(session: Any) -> None:
    SignOn.objects.filter(key=session.get(_KEY, "")).delete()


def holds(session: Any) -> bool:
    """Whether a session may go on. Raises ProviderAway if that cannot be found out."""
    if _KEY not in session:
        return True
    rows = SignOn.objects.filter(key=session[_KEY])
    while row := rows.first():
        if (now := time.time()) < row.confirmed_at + settings.WAYPOST_SIGN_ON_RECHECK_SECONDS / 2:
            return True
        # Two at once would spend one refresh token twice, which a provider takes for a theft.
        unclaimed = rows.filter(confirmed_at=row.confirmed_at, asking_until__lt=now)
        if not unclaimed.update(asking_until=now + _ASKING_SECONDS):
            time.sleep(_POLL_SECONDS)
            continue
        try:
            _ask(row)
            row.confirmed_at = now
            return True
        except JMSSecurity:
            rows.delete()
        finally:
            rows.update(proof=row.proof, confirmed_at=row.confirmed_at, asking_until=0)
    return False


def _ask(row: SignOn) -> None:
    identity = Identity.objects.get(user=row.user_id)
    vouched: Vouched | None = None
    if identity.provider == "oidc" and settings.WAYPOST_OIDC:
        from registry.signon import oidc

        vouched, row.proof = oidc.provider().confirm(row.proof)
    elif identity.provider == "ldap" and settings.WAYPOST_LDAP:
        from registry.signon import ldap

        vouched = ldap.vouch(row.proof["name"], None)
    if vouched is None or vouched.key != identity.subject:
        raise JMSSecurity("The identity provider no longer has this user.")
    identities.admit(vouched)


def middleware(respond: Callable[[HttpRequest], HttpResponse]) -> Callable[..., HttpResponse]:
    def check(request: HttpRequest) -> HttpResponse:
        # The way out stays open while the provider is away, and so does the way to another login.
        if not request.path.startswith(("/login/", "/logout/")):
            try:
                if not holds(request.session):
                    auth.logout(request)
            except ProviderAway as error:
                text = f"{error}\nTry again shortly, or log in as a local user at /login/."
                return HttpResponse(text, content_type="text/plain; charset=utf-8", status=503)
        return respond(request)

    return check
