"""The addresses in a looked-up factory, as they work from where the client is."""

import ipaddress
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.http import HttpRequest

from registry import hooks
from registry.hooks import NodeAddress
from registry.models import ConnectionFactory
from registry.models.factories import SETTINGS

_AMQP_ENDPOINT = re.compile(r"amqps?://[^,()?/\s]+")


@dataclass(frozen=True, slots=True)
class Origin:
    """How a client reached this node's HTTP port, through a proxy or not."""

    host: str
    port: int
    secure: bool

    @classmethod
    def of(cls, request: HttpRequest) -> "Origin":
        url = urlsplit(f"{request.scheme}://{request.get_host()}")
        secure = url.scheme == "https"
        return cls(url.hostname or "", url.port or (443 if secure else 80), secure)


def describe(factory: ConnectionFactory, origin: Origin) -> dict[str, Any]:
    """A factory's settings, with each address that the operator left empty filled in."""
    tls = settings.WAYPOST_TLS
    port, amqp_port = settings.WAYPOST_OPENWIRE_PORT, settings.WAYPOST_AMQP_PORT
    this = NodeAddress(
        origin.host, origin.port, port, settings.WAYPOST_STOMP_PORT, amqp_port or port
    )
    nodes = [this, *_other_nodes(origin)]
    # Behind a proxy that ends TLS, the proxy is the only way in that is known to be encrypted.
    by_http = nodes if origin.secure == tls else [this]
    transports = {
        "websocket": [_url("wss" if origin.secure else "ws", n.host, n.http_port) for n in by_http],
        "tcp": [_url("tls" if tls else "tcp", n.host, n.openwire_port) for n in nodes],
    }
    if factory.endpoints:
        transports[factory.transport] = factory.endpoints
    openwire = [_url("ssl" if tls else "tcp", n.host, n.openwire_port) for n in nodes]
    amqp = [_url("amqps" if tls else "amqp", n.host, n.amqp_port) for n in nodes]
    stomp_url = _url("stomp+ssl" if tls else "stomp", this.host, this.stomp_port)
    return {name: getattr(factory, name) for name in SETTINGS} | {
        "endpoints": transports[factory.transport],
        "openwire_url": factory.openwire_url or _with_failover(openwire),
        "amqp_url": factory.amqp_url or _with_failover(amqp),
        "amqp_endpoints": _AMQP_ENDPOINT.findall(factory.amqp_url) or amqp,
        "stomp_url": factory.stomp_url or stomp_url,
        "transports": transports,
    }


def _with_failover(urls: list[str]) -> str:
    """As both Java clients write several addresses."""
    return f"failover:({','.join(urls)})" if urls[1:] else urls[0]


def _other_nodes(origin: Origin) -> list[NodeAddress]:
    """A node on loopback is of use only to a client that came by loopback."""
    nodes = {node for source in hooks.node_sources for node in source()}
    usable = (node for node in nodes if _is_loopback(origin.host) or not _is_loopback(node.host))
    return sorted(usable, key=lambda node: (node.host, node.http_port))


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _url(scheme: str, host: str, port: int) -> str:
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"
