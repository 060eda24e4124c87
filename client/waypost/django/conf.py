"""The WAYPOST setting of a Django project."""

from dataclasses import dataclass, fields
from ssl import SSLContext
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from waypost import InitialContext
from waypost.model.settings import Token


@dataclass(frozen=True)
class Configuration:
    """The setting's keys are these names in upper case. A missing login is the environment's."""

    url: str | None = None
    user: str | None = None
    password: str | None = None
    token: Token | None = None
    ssl_context: SSLContext | None = None
    factory: str = "ConnectionFactory"
    inbox_days: float = 30  # how long a handled message is remembered

    @property
    def login(self) -> dict[str, Any]:
        """The arguments of `InitialContext`."""
        names = ("url", "user", "password", "token", "ssl_context")
        return {name: getattr(self, name) for name in names}


def configuration() -> Configuration:
    given = getattr(settings, "WAYPOST", {})
    known = [field.name.upper() for field in fields(Configuration)]
    if unknown := sorted(set(given) - set(known)):
        raise ImproperlyConfigured(f"WAYPOST has no key {unknown[0]!r}: use {', '.join(known)}.")
    return Configuration(**{key.lower(): value for key, value in given.items()})


def initial_context() -> InitialContext:
    """The registry that the project's settings name."""
    return InitialContext(**configuration().login)
