"""The TCP listeners."""

import asyncio
import ssl
from functools import partial

from django.conf import settings

from messaging.engine.session import LogIn
from messaging.gateways.amqp.gateway import AmqpGateway
from messaging.gateways.gateway import Gateway
from messaging.gateways.native.gateway import NativeGateway
from messaging.gateways.openwire.gateway import OpenWireGateway
from messaging.gateways.stomp.gateway import StompGateway
from messaging.gateways.tcp import Chooser, TcpWire
from messaging.model import limits
from waypost.errors import ResourceAllocation

_BACKLOG = 4096


def _on_openwire_port(first_byte: int) -> type[Gateway]:
    """AMQP opens with its name, and OpenWire with a short frame's length, which starts with 0."""
    if first_byte == ord("A"):
        return AmqpGateway
    return NativeGateway if first_byte else OpenWireGateway


_LISTENERS: dict[str, Chooser] = {
    "WAYPOST_OPENWIRE_PORT": _on_openwire_port,
    "WAYPOST_STOMP_PORT": lambda _: StompGateway,
    "WAYPOST_AMQP_PORT": lambda _: AmqpGateway,
}


async def listen(tls: ssl.SSLContext | None, log_in: LogIn) -> list[asyncio.Server]:
    servers = []
    for setting, choose in _LISTENERS.items():
        host, port = settings.WAYPOST_HOST, getattr(settings, setting)
        if port is None:
            continue
        try:
            server = await asyncio.get_running_loop().create_server(
                partial(TcpWire, choose, log_in),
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
