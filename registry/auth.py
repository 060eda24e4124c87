"""Logins, for every gateway, the REST API and the console's form."""

import hmac
import logging
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from django.contrib.auth import hashers
from django.contrib.auth.backends import ModelBackend
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.http import HttpRequest

from registry import blocking, rights, usage
from registry.catalog import Catalog
from registry.definitions import Principal
from registry.loading import current_catalog
from registry.models import Token
from registry.signon import certificates, identities
from registry.signon.identities import ProviderAway, is_jwt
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
_provider_turns = [threading.Lock() for _ in range(16)]
# The logins that a provider has vouched for, under the same key, and until when that holds.
_vouched: dict[bytes, tuple[float, Principal]] = {}
_MOST_VOUCHED = 50_000
_TOKEN_USER = "token"
_WRONG = "The user name or the password is wrong."


class MustAsk(Exception):
    """Only an identity provider can check this login, and the caller did not want to wait."""


def authenticate(
    user: str | None,
    password: str | None,
    token: str | None,
    *,
    peer: str,
    certificate: bytes = b"",
    may_ask: bool = True,
) -> Principal:
    """Check a login, or raise JMSSecurity. It may wait: see `blocking`.

    A token may stand in the password's place, for protocols that have no other field for it. A
    certificate, which TLS has verified, counts only where nothing else is given.
    """
    known, address = current_catalog(), address_of(peer)
    digest = Token.digest_of(token or password or "")
    if account := known.accounts.get(rights.token_credential(digest)):
        if account.expires_at <= time.time():
            raise JMSSecurity("The token has expired.")
        usage.note_token(digest)
        return account.principal
    # No other password is shown to the provider, since it may be a local user's, mistyped.
    if password and ((user == _TOKEN_USER and user not in known.passwords) or is_jwt(password)):
        token = token or (password if settings.WAYPOST_OIDC else None)
    if token:
        if not settings.WAYPOST_OIDC or token.startswith(Token.PREFIX):
            raise JMSSecurity("The token is unknown, or has been revoked.")
        return _by_provider(known, None, token, address, may_ask)
    if certificate and not (user or password):
        return certificates.principal_of(known, certificate)
    if not user or not password:
        raise JMSSecurity("Log in with a user name and a password, or with a token.")
    return _check_password(known, user[:200], password, address, may_ask)


def may_lapse(known: Catalog, principal: Principal) -> bool:
    """Whether a login can end with no change to the registry, and so is checked again."""
    account = known.accounts.get(principal.credential)
    is_token = principal.credential.startswith(rights.token_credential(""))
    return is_token or bool(account and account.provider)


def check_password(user: str, password: str, *, peer: str) -> Principal:
    """As `authenticate`, where no token will do."""
    return _check_password(current_catalog(), user[:200], password, address_of(peer), True)


def _check_password(
    known: Catalog, user: str, password: str, address: str, may_ask: bool
) -> Principal:
    stored = known.passwords.get(user, "")
    account = known.accounts.get(rights.password_credential(user, stored))
    if settings.WAYPOST_LDAP and (account is None or account.provider == "ldap"):
        return _by_provider(known, user, password, address, may_ask)
    guess = _digest(user, stored, password)

    def is_remembered() -> bool:
        _by_user.check((user, address))
        return hmac.compare_digest(_remembered.get(user, b""), guess)

    # While another guess at this user's password is being hashed, this one waits to be counted.
    if (turn := _turns[hash(user) % len(_turns)]).locked() or not is_remembered():
        blocking.ahead()
        with turn:
            if not is_remembered():
                with _counting_failures(user, address, guess, is_known=bool(stored)):
                    # For an unknown user this still runs the hasher, so that timing tells nothing.
                    if _by_user.has_failed((user, address), guess) or not hashers.check_password(
                        password.encode(errors="replace").decode(), stored
                    ):
                        raise JMSSecurity(_WRONG)
                _remembered[user] = guess
    assert account is not None
    return account.principal


def _by_provider(
    known: Catalog, user: str | None, secret: str, address: str, may_ask: bool
) -> Principal:
    """An LDAP user's password, or with no user an access token."""
    guess, now = _digest(user, secret), time.time()
    until, principal = _vouched.get(guess, (0, None))
    # A directory takes a name in any case and spacing, and so must the count of guesses.
    counted = user and "".join(user.casefold().split())
    if counted:
        _by_user.check((counted, address))
    if principal and now < until and known.is_valid(principal):
        return principal
    if not may_ask:
        raise MustAsk
    blocking.ahead()
    with _provider_turns[hash(counted or guess) % len(_provider_turns)]:
        if counted:
            _by_user.check((counted, address))
        # One that has held before is no guess, so others' failures at its address do not stop it.
        with _counting_failures(counted, address, guess, is_guess=principal is None):
            vouched = _ask_provider(user, secret)
        principal = principal_of_user(identities.admit(vouched))
    if len(_vouched) >= _MOST_VOUCHED:
        _vouched.clear()
    _vouched[guess] = (
        min(now + settings.WAYPOST_SIGN_ON_RECHECK_SECONDS / 2, vouched.until),
        principal,
    )
    return principal


def _ask_provider(user: str | None, secret: str) -> identities.Vouched:
    """Each provider's library is an extra, so it is imported only where that is set up."""
    if user is None:
        from registry.signon import oidc

        return oidc.provider().vouch(secret)
    from registry.signon import ldap

    if vouched := ldap.vouch(user, secret):
        return vouched
    raise JMSSecurity(_WRONG)


@contextmanager
def _counting_failures(
    user: str | None, address: str, guess: bytes, *, is_known: bool = False, is_guess: bool = True
) -> Iterator[None]:
    try:
        if is_guess:
            _by_address.check(address)
        yield
    except JMSSecurity as error:
        if user:
            _by_user.fail((user, address), guess)
        if is_guess and not isinstance(error, TooManyFailures):
            _by_address.fail(address, guess)
            fields = {"action": "login.failed", "user": user if is_known else "", "peer": address}
            logger.warning("A login failed.", extra=fields)
        raise


def _digest(*parts: str | None) -> bytes:
    return hmac.digest(_key, repr(parts).encode(), "sha256")


def address_of(peer: str) -> str:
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
        try:
            principal = check_password(username, password, peer=peer_of(request) if request else "")
        except (JMSSecurity, ProviderAway) as error:
            if str(error) == _WRONG:
                return None
            raise ValidationError(str(error), code="refused") from error
        return User.objects.filter(username=principal.name).first()

    def has_perm(self, user_obj: Any, perm: str, obj: Any = None) -> bool:
        return is_operator(user_obj)

    def has_module_perms(self, user_obj: Any, app_label: str) -> bool:
        return is_operator(user_obj)


def is_operator(user: Any) -> bool:
    return bool(user.is_authenticated) and current_catalog().is_operator(principal_of_user(user))
