"""Carries out routines on an asyncio event loop, which must support `add_reader`."""

import asyncio
import functools
import inspect
import time
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from waypost.core.callbacks import OnError
from waypost.core.channel import NOW
from waypost.core.routines import CallbackSource, Routine
from waypost.model.settings import Settings
from waypost.transport.client_socket import ClientSocket, dial
from waypost.transport.driver import Driver

T = TypeVar("T")

_tasks: set[asyncio.Task[None]] = set()  # the loop itself holds them only weakly


def _wake(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


class LoopDriver(Driver):
    def __init__(self, settings: Settings, started: bool, on_error: OnError | None) -> None:
        super().__init__(settings, started, on_error)
        self._loop = asyncio.get_running_loop()
        self._write_due = False
        self._start(self._run_reconnector())

    async def run(self, routine: Routine[T]) -> T:
        """A routine's last step and the return are one, so cancelling never loses its result."""
        self._refuse_inherited()
        try:
            while True:
                signal, deadline = next(routine)
                future = self._loop.create_future()
                wake = functools.partial(_wake, future)
                signal.waiters.append(wake)
                timer = None
                if deadline is not None:
                    timer = self._loop.call_later(deadline - time.monotonic(), wake)
                self._flush()
                try:
                    await future
                finally:
                    signal.forget(wake)
                    if timer is not None:
                        timer.cancel()
        except StopIteration as stop:
            return stop.value  # type: ignore[no-any-return]
        finally:
            routine.close()
            self._flush()

    def call(self, function: Callable[..., T], /, *arguments: Any) -> T:
        return function(*arguments)

    def spawn(self, callbacks: CallbackSource) -> None:
        self._start(self._serve(callbacks))

    def caller(self) -> object:
        return asyncio.current_task()

    def future(self) -> asyncio.Future[Any]:
        return self._loop.create_future()

    def _start(self, coroutine: Coroutine[Any, Any, None]) -> None:
        task = self._loop.create_task(coroutine)
        _tasks.add(task)
        task.add_done_callback(_tasks.discard)

    def _flush(self) -> None:
        """What the tasks of one pass of the loop send leaves in one write."""
        urgency = self._channel.urgency
        if urgency == NOW:
            self._write()
        elif urgency and not self._write_due:
            self._write_due = True
            self._loop.call_soon(self._write_gathered)

    def _write_gathered(self) -> None:
        self._write_due = False
        if self._channel.urgency:
            self._write()

    def _on_readable(self) -> None:
        self._read()
        self._flush()

    def _watch(self, sock: ClientSocket, *, read: bool, write: bool) -> None:
        if read:
            self._loop.add_reader(sock.descriptor, self._on_readable)
        else:
            self._loop.remove_reader(sock.descriptor)
        if write:
            self._loop.add_writer(sock.descriptor, self._write)
        else:
            self._loop.remove_writer(sock.descriptor)

    async def _run_reconnector(self) -> None:
        recovery = self.connection.recovery
        try:
            while endpoint := await self.run(recovery.next_endpoint()):
                try:
                    sock = await asyncio.to_thread(dial, endpoint, self.connection.settings)
                except (OSError, ValueError) as error:
                    self._lose(error)
                    continue
                await self.run(self._establish(sock))
                while await self.run(recovery.tick()):
                    pass
        except Exception as error:
            self._reconnector_failed(error)
        finally:
            if self._channel.failure is None:  # the loop is ending with the connection open
                self.connection.shut()

    async def _serve(self, callbacks: CallbackSource) -> None:
        error: BaseException | None = None
        task = asyncio.current_task()
        try:
            while callback := await self.run(callbacks.next(error)):
                try:
                    result, error = callback(), None
                    if result is not None and inspect.isawaitable(result):
                        await result
                except (Exception, asyncio.CancelledError) as raised:
                    if task is not None and task.cancelling():
                        raise
                    error = raised
        except BaseException:
            callbacks.stopped()
            raise
