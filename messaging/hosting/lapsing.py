"""Ends the connections whose logins have lapsed: by expiry, or at the identity provider."""

import asyncio
import logging
from weakref import WeakSet

from django.conf import settings

from messaging.engine.session import Session
from messaging.hosting import database
from messaging.model.logins import Credentials
from registry.throttle import TooManyFailures
from waypost.errors import ConnectionLost, JMSSecurity

logger = logging.getLogger(__name__)


class Lapsing:
    def __init__(self) -> None:
        self._sessions: dict[Credentials, WeakSet[Session]] = {}

    def watch(self, credentials: Credentials, session: Session) -> None:
        self._sessions.setdefault(credentials, WeakSet()).add(session)

    async def run(self) -> None:
        """A provider's word is kept for half the stated time, and this takes the other half."""
        while True:
            await asyncio.sleep(settings.WAYPOST_SIGN_ON_RECHECK_SECONDS / 2)
            for credentials, sessions in list(self._sessions.items()):
                if open_ones := [each for each in sessions if not each.connection.closing]:
                    await self._check(credentials, open_ones)
                else:
                    del self._sessions[credentials]

    async def _check(self, credentials: Credentials, sessions: list[Session]) -> None:
        try:
            # From no address, so that nobody's guesses can keep it from being checked.
            await database.authenticate(credentials, "")
        except (ConnectionLost, TooManyFailures):
            pass  # Messages go on flowing while the provider is away.
        except JMSSecurity as error:
            for session in sessions:
                # As a lost connection, so that a client which has a new token comes back with it.
                session.end(ConnectionLost(f"The login no longer holds. {error}"))
        except Exception:
            logger.exception("Checking a login again failed")
