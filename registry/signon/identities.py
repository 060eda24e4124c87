"""From a provider's word for someone to a user of the registry."""

import hashlib
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from django.contrib.auth.models import User

from registry import audit, changes, patterns
from registry.definitions import Principal
from registry.models import Identity
from registry.rights import RESERVED_NAMES
from waypost.errors import ConnectionLost, JMSSecurity

TIMEOUT_SECONDS = 5  # for each call to a provider

_REST_SECONDS = 2.0  # after a provider has failed, during which it is not asked


@dataclass(frozen=True)
class Vouched:
    provider: str
    subject: str  # which never changes, and is never another's
    name: str
    groups: frozenset[str]
    as_of: int = field(default_factory=lambda: int(time.time()))
    until: float = float("inf")

    @property
    def key(self) -> str:
        return hashlib.sha256(self.subject.encode(errors="replace")).hexdigest()


def is_jwt(text: str) -> bool:
    return text.startswith("eyJ") and text.count(".") == 2


class ProviderAway(ConnectionLost):
    """It could not be asked. That is neither a yes nor a no."""


ProviderAway.code = ConnectionLost.code


class Breaker:
    """Keeps logins from queueing up behind a provider that hangs."""

    def __init__(self) -> None:
        self._trouble, self._until = "", 0.0

    @contextmanager
    def asking(self) -> Iterator[None]:
        if time.monotonic() < self._until:
            raise ProviderAway(self._trouble)
        try:
            yield
        except ProviderAway as error:
            self._trouble, self._until = str(error), time.monotonic() + _REST_SECONDS
            raise


def admit(vouched: Vouched) -> User:
    """The user, who is made at the first time, with the provider's groups taken in."""
    groups = sorted(name for name in vouched.groups if not patterns.UNSTORABLE.search(name))
    stored = Identity.objects.select_related("user").filter(
        provider=vouched.provider, subject=vouched.key
    )

    def is_news(identity: Identity) -> bool:
        # An older token must not bring back a group that a newer word has taken away.
        return identity.groups != groups and vouched.as_of >= identity.groups_at

    if (identity := stored.first()) is None or is_news(identity):
        with changes.editing(by := Principal(f"({vouched.provider})")):
            identity = stored.first() or _enrol(vouched)
            if is_news(identity):
                identity.groups, identity.groups_at = groups, vouched.as_of
                identity.save()
                user = identity.user
                audit.record(
                    by, "set provider groups", kind="user", name=user.username,
                    uid=audit.uid_of(user), groups=groups,
                )  # fmt: skip
            changes.touch("access")
    if not identity.user.is_active:
        raise JMSSecurity(f"An operator has made the user {identity.user.username!r} inactive.")
    return identity.user


def _enrol(vouched: Vouched) -> Identity:
    """A user of that name is never taken over: at many providers people choose their own."""
    name = re.sub(r"[^\w.@+-]", "-", vouched.name)[:150]
    if name in RESERVED_NAMES or User.objects.filter(username__iexact=name).exists():
        raise JMSSecurity(
            f"Waypost has another user named {name!r}. An operator can rename or delete that one."
        )
    user = User(username=name)
    user.set_unusable_password()
    user.save()
    return Identity.objects.create(user=user, provider=vouched.provider, subject=vouched.key)
