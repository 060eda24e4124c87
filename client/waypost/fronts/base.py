"""What the objects of both clients share: the parts that never wait."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from waypost.core import connection, consumer, producer, session, xa
from waypost.core.callbacks import OnError
from waypost.core.container import Container
from waypost.core.state import AckMode
from waypost.errors import IllegalState
from waypost.model.destinations import Destination
from waypost.model.message import Message
from waypost.transport.driver import Driver

C_co = TypeVar("C_co", covariant=True)
M = TypeVar("M", bound=Message)


class Front(Generic[C_co]):
    """An object of the core, with the driver that carries out its routines."""

    def __init__(self, driver: Driver, core: C_co) -> None:
        self._driver = driver
        self._core = core


class ConnectionFront(Front[connection.Connection]):
    @property
    def client_id(self) -> str | None:
        return self._core.client_id

    @property
    def closed(self) -> bool:
        return self._core.closed

    @property
    def endpoint(self) -> str | None:
        """Where the connection is connected, or None while it is not."""
        return self._core.recovery.endpoint if self._core.channel.ready else None

    @property
    def on_error(self) -> OnError | None:
        """Called with failures that no call can raise (LIFE-7). Without one they are logged."""
        return self._core.errors.on_error

    @on_error.setter
    def on_error(self, listener: OnError | None) -> None:
        self._core.errors.on_error = listener


class SessionFront(Front[session.Session]):
    def __init__(self, driver: Driver, core: session.Session) -> None:
        super().__init__(driver, core)
        core.state.front = self
        self._container: Container | None = None  # set if a worker runs the session

    @property
    def ack(self) -> AckMode:
        return self._core.state.ack

    @property
    def closed(self) -> bool:
        return self._core.state.closed

    @property
    def closing(self) -> bool:
        """True once a close has begun: a long-running listener may use it to finish early."""
        return self._core.state.closing

    def set_rollback_only(self, reason: str = "The application asked for a rollback.") -> None:
        """Make sure that the present transaction rolls back, even if it is committed."""
        self._driver.call(self._core.transaction.set_rollback_only, reason)

    def _branches(self) -> xa.Branches:
        if self._core.branches is None:
            raise IllegalState('Only a session with ack="xa" takes part in XA transactions.')
        return self._core.branches


class ProducerFront(Front[producer.Producer]):
    @property
    def destination(self) -> Destination | None:
        return self._core.destination

    @property
    def closed(self) -> bool:
        return self._core.closed


class ConsumerFront(Front[consumer.Consumer], Generic[M]):
    @property
    def destination(self) -> Destination:
        return self._core.destination

    @property
    def closed(self) -> bool:
        return self._core.closed

    @property
    def missed(self) -> int:
        """How many directly delivered messages were lost to a full buffer (EXT-20)."""
        return self._core.missed

    def listen(self, listener: Callable[[M], Any] | None) -> None:
        """Call `listener` with each message, in the background. None stops that.

        A session runs one listener at a time. With `waypost.aio` it may be a coroutine function.
        """
        self._driver.call(self._core.listen, listener)
