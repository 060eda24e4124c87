"""The blocking client's objects. Each method that may wait is a routine of the core, run here."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack, cast

from waypost.core import connection, consumer, producer, session, xa
from waypost.core.callbacks import OnError
from waypost.core.composing import SendOptions
from waypost.core.routines import Routine
from waypost.core.session import ConsumerOptions
from waypost.core.state import AckMode
from waypost.fronts.base import ConnectionFront, ConsumerFront, Front, ProducerFront, SessionFront
from waypost.model.destinations import Destination
from waypost.model.durations import Duration
from waypost.model.message import Message
from waypost.model.settings import Overrides, Settings
from waypost.sync.driver import ThreadDriver

C = TypeVar("C")
P = ParamSpec("P")
T = TypeVar("T")


def _blocking(
    routine: Callable[Concatenate[C, P], Routine[T]],
) -> Callable[Concatenate[Front[C], P], T]:
    @functools.wraps(routine)
    def method(self: Front[C], /, *arguments: P.args, **keywords: P.kwargs) -> T:
        return self._driver.run(routine(self._core, *arguments, **keywords))  # type: ignore[no-any-return]

    return method


def _closing(routine: Callable[[C], Routine[None]]) -> Callable[[Front[C]], None]:
    @functools.wraps(routine)
    def close(self: Front[C]) -> None:
        cast(ThreadDriver, self._driver).run_close(routine(self._core))

    return close


class Closing:
    close: Any

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Consumer(ConsumerFront[Message], Closing):
    """Receives from one destination. Iterating goes on until the consumer is closed."""

    close = _closing(consumer.Consumer.close)

    # `Any` stands for None, as in the standard library's `re.Match.group`: a type checker knows
    # the message's attributes, and leaves it to the caller whether a timeout needs handling.
    def receive(self, timeout: Duration | None = None) -> Message | Any:
        """The next message, or None if `timeout` passes or the consumer is closed meanwhile.

        `timeout=None` waits as long as it takes, and `timeout=0` takes only what is ready.
        """
        return self._driver.run(self._core.receive(timeout))

    def receive_body(self, cls: type[T], timeout: Duration | None = None) -> T | None:
        """The next message's body as a `cls`, or None on timeout (ACK-10)."""
        return self._driver.run(self._core.receive_body(cls, timeout))  # type: ignore[no-any-return]

    def __iter__(self) -> Iterator[Message]:
        while message := self._driver.run(self._core.receive_next()):
            yield message


class Producer(ProducerFront, Closing):
    """Sends with a destination and options that were chosen once."""

    send = _blocking(producer.Producer.send)
    send_async = _blocking(producer.Producer.send_async)
    close = _closing(producer.Producer.close)


class XAResource(Front[xa.Branches]):
    """The calls with which a transaction manager drives an XA session."""

    start = _blocking(xa.Branches.start)
    end = _blocking(xa.Branches.end)
    prepare = _blocking(xa.Branches.prepare)
    commit = _blocking(xa.Branches.commit)
    rollback = _blocking(xa.Branches.rollback)
    forget = _blocking(xa.Branches.forget)
    recover = _blocking(xa.Branches.recover)


class Browser:
    """A queue's waiting messages in delivery order. Each iteration starts afresh."""

    def __init__(self, fetch: Callable[[str], tuple[list[Message], str | None]]) -> None:
        self._fetch = fetch

    def __iter__(self) -> Iterator[Message]:
        cursor: str | None = ""
        while cursor is not None:
            messages, cursor = self._fetch(cursor)
            yield from messages


class Session(SessionFront, Closing):
    """Sends and receives in order, under one acknowledgement mode, for one thread at a time."""

    send = _blocking(session.Session.send)
    send_batch = _blocking(session.Session.send_batch)
    send_async = _blocking(session.Session.send_async)
    request = _blocking(session.Session.request)
    reply = _blocking(session.Session.reply)
    commit = _blocking(session.Session.commit)
    rollback = _blocking(session.Session.rollback)
    recover = _blocking(session.Session.recover)
    unsubscribe = _blocking(session.Session.unsubscribe)
    temporary_queue = _blocking(session.Session.temporary_queue)
    temporary_topic = _blocking(session.Session.temporary_topic)
    delete_temporary = _blocking(session.Session.delete_temporary)
    close = _closing(session.Session.close)

    @property
    def xa(self) -> XAResource:
        return XAResource(self._driver, self._branches())

    def consumer(
        self, destination: Destination | str, **options: Unpack[ConsumerOptions]
    ) -> Consumer:
        """Open a consumer. It misses nothing that is sent after this returns."""
        return Consumer(self._driver, self._driver.run(self._core.consumer(destination, **options)))

    def producer(
        self, destination: Destination | str | None = None, **defaults: Unpack[SendOptions]
    ) -> Producer:
        """Open a producer, having checked that it may send to `destination`."""
        opening = producer.Producer.open(self._core, destination, defaults)
        return Producer(self._driver, self._driver.run(opening))

    def browse(self, queue: Destination | str, selector: str | None = None) -> Browser:
        """Look at a queue's waiting messages, changing nothing."""

        def fetch(cursor: str) -> Any:
            return self._driver.run(self._core.browse_page(queue, selector, cursor))

        fetch("")  # a bad queue or selector fails here, not in some later loop
        return Browser(fetch)


class Connection(ConnectionFront, Closing):
    """A login to the broker that outlives lost sockets. Threads may share it."""

    set_client_id = _blocking(connection.Connection.set_client_id)
    start = _blocking(connection.Connection.start)
    stop = _blocking(connection.Connection.stop)
    wait = _blocking(connection.Connection.wait)
    close = _closing(connection.Connection.close)

    def session(self, ack: AckMode = "auto") -> Session:
        """Open a session: "auto", "client", "dups_ok", "individual", "transacted" or "xa"."""
        return Session(self._driver, self._driver.call(self._core.session, ack))


class ConnectionFactory(Settings):
    """Where and how to connect. Look one up, or make one from endpoints and a login."""

    def connect(
        self,
        *,
        start: bool = True,
        on_error: OnError | None = None,
        **overrides: Unpack[Overrides],
    ) -> Connection:
        """Connect and log in. With `start=False` nothing is delivered until `start()`."""
        driver = ThreadDriver(self.overridden(overrides), start, on_error)
        driver.run(driver.connection.open())
        return Connection(driver, driver.connection)
