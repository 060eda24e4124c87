"""The listeners that call a handler inside its container."""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from typing import Any

from waypost.core.container import Container
from waypost.fronts.base import SessionFront
from waypost.handlers.declaring import Handler, handler_scopes
from waypost.model.message import Message
from waypost.model.tracing import handling

# Suspects run one at a time in the process, so that a crash is charged to the one that caused it.
_suspect_running = threading.Lock()
_POLL_SECONDS = 0.01


def _container(handler: Handler, session: SessionFront) -> Container:
    manages = handler.transaction == "container"
    session._container = Container(session._core, handler.name, manages, handler.final_errors)
    return session._container


def blocking_listener(handler: Handler, session: SessionFront) -> Callable[[Message], None]:
    container, run = _container(handler, session), session._driver.run

    def listener(message: Message) -> None:
        with contextlib.ExitStack() as stack:
            if container.suspect:
                stack.enter_context(_suspect_running)
            stack.enter_context(handling(message.id, message.properties))
            run(container.begin(message))
            try:
                for scope in handler_scopes:
                    stack.enter_context(scope())
                result = handler.function(message)
                if asyncio.iscoroutine(result):
                    result.close()
                    raise TypeError("The handler returned a coroutine: declare it with async def.")
            except BaseException as error:
                run(container.finish(message, None, error))
            else:
                run(container.finish(message, result, None))

    return listener


def async_listener(handler: Handler, session: SessionFront) -> Callable[[Message], Any]:
    container, run = _container(handler, session), session._driver.run

    async def listener(message: Message) -> None:
        with contextlib.ExitStack() as stack:
            if container.suspect:
                while not _suspect_running.acquire(blocking=False):
                    await asyncio.sleep(_POLL_SECONDS)
                stack.callback(_suspect_running.release)
            stack.enter_context(handling(message.id, message.properties))
            await run(container.begin(message))
            try:
                result = await handler.function(message)
            except (Exception, asyncio.CancelledError) as error:
                await run(container.finish(message, None, error))
                if isinstance(error, asyncio.CancelledError):
                    raise
            else:
                await run(container.finish(message, result, None))

    return listener
