"""Finding the Redis that has a shard, and its replicas."""

import asyncio
import ssl
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

import hiredis
from redis.connection import parse_url

from messaging.store import replicas
from messaging.store.link import RedisLink, Server
from messaging.store.replicas import Replica
from messaging.store.topology import Topology
from registry.definitions import PLACES
from waypost.errors import ConnectionLost, IllegalArgument

_SENTINEL_TIMEOUT = 1.0
_SHARDS = "12"  # which 2, 3, 4, 6 or 12 primaries share equally


@dataclass(frozen=True)
class RedisUrl:
    """WAYPOST_REDIS_URL, read."""

    addresses: list[dict[str, Any]]  # redis-py's options for each
    over_tls: bool
    service: str = ""  # the name by which Sentinels know the primary
    is_cluster: bool = False
    shards: int = 1


def read_url(url: str) -> RedisUrl:
    scheme = url.partition("://")[0]
    over_tls = scheme in ("rediss", "sentinels", "clusters")
    try:
        if not scheme.startswith(("sentinel", "cluster")):
            return RedisUrl([parse_url(url)], over_tls)
        parts = urlsplit(url)
        login, at, hosts = parts.netloc.rpartition("@")
        service, _, db = parts.path.strip("/").partition("/")
        addresses = [
            parse_url(f"redis{'s' * over_tls}://{login}{at}{host}/{db}?{parts.query}")
            for host in hosts.split(",")
        ]
    except ValueError as error:
        raise IllegalArgument(f"WAYPOST_REDIS_URL cannot be used: {error}") from None
    if scheme.startswith("sentinel"):
        if not service:
            raise IllegalArgument(
                "WAYPOST_REDIS_URL needs the Sentinel service's name as its path."
            )
        return RedisUrl(addresses, over_tls, service)
    if service not in ("", "0") or db:
        raise IllegalArgument("WAYPOST_REDIS_URL takes no path for a cluster: it has one database.")
    shards = addresses[0].get("shards", _SHARDS)
    if shards not in map(str, range(1, PLACES + 1)):
        raise IllegalArgument(f"In WAYPOST_REDIS_URL, shards must be from 1 to {PLACES}.")
    return RedisUrl(addresses, over_tls, is_cluster=True, shards=int(shards))


def _servers(url: RedisUrl) -> list[Server]:
    tls, first = None, url.addresses[0]
    if url.over_tls:
        tls = ssl.create_default_context(cafile=first.get("ssl_ca_certs"))
        if "ssl_certfile" in first:
            tls.load_cert_chain(first["ssl_certfile"], first.get("ssl_keyfile"))
    known = ("host", "port", "path", "db", "username", "password")
    return [
        Server(tls=tls, **{name: options[name] for name in known if name in options})
        for options in url.addresses
    ]


def _fields(flat: list[bytes]) -> dict[str, str]:
    return {key.decode(): value.decode() for key, value in zip(flat[::2], flat[1::2], strict=True)}


class Locator:
    """Goes by a redis://, rediss://, unix://, sentinel[s]:// or cluster[s]:// URL."""

    def __init__(self, url: str) -> None:
        self.url = read_url(url)
        try:
            servers = _servers(self.url)
        except (ValueError, OSError) as error:
            raise IllegalArgument(f"WAYPOST_REDIS_URL cannot be used: {error}") from None
        self.topology = Topology(servers) if self.url.is_cluster else None
        self._server = servers[0]
        self._sentinels = [replace(server, db=0) for server in servers if self.url.service]

    @property
    def may_change(self) -> bool:
        return bool(self.topology or self._sentinels)

    def close(self) -> None:
        if self.topology:
            self.topology.close()

    async def locate(self, slot: int) -> tuple[Server, list[Replica]]:
        """The primary that has a slot, and its replicas as far as anything could promote them."""
        if self.topology:
            return await self.topology.locate(slot)
        if not self._sentinels:
            return self._server, []
        answers = await asyncio.gather(*map(self._ask, self._sentinels), return_exceptions=True)
        heard = [answer for answer in answers if isinstance(answer, list)]
        if not heard:
            said = zip(self._sentinels, answers, strict=True)
            refusals = (f" {s} says: {a}" for s, a in said if isinstance(a, hiredis.ReplyError))
            raise ConnectionLost(
                f'No Sentinel answers for the service "{self.url.service}".{next(refusals, "")}'
            )
        address = max(heard, key=lambda answer: int(_fields(answer[1])["config-epoch"]))[0]
        views = [
            Replica.from_sentinel(_fields(row), int(_fields(state).get("s-down-time", 0)))
            for its_address, state, rows in heard
            if its_address == address
            for row in rows
        ]
        primary = replace(self._server, host=address[0].decode(), port=int(address[1]))
        return primary, replicas.merged(views, is_majority=2 * len(heard) > len(answers))

    async def _ask(self, sentinel: Server) -> list[Any]:
        async with asyncio.timeout(_SENTINEL_TIMEOUT):
            with closing(await RedisLink.open(sentinel)) as link:
                questions = ("GET-MASTER-ADDR-BY-NAME", "MASTER", "REPLICAS")
                return await link.ask_all([("SENTINEL", q, self.url.service) for q in questions])
