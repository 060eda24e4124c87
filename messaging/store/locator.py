"""Finding the Redis to write to, and its replicas."""

import asyncio
import ssl
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import hiredis
from redis.connection import parse_url

from messaging.store.link import RedisLink, Server
from messaging.store.replicas import Replica
from waypost.errors import ConnectionLost, IllegalArgument

_SENTINEL_SCHEMES = {"sentinel": "redis", "sentinels": "rediss"}
_SENTINEL_TIMEOUT = 1.0


def read_url(url: str) -> tuple[str, list[dict[str, Any]]]:
    """The Sentinel service's name, if any, and redis-py's options for each address in the URL."""
    scheme = url.partition("://")[0]
    try:
        if scheme not in _SENTINEL_SCHEMES:
            return "", [parse_url(url)]
        parts = urlsplit(url)
        login, at, hosts = parts.netloc.rpartition("@")
        service, _, db = parts.path.strip("/").partition("/")
        servers = [
            parse_url(f"{_SENTINEL_SCHEMES[scheme]}://{login}{at}{host}/{db}?{parts.query}")
            for host in hosts.split(",")
        ]
    except ValueError as error:
        raise IllegalArgument(f"WAYPOST_REDIS_URL cannot be used: {error}") from None
    if not service:
        raise IllegalArgument("WAYPOST_REDIS_URL needs the Sentinel service's name as its path.")
    return service, servers


def _server(options: dict[str, Any], *, over_tls: bool) -> Server:
    tls = None
    if over_tls:
        tls = ssl.create_default_context(cafile=options.get("ssl_ca_certs"))
        if "ssl_certfile" in options:
            tls.load_cert_chain(options["ssl_certfile"], options.get("ssl_keyfile"))
    known = ("host", "port", "path", "db", "username", "password")
    return Server(tls=tls, **{name: options[name] for name in known if name in options})


def _fields(flat: list[bytes]) -> dict[str, str]:
    return {key.decode(): value.decode() for key, value in zip(flat[::2], flat[1::2], strict=True)}


class Locator:
    """Reads a redis://, rediss://, unix:// or sentinel[s]://host:port,host:port/name URL."""

    def __init__(self, url: str) -> None:
        self.service, addresses = read_url(url)
        over_tls = url.startswith(("rediss://", "sentinels://"))
        try:
            servers = [_server(options, over_tls=over_tls) for options in addresses]
        except (ValueError, OSError) as error:
            raise IllegalArgument(f"WAYPOST_REDIS_URL cannot be used: {error}") from None
        self._server = servers[0]
        self._sentinels = [replace(server, db=0) for server in servers if self.service]

    async def locate(self) -> tuple[Server, list[Replica]]:
        """The primary, and the replicas that Sentinel knows of."""
        if not self._sentinels:
            return self._server, []
        refusal = ""
        for sentinel in list(self._sentinels):
            try:
                async with asyncio.timeout(_SENTINEL_TIMEOUT):
                    address, state, rows = await self._ask(sentinel)
            except (OSError, ConnectionLost, hiredis.ReplyError) as error:
                if isinstance(error, hiredis.ReplyError):
                    refusal = f" {sentinel} says: {error}"
                self._sentinels.remove(sentinel)
                self._sentinels.append(sentinel)
                continue
            primary = replace(self._server, host=address[0].decode(), port=int(address[1]))
            down_ms = int(_fields(state).get("s-down-time", 0))
            return primary, [Replica.from_sentinel(_fields(row), down_ms) for row in rows]
        raise ConnectionLost(f'No Sentinel answers for the service "{self.service}".{refusal}')

    async def _ask(self, sentinel: Server) -> list[Any]:
        link = await RedisLink.open(sentinel)
        try:
            return await link.ask_all(
                [
                    ("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self.service),
                    ("SENTINEL", "MASTER", self.service),
                    ("SENTINEL", "REPLICAS", self.service),
                ]
            )
        finally:
            link.close()
