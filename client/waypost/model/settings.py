"""What a connection is made with: a connection factory's fields, and the login."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypedDict
from urllib.parse import urlsplit

from waypost.errors import IllegalArgument, IllegalState
from waypost.model.durations import Duration, seconds

if TYPE_CHECKING:
    import ssl

Transport = Literal["websocket", "tcp"]

_LONGEST_RECONNECT = 12 * 3600  # well within the server's memory of a send's outcome (EXT-23)
_DEFAULT_PORTS = {"ws": 80, "wss": 443, "tcp": 61616, "tls": 61616}


# A function is asked at each login, so that it can give a new token once one has expired.
Token = str | Callable[[], str]


def text_of(token: Token | None) -> str | None:
    return token() if callable(token) else token


class Endpoint(NamedTuple):
    url: str
    host: str
    port: int
    transport: Transport
    secure: bool


def parse_endpoint(url: str) -> Endpoint:
    try:
        parts = urlsplit(url)
        if parts.scheme not in _DEFAULT_PORTS or not parts.hostname:
            raise ValueError("it must start with ws://, wss://, tcp:// or tls://, then a host")
        port = parts.port or _DEFAULT_PORTS[parts.scheme]
    except ValueError as error:
        raise IllegalArgument(f"{url!r} is not an endpoint: {error}.") from None
    transport: Transport = "websocket" if parts.scheme.startswith("ws") else "tcp"
    return Endpoint(url, parts.hostname, port, transport, parts.scheme in ("wss", "tls"))


def check_count(name: str, value: int, least: int) -> None:
    if type(value) is not int or not least <= value < 1 << 62:
        raise IllegalArgument(f"{name} must be a whole number from {least} up, not {value!r}.")


class Overrides(TypedDict, total=False):
    """The keywords with which one `connect` call departs from its factory."""

    user: str | None
    password: str | None
    token: Token | None
    client_id: str | None
    transport: Transport
    endpoints: Sequence[str]
    prefetch: int
    prefetch_bytes: int
    connect_timeout: Duration
    reconnect_timeout: Duration  # zero never reconnects
    heartbeat: Duration
    ssl_context: "ssl.SSLContext | None"  # the default verifies against the system's authorities


@dataclass(frozen=True)
class Settings:
    """Times are seconds."""

    endpoints: Sequence[str]
    _: dataclasses.KW_ONLY
    name: str = ""
    domain: Literal["queue", "topic", "both"] = "both"
    client_id: str | None = None
    prefetch: int = 1000
    prefetch_bytes: int = 8 << 20
    connect_timeout: float = 10
    reconnect_timeout: float = 60
    heartbeat: float = 5
    transports: Mapping[str, Sequence[str]] = field(default_factory=dict, hash=False, repr=False)
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    token: Token | None = field(default=None, repr=False)
    ssl_context: "ssl.SSLContext | None" = field(default=None, repr=False)

    def __post_init__(self) -> None:
        urls = (self.endpoints,) if isinstance(self.endpoints, str) else tuple(self.endpoints)
        if not urls:
            raise IllegalArgument("A connection factory needs at least one endpoint.")
        object.__setattr__(self, "endpoints", tuple(parse_endpoint(url).url for url in urls))
        object.__setattr__(self, "client_id", self.client_id or None)
        check_count("prefetch", self.prefetch, 0)
        check_count("prefetch_bytes", self.prefetch_bytes, 1)
        for name in ("connect_timeout", "reconnect_timeout", "heartbeat"):
            value = seconds(name, getattr(self, name))
            if name != "reconnect_timeout" and not value:
                raise IllegalArgument(f"{name} must be above zero.")
            object.__setattr__(self, name, value)
        if self.reconnect_timeout > _LONGEST_RECONNECT:
            raise IllegalArgument("reconnect_timeout must be at most 12 hours.")

    @property
    def transport(self) -> Transport:
        return parse_endpoint(self.endpoints[0]).transport

    def overridden(self, overrides: Overrides) -> Self:
        changes: dict[str, Any] = dict(overrides)
        if self.client_id and changes.get("client_id", self.client_id) != self.client_id:
            raise IllegalState(f"The connection factory sets the client id {self.client_id!r}.")
        if changes.get("token"):
            changes = {"user": None, "password": None} | changes
        elif changes.get("user"):
            changes = {"password": None, "token": None} | changes
        transport = changes.pop("transport", self.transport)
        if transport != self.transport and "endpoints" not in changes:
            if not self.transports.get(transport):
                raise IllegalArgument(f"The connection factory has no {transport!r} endpoints.")
            changes["endpoints"] = self.transports[transport]
        return dataclasses.replace(self, **changes)
