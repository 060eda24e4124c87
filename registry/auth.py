"""Logins, for every gateway, the REST API and the console's form."""

import hmac
import logging
import secrets
import threading
from typing import Any

from django.conf import settings
from django.contrib.auth import hashers
from django.contrib.auth.backends import ModelBackend
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.http import HttpRequest

from registry import rights
from registry.catalog import Catalog
from registry.definitions import Principal
from registry.loading import current_catalog
from registry.models import Token
from registry.throttle import Throttle, TooManyFailures
from waypost.errors import JMSSecurity

logger = logging.getLogger("waypost.login")

_by_user = Throttle(limit=10, window_s=300)
_by_address = Throttle(limit=100, window_s=300)
# The last good password of each user, under a key that never leaves this process.
_remembered: dict[str, bytes] = {}
_key = secrets.token_bytes(32)
# One user's logins take turns: the first pays for the hash, and guesses cannot outrun the count.
_turns = [threading.Lock() for _ in range(16)]


def authenticate(
    user: str | None, password: str | None, token: str | None, *, peer: str
) -> Principal:
    """Check a login, or raise JMSSecurity. It may hash a password: call it off the event loop.

    A token may stand in the password's place, for protocols that have no other field for it.
    """
    known = current_catalog()
    account = known.accounts.get(rights.token_credential(Token.digest_of(token or password or "")))
    if account:
        return account.principal
    if token:
        raise JMSSecurity("The token is unknown, or has been revoked.")
    if not user or not password:
        raise JMSSecurity("Log in with a user name and a password, or with a token.")
    return _check_password(known, user[:200], password, _address(peer))


def _check_password(known: Catalog, user: str, password: str, address: str) -> Principal:
    stored = known.passwords.get(user, "")
    guess = hmac.digest(_key, repr((user, stored, password)).encode(), "sha256")
    with _turns[hash(user) % len(_turns)]:
        _by_user.check((user, address))
        if not hmac.compare_digest(_remembered.get(user, b""), guess):
            try:
                _by_address.check(address)
                # For an unknown user this still runs the hasher, so that timing tells nothing.
                if _by_user.has_failed((user, address), guess) or not hashers.check_password(
                    password.encode(errors="replace").decode(), stored
                ):
                    _by_address.fail(address, guess)
                    fields = {"action": "login.failed", "user": stored and user, "peer": address}
                    logger.warning("A login failed.", extra=fields)
                    raise JMSSecurity("The user name or the password is wrong.")
            except JMSSecurity:
                _by_user.fail((user, address), guess)
                raise
            _remembered[user] = guess
    return known.accounts[rights.password_credential(user, stored)].principal


def _address(peer: str) -> str:
    """`peer` without its port, which changes with every attempt."""
    if peer.startswith("["):
        return peer[1:].partition("]")[0]
    return peer.partition(":")[0] if peer.count(":") == 1 else peer


def anonymous() -> Principal:
    """Who a TCP client without a login is. Raises JMSSecurity unless the operator allows them."""
    role = settings.WAYPOST_ANONYMOUS_ROLE
    if not role:
        raise JMSSecurity(
            "Log in with a user name and a password. To let clients in without one, start the "
            "server with WAYPOST_ANONYMOUS_ROLE set to a role, such as application."
        )
    return Principal("anonymous", None, rights.role_credential(role))


def principal_of(request: Any) -> Principal:
    """Who made a Django or REST request."""
    proven = getattr(request, "auth", None)
    return proven if isinstance(proven, Principal) else principal_of_user(request.user)


def principal_of_user(user: Any) -> Principal:
    """The principal of a user who is logged in by session, as in a Channels scope."""
    if not user.is_authenticated:
        raise JMSSecurity("Log in first.")
    return Principal(
        user.username, user.pk, rights.password_credential(user.username, user.password)
    )


def peer_of(request: Any) -> str:
    return str(request.META.get("REMOTE_ADDR", ""))


class Backend(ModelBackend):
    """Sends Django's login forms through the throttle, and gives operators Django admin."""

    def authenticate(
        self,
        request: HttpRequest | None,
        username: str | None = None,
        password: str | None = None,
        **kwargs: Any,
    ) -> User | None:
        # Tokens are not taken here: the session would outlive their revocation.
        if not username or not password:
            return None
        address = peer_of(request) if request else ""
        try:
            principal = _check_password(current_catalog(), username, password, address)
        except TooManyFailures as error:
            raise ValidationError(str(error), code="throttled") from error
        except JMSSecurity:
            return None
        return User.objects.filter(username=principal.name).first()

    def has_perm(self, user_obj: Any, perm: str, obj: Any = None) -> bool:
        return is_operator(user_obj)

    def has_module_perms(self, user_obj: Any, app_label: str) -> bool:
        return is_operator(user_obj)


def is_operator(user: Any) -> bool:
    return bool(user.is_authenticated) and current_catalog().is_operator(principal_of_user(user))
