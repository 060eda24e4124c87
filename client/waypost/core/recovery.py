"""Getting a socket, watching it, and getting another: the routines of a driver's reconnector."""

import random
import time
from collections.abc import Callable, Iterable

from waypost.core.channel import Channel
from waypost.core.routines import Routine, until
from waypost.errors import ConnectionLost, InvalidClientID, WaypostError
from waypost.model.destinations import Temporary
from waypost.model.settings import Settings
from waypost.wire import frames

_TICKS_A_BEAT = 2
_SILENT_BEATS = 3
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0


class Recovery:
    """The first connect tries each endpoint once. Later ones go round until time runs out."""

    def __init__(
        self,
        channel: Channel,
        settings: Settings,
        temporaries: Iterable[Temporary],
        *,
        hello: Callable[[], frames.Hello],
        on_ready: Callable[[], None],
        on_tick: Callable[[], None],
    ) -> None:
        self._channel = channel
        self._settings = settings
        self._temporaries = temporaries
        self._hello, self._on_ready, self._on_tick = hello, on_ready, on_tick
        self._turn = -1
        self._attempts = 0
        self._causes: dict[str, str] = {}
        self._ready_at: float | None = None
        self._give_up_at: float | None = None
        self.endpoint = ""

    @property
    def ever_ready(self) -> bool:
        return self._ready_at is not None

    def next_endpoint(self) -> Routine[str | None]:
        """Where to dial next, after any pause that is due. None once the connection has ended."""
        channel, endpoints = self._channel, self._settings.endpoints
        rounds, within_round = divmod(self._attempts, len(endpoints))
        if self.ever_ready and rounds and not within_round:
            pause = min(_FIRST_PAUSE * 2 ** min(rounds, 10), _LONGEST_PAUSE)
            resume_at = time.monotonic() + pause * random.uniform(0.5, 1)
            yield from until(channel.changed, lambda: channel.failure, resume_at)
        if channel.failure is not None:
            return None
        self._attempts += 1
        self._turn += 1
        self.endpoint = endpoints[self._turn % len(endpoints)]
        return self.endpoint

    def establish(self) -> Routine[None]:
        """Log in on the socket just dialled, and restore what the connection owned."""
        channel = self._channel
        deadline = time.monotonic() + self._settings.connect_timeout
        channel.log_in(self._hello())
        yield from until(
            channel.changed, lambda: channel.logged_in or not channel.attached, deadline
        )
        calls = [
            channel.call(frames.CreateTemporary, temporary, then=lambda _: channel.changed.fire())
            for temporary in self._temporaries
        ]
        answered = yield from until(channel.changed, lambda: all(c.done for c in calls), deadline)
        if not channel.attached:
            return
        if not (channel.logged_in and answered):
            channel.lose(ConnectionLost(f"no answer in {self._settings.connect_timeout:g} s"))
        elif error := next((call.error for call in calls if call.error), None):
            channel.lose(error)
        else:
            self._ready_at, self._give_up_at = time.monotonic(), None
            self._causes.clear()
            self._on_ready()

    def tick(self) -> Routine[bool]:
        """Wait half a heart-beat and call `on_tick`. False once the socket is gone.

        Silence is counted in ticks, not seconds, so a client that was itself held up does not
        blame the server.
        """
        channel = self._channel
        if channel.silent_ticks > _SILENT_BEATS * _TICKS_A_BEAT and channel.attached:
            channel.lose(ConnectionLost(f"the server missed {_SILENT_BEATS} heart-beats"))
        if not channel.attached:
            return False
        due = time.monotonic() + channel.welcome.heartbeat_ms / 1000 / _TICKS_A_BEAT
        if (yield from until(channel.changed, lambda: not channel.attached, due)):
            return False
        channel.silent_ticks += 1
        self._on_tick()
        return True

    def after_failure(self, error: WaypostError, retry: bool) -> WaypostError | None:
        """Note a lost socket or a failed attempt. Gives the error that ends the connection."""
        # On a reconnect the holder of the client id is likely our own earlier self.
        if not retry and not (self.ever_ready and isinstance(error, InvalidClientID)):
            return error
        self._causes[self.endpoint] = str(error).rstrip(".")
        causes = "; ".join(f"{endpoint}: {cause}" for endpoint, cause in self._causes.items())
        if self._ready_at is None:
            if self._attempts < len(self._settings.endpoints):
                return None
            return ConnectionLost(f"Cannot connect to {causes}.")
        now, timeout = time.monotonic(), self._settings.reconnect_timeout
        if self._give_up_at is None:
            self._give_up_at = now + timeout
            if now - self._ready_at > _LONGEST_PAUSE:  # a socket that flaps keeps its pauses
                self._attempts = 0
        if now < self._give_up_at:
            return None
        return ConnectionLost(
            f"The connection was lost and not restored in {timeout:g} s ({causes})."
        )
