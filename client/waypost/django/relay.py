"""Moves the outbox to the broker, in order for each destination, and prunes the inbox.

A row is deleted only after the broker has confirmed it, and the broker drops a repeat. So a relay
may die at any point, and several may run at once with no lock between them.
"""

import logging
import threading
import time
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import timedelta

from django.db import DEFAULT_DB_ALIAS, connections
from django.db import Error as DatabaseFailure
from django.db.models.functions import Length
from django.utils import timezone

import waypost
from waypost.django import outbox
from waypost.django.conf import configuration, initial_context
from waypost.django.models import InboxRecord, OutboxMessage
from waypost.model.destinations import Temporary, parse_destination

logger = logging.getLogger("waypost.relay")

_BATCH_ROWS, _BATCH_BYTES = 200, 4 << 20
_DESTINATIONS_AT_ONCE = 16
_POLL_SECONDS, _RETRY_SECONDS, _PRUNE_SECONDS = 0.2, 2.0, 3600.0
_PRUNE_ROWS = 500
_NEVER_ACCEPTED = (waypost.MessageTooLarge, waypost.MessageFormat, waypost.IllegalArgument)


class Relay:
    def __init__(self, using: str = DEFAULT_DB_ALIAS) -> None:
        self._using = using
        self._inbox_days = configuration().inbox_days
        self._rows = OutboxMessage.objects.using(using)
        self._stopping = threading.Event()
        self._connection: waypost.Connection | None = None
        self._threads = ThreadPoolExecutor(_DESTINATIONS_AT_ONCE, "waypost-relay")
        self._sending: dict[str, tuple[list[int], Future[None]]] = {}
        self._retry_at: dict[str, float] = {}
        self._send_singly_until: dict[str, int] = {}  # a refused batch's last row
        self._prune_at = 0.0

    def run(self, *, until_empty: bool = False) -> None:
        """Relay until `stop`, or with `until_empty` until no row can be sent right now."""
        try:
            while not self._stopping.is_set():
                outbox.committed.clear()
                try:
                    self._finish_batches()
                    self._start_batches()
                    self._prune_when_due()
                except (
                    waypost.ConnectionLost,
                    waypost.ResourceAllocation,
                    DatabaseFailure,
                ) as error:
                    if until_empty:
                        raise
                    logger.warning("The relay will try again: %s", error)
                    connections[self._using].close()
                    self._stopping.wait(_RETRY_SECONDS)
                    continue
                if until_empty and not self._sending:
                    return
                outbox.committed.wait(_POLL_SECONDS)
        finally:
            self._disconnect()
            self._threads.shutdown()

    def stop(self) -> None:
        self._stopping.set()
        outbox.committed.set()

    def prune_inbox(self) -> int:
        """Forget a bounded number of messages that were handled long ago, and give the count."""
        records = InboxRecord.objects.using(self._using)
        before = timezone.now() - timedelta(days=self._inbox_days)
        keys = list(records.filter(handled__lt=before).values_list("pk", flat=True)[:_PRUNE_ROWS])
        return records.filter(pk__in=keys).delete()[0]

    def _prune_when_due(self) -> None:
        if time.monotonic() >= self._prune_at and self.prune_inbox() < _PRUNE_ROWS:
            self._prune_at = time.monotonic() + _PRUNE_SECONDS

    def _start_batches(self) -> None:
        now = time.monotonic()
        self._retry_at = {name: due for name, due in self._retry_at.items() if due > now}
        waiting = (
            self._rows.filter(parked=False)
            .exclude(destination__in=[*self._sending, *self._retry_at])
            .order_by("pk")
            .values_list("pk", "destination", Length("envelope"))
        )
        batches: dict[str, list[int]] = defaultdict(list)
        room = _BATCH_BYTES
        for key, destination, size in waiting[:_BATCH_ROWS]:
            if size > room and batches:
                break
            batch = batches[destination]
            if not batch or batch[0] > self._send_singly_until.get(destination, 0):
                batch.append(key)
                room -= size
        for destination, keys in batches.items():
            rows = self._rows.filter(pk__in=keys).order_by("pk")
            envelopes = [bytes(data) for data in rows.values_list("envelope", flat=True)]
            if envelopes:
                future = self._threads.submit(_forward, self._session(), destination, envelopes)
                future.add_done_callback(lambda _: outbox.committed.set())
                self._sending[destination] = keys, future

    def _finish_batches(self) -> None:
        for destination, (keys, future) in list(self._sending.items()):
            if future.done():
                self._record(destination, keys, future.exception())
                del self._sending[destination]

    def _record(self, destination: str, keys: list[int], error: BaseException | None) -> None:
        rows = self._rows.filter(pk__in=keys)
        temporary = isinstance(parse_destination(destination), Temporary)
        if error is None or (temporary and isinstance(error, waypost.InvalidDestination)):
            rows.delete()  # a temporary destination that has ended will never be back
            if keys[-1] >= self._send_singly_until.get(destination, 0):
                self._send_singly_until.pop(destination, None)
        elif not isinstance(error, _NEVER_ACCEPTED) and len(keys) == 1:
            logger.warning("Messages to %s wait in the outbox: %s", destination, error)
            rows.update(error=str(error))
            self._retry_at[destination] = time.monotonic() + _RETRY_SECONDS
        elif len(keys) > 1:  # find the culprit, or let a small queue take them one at a time
            self._send_singly_until[destination] = keys[-1]
        else:
            logger.error("Outbox row %s is parked: %s", keys[0], error)
            rows.update(error=str(error), parked=True)

    def _session(self) -> waypost.Session:
        if self._connection is not None:
            try:
                return self._connection.session()
            except waypost.WaypostError:
                self._disconnect()
        with initial_context() as names:
            connection: waypost.Connection = names.lookup(configuration().factory).connect()
        self._connection = connection
        return connection.session()

    def _disconnect(self) -> None:
        """An unconfirmed row stays in the outbox, so there is nothing to wait for."""
        connection, self._connection = self._connection, None
        if connection is not None:
            connection._driver.call(connection._core.shut)


def _forward(session: waypost.Session, destination: str, envelopes: list[bytes]) -> None:
    with session:
        session._driver.run(session._core.forward(parse_destination(destination), envelopes))
