"""Keeps each handler connected and consuming until the process is told to stop."""

import asyncio
import contextlib
import functools
import importlib
import inspect
import logging
import os
import signal
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import waypost
from waypost import aio
from waypost.core.session import ConsumerOptions
from waypost.errors import (
    ConnectionLost,
    IllegalArgument,
    InvalidClientID,
    MessagesMissed,
    ResourceAllocation,
    WaypostError,
)
from waypost.handlers.declaring import Handler, declared
from waypost.model.destinations import Name, Topic
from waypost.workers import calling

logger = logging.getLogger("waypost.worker")

_RETRY_SECONDS = 1.0
_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_TRANSIENT = (ConnectionLost, InvalidClientID, ResourceAllocation)


def load_handlers(modules: Sequence[str]) -> list[Handler]:
    """Import modules from the current folder, and give all the handlers that are declared."""
    sys.path.insert(0, os.getcwd())
    for given in modules:
        module = given.removesuffix(".py").replace(os.sep, ".").strip(".")
        try:
            importlib.import_module(module)
        except ModuleNotFoundError as error:
            if not f"{module}.".startswith(f"{error.name}."):
                raise  # the module is there, and one of its own imports failed
            raise IllegalArgument(f"There is no module {module!r} in {os.getcwd()}.") from None
    if not declared:
        raise IllegalArgument("Found no function decorated with @waypost.message_driven.")
    return list(declared)


def log_to_console() -> None:
    """Show what the worker does, unless the application has set up logging itself."""
    if not logging.getLogger().handlers and not logging.getLogger("waypost").handlers:
        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
        logger.setLevel(logging.INFO)


class Worker:
    """`login` holds the arguments of `InitialContext`."""

    def __init__(
        self, handlers: Sequence[Handler], factory: str = "ConnectionFactory", **login: Any
    ) -> None:
        self._handlers = handlers
        self._factory = factory
        self._login = login
        self._stopping = False
        self._subscribed: set[int] = set()
        self._client_ids: dict[str, Handler] = {}
        self._all_subscribed = asyncio.Event()
        self._interrupters: list[Callable[[], object]] = []
        # A pool of our own, so that waiting for handlers never starves the loop's executor.
        self._threads = ThreadPoolExecutor(len(handlers), "waypost-worker")

    def run(self) -> None:
        """Serve until SIGTERM or SIGINT. A second signal ends the process at once."""

        async def main() -> None:
            def on_signal() -> None:
                logger.info("Stopping: running handlers will finish.")
                for number in _SIGNALS:
                    signal.signal(number, signal.SIG_DFL)
                self.stop()

            for number in _SIGNALS:
                asyncio.get_running_loop().add_signal_handler(number, on_signal)
            await self.serve()

        asyncio.run(main())

    def stop(self) -> None:
        """Let running handlers finish, and return every other message. Any thread may call."""
        self._stopping = True
        for interrupt in self._interrupters:
            with contextlib.suppress(RuntimeError):  # the loop has already ended
                interrupt()

    async def serve(self) -> None:
        """Run until `stop`. Raises an error that trying again cannot mend, such as a bad name."""
        with self._threads:
            serving = [self._serve(handler) for handler in self._handlers]
            outcomes = await asyncio.gather(*serving, return_exceptions=True)
        for outcome in outcomes:
            if outcome is not None:
                raise outcome

    async def _serve(self, handler: Handler) -> None:
        interrupted, last_error = asyncio.Event(), ""
        loop = asyncio.get_running_loop()
        self._interrupters.append(lambda: loop.call_soon_threadsafe(interrupted.set))
        while not self._stopping:
            try:
                await self._consume(handler, interrupted)
                last_error = ""
            except _TRANSIENT as error:
                if str(error) != last_error:
                    logger.warning("%s waits for the broker: %s", handler.name, error)
                last_error = str(error)
            except BaseException:
                self.stop()
                raise
            if not self._stopping:
                interrupted.clear()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(interrupted.wait(), _RETRY_SECONDS)

    async def _consume(self, handler: Handler, interrupted: asyncio.Event) -> None:
        """One connection's life: until the worker stops, or something on it fails for good."""
        loop = asyncio.get_running_loop()
        is_async = inspect.iscoroutinefunction(handler.function)

        async def call(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
            bound = functools.partial(function, *arguments, **keywords)
            return await (bound() if is_async else loop.run_in_executor(self._threads, bound))

        def on_error(error: WaypostError) -> None:
            logger.warning("%s: %s", handler.name, error)
            if not isinstance(error, MessagesMissed):
                loop.call_soon_threadsafe(interrupted.set)

        names = (aio if is_async else waypost).InitialContext(**self._login)
        try:
            factory = await call(names.lookup, handler.factory or self._factory)
            target = handler.destination
            if isinstance(target, Name) and handler.concurrency > 1:
                target = await call(names.lookup, target.name)
        finally:
            await call(names.close)
        if not isinstance(factory, waypost.ConnectionFactory | aio.ConnectionFactory):
            raise IllegalArgument(f"{handler.factory or self._factory!r} is no connection factory.")
        if factory.client_id:
            self._claim(factory.client_id, handler)
        options = _consumer_options(handler, isinstance(target, Topic))
        listener = calling.async_listener if is_async else calling.blocking_listener
        connection = await call(factory.connect, on_error=on_error, start=False)
        try:
            for _ in range(handler.concurrency):
                session = connection.session("transacted")
                consumer = await call(session.consumer, handler.destination, **options)
                consumer.listen(listener(handler, session))
            await self._wait_for_the_others(handler, interrupted)
            if not interrupted.is_set():
                await call(connection.start)
                logger.info("%s is listening on %s.", handler.name, handler.destination)
                await interrupted.wait()
        finally:
            await call(connection.close)

    def _claim(self, client_id: str, handler: Handler) -> None:
        """The second to connect would wait for the id for ever, and the first for the second."""
        holder = self._client_ids.setdefault(client_id, handler)
        if holder is not handler:
            raise IllegalArgument(
                f"{holder.name} and {handler.name} cannot share the client id {client_id!r}, since "
                "each has its own connection. Use a factory without one, or a factory for each."
            )

    async def _wait_for_the_others(self, handler: Handler, interrupted: asyncio.Event) -> None:
        """No handler starts before all have subscribed, or one could miss what another sends."""
        self._subscribed.add(id(handler))
        if self._subscribed == set(map(id, self._handlers)):
            self._all_subscribed.set()
        waits = [asyncio.create_task(event.wait()) for event in (self._all_subscribed, interrupted)]
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for wait in waits:
                wait.cancel()


def _consumer_options(handler: Handler, is_topic: bool) -> ConsumerOptions:
    options: ConsumerOptions = {"selector": handler.selector, "prefetch": handler.prefetch}
    if handler.subscription is not None:
        options |= {"subscription": handler.subscription, "shared": True}
    elif is_topic and handler.concurrency > 1:  # the sessions split one copy, not get one each
        name = f"worker-{os.urandom(8).hex()}"
        options |= {"subscription": name, "shared": True, "durable": False}
    return options
