"""Celery on a Redis Cluster, for which Kombu has no transport.

All of Celery's keys are in the home shard's slot. So Kombu's own transport will do, with
connections that find that slot's primary each time that they open, and break when it moves.
"""

import asyncio
from typing import Any

import redis
from kombu.transport import redis as transport

from messaging.store import layout
from messaging.store.link import Server
from messaging.store.locator import Locator
from waypost.errors import ConnectionLost

_GONE = (
    redis.exceptions.AskError,  # and MOVED, its subclass
    redis.exceptions.ClusterDownError,
    redis.exceptions.ReadOnlyError,
    redis.exceptions.TryAgainError,
)


async def _primary(url: str) -> Server:
    locator = Locator(url)
    try:
        return (await locator.locate(layout.slot_of(layout.HOME_TAG)))[0]
    finally:
        locator.close()


class Channel(transport.Channel):
    def _connparams(self, asynchronous: bool = False) -> dict[str, Any]:
        parameters: dict[str, Any] = super()._connparams(asynchronous)  # type: ignore[no-untyped-call]
        url = self.connection.client.transport_options["cluster_url"]
        plain_or_tls: Any = parameters["connection_class"]

        class Following(plain_or_tls):  # type: ignore[misc]
            def _connect(self) -> Any:
                try:
                    primary = asyncio.run(_primary(url))
                except ConnectionLost as error:
                    raise redis.ConnectionError(str(error)) from None
                self.host, self.port = primary.host, primary.port
                return super()._connect()

            def read_response(self, *arguments: Any, **options: Any) -> Any:
                try:
                    return super().read_response(*arguments, **options)
                except redis.ResponseError as error:
                    # A primary that becomes a replica ends a BRPOP with UNBLOCKED.
                    if not (isinstance(error, _GONE) or str(error).startswith("UNBLOCKED")):
                        raise
                    self.disconnect()
                    raise redis.ConnectionError(f"The slot has moved: {error}") from None

        return parameters | {"connection_class": Following}


class Transport(transport.Transport):
    Channel = Channel
