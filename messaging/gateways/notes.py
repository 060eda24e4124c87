"""What a gateway must still know of a client that has failed over, perhaps to another node."""

import time

from messaging.engine.session import Session
from messaging.model.tickets import digest

_RENEWAL_SECONDS = 3600  # well within the time for which the engine keeps a note


class Note:
    """One fact about something of the client's that keeps its `name` across connections."""

    def __init__(self, session: Session, fact: str, name: str) -> None:
        self.holds = False
        self._session = session
        self._key = f"{fact} {digest(name)}"
        self._renew_at = 0.0

    async def read(self) -> bool:
        self.holds = await self._session.has_noted(self._key)
        return self.holds

    def affirm(self) -> None:
        if time.monotonic() >= self._renew_at:
            self.holds, self._renew_at = True, time.monotonic() + _RENEWAL_SECONDS
            self._session.note(self._key)

    def forget(self) -> None:
        if self.holds:
            self._session.forget_note(self._key)
