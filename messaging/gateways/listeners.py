"""The TCP listeners."""

import asyncio
import ssl
from collections.abc import Callable
from functools import partial

from django.conf import settings

from messaging import limits
from messaging.gateways.link import Gateway, Wire
from messaging.gateways.native.gateway import NativeGateway
from messaging.gateways.openwire.gateway import OpenWireGateway
from messaging.gateways.stomp.gateway import StompGateway
from messaging.gateways.tcp import Chooser, TcpWire
from waypost.errors import ResourceAllocation

_BACKLOG = 4096


def _on_openwire_port(first_byte: int) -> Callable[[Wire], Gateway]:
    """OpenWire opens with the length of a short frame, whose first byte is 0."""
    return NativeGateway if first_byte else OpenWireGateway


_LISTENERS: dict[str, Chooser] = {
    "WAYPOST_OPENWIRE_PORT": _on_openwire_port,
    "WAYPOST_STOMP_PORT": lambda _: StompGateway,
}


async def listen(tls: ssl.SSLContext | None) -> list[asyncio.Server]:
    servers = []
    for setting, choose in _LISTENERS.items():
        host, port = settings.WAYPOST_HOST, getattr(settings, setting)
        try:
            server = await asyncio.get_running_loop().create_server(
                partial(TcpWire, choose),
                host,
                port,
                backlog=_BACKLOG,
                ssl=tls,
                ssl_handshake_timeout=limits.LOGIN_SECONDS if tls else None,
            )
        except OSError as error:
            raise ResourceAllocation(
                f"Cannot listen on {host}:{port}: {error.strerror}. Check {setting}."
            ) from None
        servers.append(server)
    return servers
