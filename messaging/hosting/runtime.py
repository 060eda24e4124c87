"""The process's engine: starting it, replacing it when it ends, and reaching it from sync code."""

import asyncio
import atexit
import logging
import os
import socket
import ssl
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from django.conf import settings

from messaging.bridges.supervisor import Supervisor
from messaging.engine.admin import Admin
from messaging.engine.node import Node, NodeConfig
from messaging.engine.session import OnEnd, Session
from messaging.hosting import database, listeners
from messaging.hosting.lapsing import Lapsing
from messaging.model.clock import Clock
from messaging.model.entries import NodeEntry
from messaging.model.logins import Credentials, Hello
from messaging.model.spooling import SpoolPolicy
from messaging.model.timeline import TimelineLimits
from messaging.store.shard import StoreConfig
from registry import auth, blocking
from registry.models import Placing, Registry
from waypost.errors import ConnectionLost, WaypostError

logger = logging.getLogger(__name__)

R = TypeVar("R")

_RETRY_SECONDS = 0.25
_BRIDGES_SECONDS = 3.0  # that they get to finish, when the server stops
_WAIT_SECONDS = 10.0  # how long a view or a task waits for an engine that is being replaced


def _server_name() -> str:
    return f"{socket.gethostname()}:{settings.WAYPOST_HTTP_PORT}"


class _Runtime:
    def __init__(self, *, serves: bool) -> None:
        self.loop = asyncio.get_running_loop()
        self.pid = os.getpid()
        self.serves = serves
        self.node: Node | None = None
        self.trouble = "It is starting."
        self.listeners: list[asyncio.Server] = []
        self.keepers: list[asyncio.Task[None]] = []
        self.lapsing = Lapsing()
        self.bridges: Supervisor | None = None
        self._starting = asyncio.Lock()

    def live(self) -> Node | None:
        return self.node if self.node and not self.node.ended.done() else None

    async def start_node(self) -> Node:
        async with self._starting:
            if not (node := self.live()):
                config, registry = await database.in_sql(self._config), database.SqlRegistry()
                node = Node(config, await registry.load(), registry, Clock())
                await node.start(self._is_predecessor)
                if config.store.may_be_new:
                    await database.in_sql(lambda: Registry.objects.update(has_store=True))
                self.node = node
                self.bridges = Supervisor(node.admin) if self.serves else None
            return node

    async def keep(self) -> None:
        """Replace the node whenever it ends."""
        while self.node:
            self.trouble = str(await asyncio.shield(self.node.ended))
            logger.warning("Restarting the engine: %s", self.trouble)
            if self.bridges:
                await self.bridges.stop(0)
            while not self.live():
                try:
                    await self.start_node()
                except WaypostError as error:
                    if str(error) != self.trouble:
                        logger.error("Cannot restart the engine yet: %s", error)
                    self.trouble = str(error)
                    await asyncio.sleep(_RETRY_SECONDS)

    async def wait_for_node(self) -> Node:
        if not self.serves:
            return await self.start_node()
        deadline = self.loop.time() + _WAIT_SECONDS
        while not self.live() and self.loop.time() < deadline:
            await asyncio.sleep(_RETRY_SECONDS / 5)
        return current()

    async def stop(self) -> None:
        for keeper in self.keepers:
            keeper.cancel()
        for listener in self.listeners:
            listener.close()
        self.listeners = []
        if self.bridges:
            await self.bridges.stop(_BRIDGES_SECONDS)
        if node := self.live():
            await node.stop()

    def _config(self) -> NodeConfig:
        registry = Registry.get()
        accepted = settings.WAYPOST_ACCEPT_EMPTY_STORE
        store = StoreConfig(
            settings.WAYPOST_REDIS_URL,
            registry.uid,
            # The operator's word covers this start, not a Redis that loses its data later on.
            may_be_new=not registry.has_store or (accepted and self.serves and not self.node),
            allow_weak_durability=settings.WAYPOST_ALLOW_WEAK_DURABILITY,
            spool_url=settings.WAYPOST_SPOOL_URL,
            spool_policy=SpoolPolicy(**settings.SPOOL_POLICY),
            moved=dict(Placing.objects.values_list("uid", "place")),
            timeline=TimelineLimits(**settings.TIMELINE),
        )
        data_dir = settings.WAYPOST_DATA_DIR if settings.WAYPOST_EMBEDDED else None
        if not self.serves:
            return NodeConfig(store, f"{socket.gethostname()} process {self.pid}", {}, data_dir)
        addresses = {
            "host": settings.WAYPOST_HOST,
            "advertised_host": settings.WAYPOST_ADVERTISED_HOST,
            "http_port": str(settings.WAYPOST_HTTP_PORT),
            "openwire_port": str(settings.WAYPOST_OPENWIRE_PORT),
            "stomp_port": str(settings.WAYPOST_STOMP_PORT),
            "amqp_port": str(settings.WAYPOST_AMQP_PORT or settings.WAYPOST_OPENWIRE_PORT),
        }
        return NodeConfig(store, _server_name(), addresses, data_dir)

    def _is_predecessor(self, other: NodeEntry) -> bool:
        if self.node:
            return other.id == self.node.id
        if not (self.serves and other.addresses):
            return False
        # Nobody else can be listening where we are. Were it otherwise, fencing is still safe.
        mine = _server_name(), settings.WAYPOST_HOST
        return settings.WAYPOST_EMBEDDED or (other.name, other.addresses["host"]) == mine


_runtime: _Runtime | None = None
_lock = threading.Lock()


async def start(tls: ssl.SSLContext | None) -> None:
    """Start serving on the running loop. Raises a WaypostError that says in one line why not."""
    global _runtime
    await asyncio.to_thread(stop_private)
    _runtime = runtime = _Runtime(serves=True)
    runtime.listeners = await listeners.listen(tls, log_in)
    await runtime.start_node()
    runtime.keepers = [*map(asyncio.create_task, (runtime.keep(), runtime.lapsing.run()))]


async def stop() -> None:
    if _runtime:
        await _runtime.stop()


def ready() -> bool:
    node = _runtime.live() if _runtime else None
    return bool(_runtime and _runtime.listeners and node and node.admin.inspector.store_is_up)


def current() -> Node:
    """The engine, for code on its loop. Raises ConnectionLost while there is none."""
    if _runtime and (node := _runtime.live()):
        return node
    raise ConnectionLost(f"The message store is not available. {_runtime and _runtime.trouble}")


async def log_in(credentials: Credentials, hello: Hello, on_end: OnEnd) -> Session:
    """The gateways' way in."""
    principal = await database.authenticate(credentials, hello.peer)
    session = await current().sessions.open(principal, hello, on_end)
    # A local user's password lapses only by a change to the registry, which the engine sees.
    is_lasting = credentials.password and not auth.may_lapse(session.catalog, principal)
    if _runtime and credentials and not is_lasting:
        _runtime.lapsing.watch(credentials, session)
    return session


def is_running() -> bool:
    return _runtime is not None and _runtime.pid == os.getpid()


def run(work: Callable[[Admin], Awaitable[R]]) -> R:
    """Await `work` from a thread. A process that does not serve gets an engine of its own."""

    async def call() -> R:
        return await work((await runtime.wait_for_node()).admin)

    blocking.ahead()
    with _lock:
        runtime = _runtime if _runtime and is_running() else _start_private()
    return asyncio.run_coroutine_threadsafe(call(), runtime.loop).result()


async def ask(work: Callable[[Admin], Awaitable[R]]) -> R:
    """As `run`, from an event loop."""
    if _runtime and _runtime.loop is asyncio.get_running_loop():
        return await work((_runtime.live() or await _runtime.wait_for_node()).admin)
    return await blocking.in_thread(lambda: run(work))


def _start_private() -> _Runtime:
    async def make() -> _Runtime:
        return _Runtime(serves=False)

    global _runtime
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="waypost-engine", daemon=True).start()
    _runtime = asyncio.run_coroutine_threadsafe(make(), loop).result()
    return _runtime


@atexit.register
def stop_private() -> None:
    """Stop the engine that `run` started, if it did."""
    global _runtime
    with _lock:
        if (runtime := _runtime) and is_running() and not runtime.serves:
            _runtime = None
            with suppress(WaypostError):
                asyncio.run_coroutine_threadsafe(runtime.stop(), runtime.loop).result()
            runtime.loop.call_soon_threadsafe(runtime.loop.stop)
