"""The address of a bridge's other broker, as ActiveMQ's clients write it."""

import re
from typing import NamedTuple
from urllib.parse import urlsplit

from waypost.errors import IllegalArgument

_SCHEMES = {"tcp": False, "nio": False, "ssl": True, "nio+ssl": True}  # whether each has TLS
_FAILOVER = re.compile(r"failover:(?://)?\(?(.*?)\)?", re.IGNORECASE)


class Endpoint(NamedTuple):
    host: str
    port: int
    has_tls: bool


def endpoints(url: str) -> list[Endpoint]:
    """To be tried in order. An error never repeats the address, which may hold a password."""
    if "@" in url or "?" in url:
        raise IllegalArgument("Give the address without options. The login has fields of its own.")
    listed = _FAILOVER.fullmatch(url)
    return [_endpoint(each.strip()) for each in (listed[1].split(",") if listed else [url])]


def _endpoint(url: str) -> Endpoint:
    try:
        parts = urlsplit(url)
        if parts.hostname and parts.path in ("", "/") and url.isprintable() and " " not in url:
            parts.hostname.encode("idna")
            return Endpoint(parts.hostname, parts.port or 61616, _SCHEMES[parts.scheme])
    except (ValueError, KeyError):
        pass
    raise IllegalArgument(
        "Give the other broker's OpenWire address: tcp://host:61616, ssl://host:61617, or "
        "failover:(tcp://a:61616,tcp://b:61616)."
    )
