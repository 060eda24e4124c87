"""The asyncio client's objects: the blocking client's names, awaited where they may wait."""

import functools
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Generator
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    ParamSpec,
    Self,
    TypeVar,
    Unpack,
)

from waypost.aio.driver import LoopDriver
from waypost.core import connection, consumer, producer, session, xa
from waypost.core.callbacks import OnError
from waypost.core.composing import SendOptions
from waypost.core.routines import Routine
from waypost.core.session import ConsumerOptions
from waypost.core.state import AckMode
from waypost.fronts.base import ConnectionFront, ConsumerFront, Front, ProducerFront, SessionFront
from waypost.model import message as model
from waypost.model.destinations import Destination
from waypost.model.durations import Duration
from waypost.model.settings import Overrides, Settings

C = TypeVar("C")
P = ParamSpec("P")
T = TypeVar("T")
Awaited = Coroutine[Any, Any, T]

__all__ = [
    "Browser",
    "Closing",
    "Connection",
    "ConnectionFactory",
    "Consumer",
    "Message",
    "Producer",
    "Session",
    "XAResource",
]

if TYPE_CHECKING:

    class Message(model.Message):
        """`waypost.Message`, as a type checker should see it under asyncio."""

        @property
        def session(self) -> "Session": ...
        async def acknowledge(self) -> None: ...
        async def nack(
            self, reason: str | None = None, *, delay: Duration | None = None
        ) -> None: ...
        async def reject(self, reason: str | None = None) -> None: ...

else:
    Message = model.Message


def _awaited(
    routine: Callable[Concatenate[C, P], Routine[T]],
) -> Callable[Concatenate[Front[C], P], Awaited[T]]:
    @functools.wraps(routine)
    async def method(self: Front[C], /, *arguments: P.args, **keywords: P.kwargs) -> T:
        return await self._driver.run(routine(self._core, *arguments, **keywords))  # type: ignore[no-any-return]

    return method


def _awaited_message(
    routine: Callable[Concatenate[C, P], Routine[model.Message]],
) -> Callable[Concatenate[Front[C], P], Awaited[Message]]:
    """`_awaited`, with the result typed as this module's `Message`."""
    return _awaited(routine)  # type: ignore[arg-type]


def _awaited_messages(
    routine: Callable[Concatenate[C, P], Routine[list[model.Message]]],
) -> Callable[Concatenate[Front[C], P], Awaited[list[Message]]]:
    return _awaited(routine)  # type: ignore[arg-type]


class Closing:
    close: Any

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


Closable = TypeVar("Closable", bound=Closing)


class Opening(Generic[Closable]):
    """Await it, or use it in `async with` to have the result closed afterwards."""

    def __init__(self, opening: Coroutine[Any, Any, Closable]) -> None:
        self._opening = opening

    def __await__(self) -> Generator[Any, None, Closable]:
        return self._opening.__await__()

    async def __aenter__(self) -> Closable:
        self._opened = await self._opening
        return self._opened

    async def __aexit__(self, *exception: object) -> None:
        await self._opened.close()


class Consumer(ConsumerFront[Message], Closing):
    """Receives from one destination. Cancelling a receive never loses a message."""

    close = _awaited(consumer.Consumer.close)

    async def receive(self, timeout: Duration | None = None) -> Message | None:
        """The next message, or None if `timeout` passes or the consumer is closed meanwhile.

        `timeout=None` waits as long as it takes, and `timeout=0` takes only what is ready.
        """
        message: Message | None = await self._driver.run(self._core.receive(timeout))
        return message

    async def receive_body(self, cls: type[T], timeout: Duration | None = None) -> T | None:
        """The next message's body as a `cls`, or None on timeout (ACK-10)."""
        return await self._driver.run(self._core.receive_body(cls, timeout))  # type: ignore[no-any-return]

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Message:
        message: Message | None = await self._driver.run(self._core.receive_next())
        if message is None:
            raise StopAsyncIteration
        return message


class Producer(ProducerFront, Closing):
    """Sends with a destination and options that were chosen once."""

    send = _awaited_message(producer.Producer.send)
    send_async = _awaited(producer.Producer.send_async)
    close = _awaited(producer.Producer.close)


class XAResource(Front[xa.Branches]):
    """The calls with which a transaction manager drives an XA session."""

    start = _awaited(xa.Branches.start)
    end = _awaited(xa.Branches.end)
    prepare = _awaited(xa.Branches.prepare)
    commit = _awaited(xa.Branches.commit)
    rollback = _awaited(xa.Branches.rollback)
    forget = _awaited(xa.Branches.forget)
    recover = _awaited(xa.Branches.recover)


class Browser:
    """A queue's waiting messages in delivery order. Each `async for` starts afresh."""

    def __init__(self, fetch: Callable[[str], Awaitable[tuple[list[Message], str | None]]]) -> None:
        self._fetch = fetch

    async def __aiter__(self) -> AsyncIterator[Message]:
        cursor: str | None = ""
        while cursor is not None:
            messages, cursor = await self._fetch(cursor)
            for message in messages:
                yield message


class Session(SessionFront, Closing):
    """Sends and receives in order, under one acknowledgement mode.

    A send or commit that is cancelled after it has begun may still take effect.
    """

    send = _awaited_message(session.Session.send)
    send_batch = _awaited_messages(session.Session.send_batch)
    send_async = _awaited(session.Session.send_async)
    request = _awaited_message(session.Session.request)
    reply = _awaited_message(session.Session.reply)
    commit = _awaited(session.Session.commit)
    rollback = _awaited(session.Session.rollback)
    recover = _awaited(session.Session.recover)
    unsubscribe = _awaited(session.Session.unsubscribe)
    temporary_queue = _awaited(session.Session.temporary_queue)
    temporary_topic = _awaited(session.Session.temporary_topic)
    delete_temporary = _awaited(session.Session.delete_temporary)
    close = _awaited(session.Session.close)

    @property
    def xa(self) -> XAResource:
        return XAResource(self._driver, self._branches())

    def consumer(
        self, destination: Destination | str, **options: Unpack[ConsumerOptions]
    ) -> Opening[Consumer]:
        """Open a consumer. It misses nothing that is sent after it is open."""
        return Opening(self._open(Consumer, self._core.consumer(destination, **options)))

    def producer(
        self, destination: Destination | str | None = None, **defaults: Unpack[SendOptions]
    ) -> Opening[Producer]:
        """Open a producer, having checked that it may send to `destination`."""
        opening = producer.Producer.open(self._core, destination, defaults)
        return Opening(self._open(Producer, opening))

    def browse(self, queue: Destination | str, selector: str | None = None) -> Browser:
        """Look at a queue's waiting messages, changing nothing."""
        return Browser(
            lambda cursor: self._driver.run(self._core.browse_page(queue, selector, cursor))
        )

    async def _open(self, front: Callable[..., Closable], opening: Routine[Any]) -> Closable:
        return front(self._driver, await self._driver.run(opening))


class Connection(ConnectionFront, Closing):
    """A login to the broker that outlives lost sockets. It belongs to one event loop."""

    set_client_id = _awaited(connection.Connection.set_client_id)
    start = _awaited(connection.Connection.start)
    stop = _awaited(connection.Connection.stop)
    wait = _awaited(connection.Connection.wait)
    close = _awaited(connection.Connection.close)

    def session(self, ack: AckMode = "auto") -> Session:
        """Open a session: "auto", "client", "dups_ok", "individual", "transacted" or "xa"."""
        return Session(self._driver, self._core.session(ack))


class ConnectionFactory(Settings):
    """Where and how to connect. Look one up, or make one from endpoints and a login."""

    def connect(
        self,
        *,
        start: bool = True,
        on_error: OnError | None = None,
        **overrides: Unpack[Overrides],
    ) -> Opening[Connection]:
        """Connect and log in. With `start=False` nothing is delivered until `start()`."""
        return Opening(_connect(self.overridden(overrides), start, on_error))


async def _connect(settings: Settings, start: bool, on_error: OnError | None) -> Connection:
    driver = LoopDriver(settings, start, on_error)
    await driver.run(driver.connection.open())
    return Connection(driver, driver.connection)
