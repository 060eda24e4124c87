"""Carries out routines by blocking the calling thread.

One lock guards the core. A thread that has to wait reads the socket itself, on behalf of all,
unless another already does; then it parks, and the reader wakes it or hands the socket over. So a
lone caller never pays for a switch of threads. The reconnector thread only reconnects, and reads
twice a heart-beat if nobody else has.
"""

import selectors
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from waypost.core.callbacks import OnError
from waypost.core.routines import CallbackSource, Routine, Signal
from waypost.errors import IllegalState
from waypost.model.settings import Settings
from waypost.transport.client_socket import ClientSocket, dial
from waypost.transport.driver import Driver

T = TypeVar("T")

_LONGEST_WAIT = 86_400.0  # the system calls take no arbitrary timeout


class _Waiter:
    __slots__ = ("driver", "gate", "thread", "woken")

    def __init__(self, driver: "ThreadDriver") -> None:
        self.driver = driver
        self.thread = threading.get_ident()
        self.woken = False
        self.gate: threading.Lock | None = None

    def wake(self) -> None:
        self.woken = True
        if self.gate is not None:
            self.unpark()
        elif self.driver._selecting and self.driver._reader is self:
            self.driver._interrupt()

    def unpark(self) -> None:
        gate, self.gate = self.gate, None
        if gate is not None:
            gate.release()


class ThreadDriver(Driver):
    def __init__(self, settings: Settings, started: bool, on_error: OnError | None) -> None:
        super().__init__(settings, started, on_error)
        self._lock = threading.RLock()  # for its knowledge of its owner
        self._is_locked_here: Callable[[], bool] = self._lock._is_owned  # type: ignore[attr-defined]
        self._reader: _Waiter | None = None
        self._selecting = self._finished = False
        self._parked: list[_Waiter] = []
        self._wakeup_reader, self._wakeup_writer = socket.socketpair()
        self._wakeup_writer.setblocking(False)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._wakeup_reader, selectors.EVENT_READ)
        threading.Thread(
            target=self._run_reconnector, name="waypost-reconnector", daemon=True
        ).start()

    def run(self, routine: Routine[T], *, may_read: bool = True) -> T:
        self._refuse_inherited()
        if self._is_locked_here():
            raise IllegalState("This interrupts another call on the connection: only close may.")
        with self._lock:
            try:
                while True:
                    signal, deadline = next(routine)
                    self._wait(signal, deadline, may_read)
            except StopIteration as stop:
                return stop.value  # type: ignore[no-any-return]
            finally:
                routine.close()
                if self._channel.urgency:
                    self._write()

    def run_close(self, routine: Routine[None]) -> None:
        """A signal handler that has interrupted the core can only have it closed afterwards."""
        if self._inherited:
            return
        if self._is_locked_here():
            threading.Thread(target=self.run, args=(routine,), name="waypost-close").start()
        else:
            self.run(routine)

    def call(self, function: Callable[..., T], /, *arguments: Any) -> T:
        self._refuse_inherited()
        with self._lock:
            return function(*arguments)

    def spawn(self, callbacks: CallbackSource) -> None:
        threading.Thread(
            target=self._serve, args=(callbacks,), name="waypost-callbacks", daemon=True
        ).start()

    def caller(self) -> object:
        return threading.get_ident()

    def future(self) -> Future[Any]:
        return Future()

    def hang_up(self, for_good: bool) -> None:
        super().hang_up(for_good)
        self._finished |= for_good
        if self._finished and self._reader is None:
            self._release_descriptors()

    def _wait(self, signal: Signal, deadline: float | None, may_read: bool) -> None:
        waiter = _Waiter(self)
        wake = waiter.wake
        signal.waiters.append(wake)
        try:
            while True:
                if self._channel.urgency:
                    self._write()
                timeout = _LONGEST_WAIT
                if deadline is not None:
                    timeout = min(timeout, deadline - time.monotonic())
                if waiter.woken or timeout <= 0:
                    return
                reader = self._reader
                # A reader in this very thread was interrupted by a signal handler: ours.
                if may_read and self._socket and (reader is None or reader.thread == waiter.thread):
                    self._select(waiter, timeout)
                else:
                    self._park(waiter, timeout, may_read)
        finally:
            if not waiter.woken:
                signal.forget(wake)
            if self._parked and self._reader is None:
                self._parked[0].unpark()

    def _select(self, waiter: _Waiter, timeout: float) -> None:
        outer, self._reader, self._selecting = self._reader, waiter, True
        try:
            self._lock.release()
            events = self._selector.select(timeout)
        finally:
            self._lock.acquire()
            self._reader, self._selecting = outer, outer is not None
            if self._finished and outer is None:
                self._release_descriptors()
                events = []
        for key, mask in events:
            if key.fileobj is self._wakeup_reader:
                if outer is None:
                    self._wakeup_reader.recv(4096)
                continue
            if mask & selectors.EVENT_READ:
                self._read()
            if mask & selectors.EVENT_WRITE:
                self._write()

    def _park(self, waiter: _Waiter, timeout: float, may_read: bool) -> None:
        gate = waiter.gate = threading.Lock()
        gate.acquire()
        if may_read:
            self._parked.append(waiter)
        try:
            self._lock.release()
            gate.acquire(timeout=timeout)
        finally:
            self._lock.acquire()
            waiter.gate = None
            if may_read:
                self._parked.remove(waiter)

    def _watch(self, sock: ClientSocket, *, read: bool, write: bool) -> None:
        if sock.descriptor in self._selector.get_map():
            self._selector.unregister(sock.descriptor)
        if read:
            events = selectors.EVENT_READ | (selectors.EVENT_WRITE if write else 0)
            self._selector.register(sock.descriptor, events)
        if self._selecting:
            self._interrupt()

    def _interrupt(self) -> None:
        try:
            self._wakeup_writer.send(b"!")
        except BlockingIOError:
            return  # a wake-up is pending already

    def _release_descriptors(self) -> None:
        self._selector.close()
        self._wakeup_reader.close()
        self._wakeup_writer.close()

    def _run_reconnector(self) -> None:
        try:
            self._reconnect_until_ended()
        except Exception as error:
            self.call(self._reconnector_failed, error)

    def _reconnect_until_ended(self) -> None:
        recovery = self.connection.recovery
        while endpoint := self.run(recovery.next_endpoint()):
            try:
                sock = dial(endpoint, self.connection.settings)
            except (OSError, ValueError) as error:
                self.call(self._lose, error)
                continue
            self.run(self._establish(sock))
            while self.run(recovery.tick(), may_read=False):
                with self._lock:
                    while self._reader is None and self._read():
                        pass

    def _serve(self, callbacks: CallbackSource) -> None:
        error: BaseException | None = None
        while callback := self.run(callbacks.next(error)):
            try:
                result, error = callback(), None
                if hasattr(result, "cr_frame"):
                    result.close()
                    raise TypeError("A coroutine function needs a connection from waypost.aio.")
            except BaseException as raised:
                error = raised
