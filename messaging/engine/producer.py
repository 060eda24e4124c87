"""An ordered stream of sends."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Collection, Sequence
from itertools import islice, zip_longest
from typing import TYPE_CHECKING, Any

from messaging import limits
from messaging.engine import express
from messaging.engine.addresses import Missing
from messaging.engine.capacity import NoRoom
from messaging.engine.draft import Draft
from messaging.engine.routing import Route
from messaging.engine.send import Parcel, Send
from messaging.store.batch import Batch
from messaging.store.writer import SENDS, resolve
from registry.definitions import Definition, Principal
from waypost import errors
from waypost.errors import WaypostError
from waypost.model.destinations import Destination

if TYPE_CHECKING:
    from messaging.engine.connection import Connection
    from messaging.engine.node import Node

logger = logging.getLogger(__name__)

_DRAFT_SENDS = 1000
# A pipelining sender gets a part of its window stored at a time, so that it, the node and Redis
# all have work at once.
_DRAFT_BYTES = 192 * 1024
_DRAFT_WORK = 2 * limits.MIB  # and one to many subscriptions, some thousands of copies
_KEPT_ROUTES = 1000
_FINAL = (errors.TransactionRolledBack, errors.ConnectionLost)  # a commit reports these as they are
_FIRST_PAUSE, _LONGEST_PAUSE = 0.002, 0.1  # between tries at a full destination, in seconds


class NotHeld(errors.IllegalState):
    """A delivery has gone to someone else, or a message is no longer where it was (ACK-14)."""

    code = errors.IllegalState.code

    def __init__(self) -> None:
        super().__init__("The message was taken back, and may have gone to another consumer.")


def sender_prefix(principal: Principal) -> str:
    """Starts a stamp's name, so that one user cannot make another's sends look like repeats."""
    return f"{principal.user_id}:"


def _error(outcome: str) -> WaypostError:
    match outcome:
        case "not_held":
            return NotHeld()
        case "duplicate":
            return errors.TransactionRolledBack("A message's duplicate id has been seen before.")
        case "sealed":
            return errors.InvalidDestination("The destination is being deleted.")
        case "no_branch":
            return errors.XAUnknownBranch("The branch is no longer prepared.")
        case errors.ConnectionLost.code:
            return errors.ConnectionLost("The first outcome of this send is no longer known.")
    return errors.from_code(outcome, f"This send was refused before ({outcome}).")


class Producer:
    """Makes its sends in order: one that has to wait holds up those behind it, and no others.

    `verbatim` keeps JMSXUserID and the broker's properties, for moves and imports. `forced` also
    passes limits, for what the broker must be able to finish.
    """

    def __init__(
        self,
        node: "Node",
        principal: Principal,
        connection: "Connection | None" = None,
        *,
        origins: Collection[str] = (),
        verbatim: bool = False,
        forced: bool = False,
    ) -> None:
        self.user = None if verbatim or forced else principal.name
        self.forced = forced
        self.origins = origins
        self.sender_prefix = sender_prefix(principal)
        self._node = node
        self._principal = principal
        self.connection = connection
        self._queue: deque[Send] = deque()
        self._routes: dict[Destination, Route] = {}
        self._created: tuple[Send, set[str]] | None = None
        self._draft_sends = _DRAFT_SENDS
        self._pause = _FIRST_PAUSE

    def submit(self, send: Send) -> None:
        if send.stamp and not 0 <= send.stamp[1] < 1 << 53:  # Lua's numbers are doubles.
            raise errors.ProtocolError(f"A send cannot have the number {send.stamp[1]}.")
        send.submitted = time.monotonic()
        if not self.forced:
            send.parcel = express.wrap(send, self)
        if self.connection:
            self.connection.sending(send)
        self._queue.append(send)
        if len(self._queue) == 1:
            self._resume()

    def start(self, send: Send) -> "asyncio.Future[WaypostError | None]":
        """Submit a send, replacing its callback with a future of the error, if any."""
        future = self._node.store.writer.future()
        send.done = lambda _, error: resolve(future, error)
        self.submit(send)
        return future

    async def send(self, send: Send) -> None:
        if error := await self.start(send):
            raise error

    def route(self, destination: Destination, into: str | None) -> Route:
        if into:
            return self._node.router.route_into(into, destination, self._principal)
        route, router = self._routes.get(destination), self._node.router
        if route is None or route.version is not router.version:
            if len(self._routes) >= _KEPT_ROUTES:
                self._routes.clear()
            route = self._routes[destination] = router.route(destination, self._principal)
        return route

    def admit(self, size: int, copies: int, temporaries: dict[str, int]) -> None:
        """Raises NoRoom unless the broker, and the owner of each temporary, can take a send."""
        node = self._node
        for connection, cost in temporaries.items():
            owner = node.directory.connections.get(connection)
            node.capacity.take_temporary(owner.user_id if owner else None, cost)
        node.capacity.take(size, copies)

    # For the express way.

    def parcels(self, routes_version: object) -> list[Parcel]:
        """Those of the sends for one batch; none unless all of them can go that way together.

        Going with fewer would give a producer that alternates between queues a batch for each.
        """
        parcels: list[Parcel] = []
        size = 0
        for send in self._queue:
            parcel = send.parcel
            if not parcel or parcel.route.version is not routes_version:
                return []
            if parcels:
                if parcel.route.lane != parcels[0].route.lane:
                    return []
                if size > _DRAFT_BYTES or len(parcels) == _DRAFT_SENDS:
                    break
            parcels.append(parcel)
            size += parcel.size
        return parcels

    def confirm(self, count: int) -> None:
        """The first `count` sends are stored."""
        for send in self._take(count):
            count -= 1
            send.followed = count > 0
            self._answer(send, None, True)

    def unwrap(self, count: int) -> None:
        """The first `count` sends need a draft."""
        for send in islice(self._queue, count):
            send.parcel = None
        self._resume()

    # The full way.

    def draft(self, batch: Batch) -> None:
        node = self._node
        if node.definitions.stale:
            node.definitions.when_current(self._resume)
            return
        node.store.writer.board(batch)  # Acknowledgements make room, and free last values.
        draft = Draft(self)
        refusals: dict[Send, WaypostError] = {}
        for send in islice(self._queue, self._draft_sends):
            send.parcel = None
            try:
                if send.refusal:
                    raise send.refusal
                draft.add(send)
            except WaypostError as error:
                if isinstance(error, Missing) and not self._has_tried(send, error):
                    if not draft.sends:
                        node.spawn(self._create(send, error))
                        return
                    break
                refusals[send] = error
                draft.add_refused(send, error)
            except Exception:
                logger.exception("Planning a send failed")
                refusals[send] = errors.MessageFormat("The server could not handle the message.")
                draft.add_refused(send, refusals[send])
            if draft.size > _DRAFT_BYTES or draft.work > _DRAFT_WORK:
                break
        batch.add(draft.as_op(), lambda result: self._finish(draft, refusals, result))
        draft.awaited = node.expect(draft.lanes)

    def _resume(self) -> None:
        if self._queue[0].parcel:
            self._node.express.enlist(self)
        else:
            self._node.store.writer.schedule(SENDS, self.draft)

    def _take(self, count: int) -> list[Send]:
        """Remove the first sends, and go on with the rest."""
        queue = self._queue
        if count == len(queue):
            taken = list(queue)
            queue.clear()
        else:
            taken = [queue.popleft() for _ in range(count)]
            self._resume()
        return taken

    def _has_tried(self, send: Send, missing: Missing) -> bool:
        return bool(self._created and self._created[0] is send and str(missing) in self._created[1])

    async def _create(self, send: Send, missing: Missing) -> None:
        if not self._created or self._created[0] is not send:
            self._created = send, set()
        self._created[1].add(str(missing))
        try:
            await self._node.sync()
            if not self._node.catalog.find(missing.kind, missing.name):
                await self._node.addresses.create(missing, self._principal)
        except WaypostError as error:
            send.refusal = error
        self._resume()

    def _finish(self, draft: Draft, refusals: dict[Send, WaypostError], result: Any) -> None:
        if result == "stale":
            self._resume()
            return
        before, outcomes = result
        full = None
        if isinstance(outcomes[-1], str) and outcomes[-1].startswith("full "):
            full = draft.settings[outcomes.pop().removeprefix("full ")]
            # The sends that were not tried used no sequences, and other messages will.
            del draft.stored[sum(len(send[0]) for send in draft.sends[: len(outcomes)]) :]
        if draft.awaited:
            self._node.recent.add(before + 1, draft.stored)
        self._created = None
        if full:
            finished = [self._queue.popleft() for _ in outcomes]
        else:
            self._draft_sends, self._pause = min(2 * self._draft_sends, _DRAFT_SENDS), _FIRST_PAUSE
            finished = self._take(len(outcomes))
        for send, outcome, following in zip_longest(finished, outcomes, outcomes[1:]):
            error, send.followed = None, following == "ok"
            if outcome == "ok" or isinstance(outcome, list):
                if send.directs and not (send.terms and "trial" in send.terms):
                    duplicates: Sequence[int] = () if outcome == "ok" else outcome
                    self._node.notices.deliver(send.directs, before, duplicates)
            elif outcome != "repeat":
                error = self._explain(send, refusals.get(send), outcome)
            self._answer(send, error, applied=not error and outcome != "repeat")
        if full and self._is_forsaken():
            while self._queue:
                error = errors.ConnectionLost("The connection ended while a send was waiting.")
                self._answer(self._queue.popleft(), error, applied=False)
        elif full:
            self._wait_for_room(full, len(finished))

    def _is_forsaken(self) -> bool:
        """A client that has gone may be told elsewhere that a send failed, so it must."""
        return bool(self.connection and self.connection.closing and self._queue[0].binding)

    def _answer(self, send: Send, error: WaypostError | None, applied: bool) -> None:
        if connection := self.connection:
            connection.sent(send, applied)
            connection.tell(send.done, send, error)
        else:
            send.done(send, error)

    def _explain(self, send: Send, refusal: WaypostError | None, outcome: str) -> WaypostError:
        error = refusal if refusal and refusal.code == outcome else _error(outcome)
        if isinstance(error, NoRoom):
            send.found_no_room = True
            for delivery in send.receipts:
                delivery.refused = True
        if send.transacted and not isinstance(error, _FINAL):
            return errors.TransactionRolledBack(f"The transaction was rolled back: {error}")  # TX-5
        return error

    def _wait_for_room(self, full: Definition, progress: int) -> None:
        """EXT-12"""
        send = self._queue[0]
        self._draft_sends = progress + 1
        waited_ms = (time.monotonic() - send.submitted) * 1000
        if full.when_full != "wait" or waited_ms >= full.full_wait_ms:
            what = "Queue" if full.kind == "queue" else "A subscription of topic"
            # A transfer stops here, rather than go on with whichever later messages still fit.
            for refused in self._queue if send.is_transfer else [send]:
                refused.refusal = NoRoom(f'{what} "{full.name}" is full.')
            self._resume()
        else:
            self._pause = _FIRST_PAUSE if progress else min(2 * self._pause, _LONGEST_PAUSE)
            asyncio.get_running_loop().call_later(self._pause, self._resume)
