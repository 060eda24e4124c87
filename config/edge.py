"""ASGI middleware for what stands between a client and a node: proxies and browsers."""

import ipaddress
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from django.conf import settings

Scope = dict[str, Any]
Receive = Callable[[], Awaitable[Scope]]
Send = Callable[[Scope], Awaitable[None]]
Application = Callable[[Scope, Receive, Send], Awaitable[None]]


async def refuse(scope: Scope, receive: Receive, send: Send) -> None:
    """Turn a WebSocket handshake down with 403."""
    await receive()
    await send({"type": "websocket.close"})


class ProxyHeaders:
    """Show the application the host, scheme and client that a trusted proxy saw.

    Host and scheme affect only the caller's own answer, so a proxy on this machine is believed
    without being named. The client's address keys the login throttle, so it takes WAYPOST_PROXY.
    """

    def __init__(self, inner: Application) -> None:
        self.inner = inner

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not any(name.startswith(b"x-forwarded-") for name, _ in scope["headers"]):
            return await self.inner(scope, receive, send)
        peer = ipaddress.ip_address(scope["client"][0])
        named = _is_proxy(peer)
        if named or peer.is_loopback:
            if _forwarded(scope, b"x-forwarded-proto")[:1] in (["https"], ["wss"]):
                scope["scheme"] = "https" if scope["type"] == "http" else "wss"
            for host in _forwarded(scope, b"x-forwarded-host")[:1]:
                others = [header for header in scope["headers"] if header[0] != b"host"]
                scope["headers"] = [*others, (b"host", host.encode("latin-1"))]
        if named:
            # Each proxy appends the address that it saw. Further left is the client's word.
            with suppress(ValueError):
                for hop in map(ipaddress.ip_address, _forwarded(scope, b"x-forwarded-for")[::-1]):
                    scope["client"] = [str(hop), 0]
                    if not _is_proxy(hop):
                        break
        await self.inner(scope, receive, send)


class SameOrigin:
    """Refuse a WebSocket that another site's page opens. Only browsers send an Origin."""

    def __init__(self, inner: Application) -> None:
        self.inner = inner
        self.allowed = {*settings.WAYPOST_ALLOWED_ORIGINS, *settings.CSRF_TRUSTED_ORIGINS}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        origin = headers.get(b"origin", b"").decode("latin-1")
        host = headers.get(b"host", b"").decode("latin-1")
        welcome = not origin or origin in self.allowed or origin.partition("://")[2] == host
        await (self.inner if welcome else refuse)(scope, receive, send)


def _is_proxy(address: ipaddress.IPv4Address | ipaddress.IPv6Address) -> bool:
    return any(address in network for network in settings.WAYPOST_PROXIES)


def _forwarded(scope: Scope, name: bytes) -> list[str]:
    values = (value.decode("latin-1") for key, value in scope["headers"] if key == name)
    return [item.strip() for value in values for item in value.split(",")]
