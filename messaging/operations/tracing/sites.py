"""The queues, topics and subscriptions that the timeline mentions, as they are known today."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from messaging.engine.admin import Admin
from messaging.hosting import runtime
from messaging.model import lanes
from messaging.model.timeline import Arrival
from messaging.operations import backlogs
from messaging.operations.backlogs import Backlog
from messaging.operations.callers import Caller
from messaging.operations.tracing.deletions import Deletion
from registry.definitions import Definition, Right
from registry.models import AuditEntry
from waypost.model.destinations import Destination, Name, Queue, Temporary, Topic


@dataclass(frozen=True)
class Site:
    destination: Destination  # by its present name, or by its last if it has been deleted
    is_visible: bool
    key: str = ""  # its backlog's, if that still exists
    subscription: str = ""

    @property
    def kind(self) -> str:
        return "subscription" if self.subscription else self.destination.kind.removeprefix("temp-")


class Sites:
    """A step takes the browse right on its queue, or on the topic that its message was sent to."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._known = caller.catalog
        self._subscriptions: dict[str, Backlog] = {}
        self._browsable: dict[Destination, bool] = {}
        self._last_names: dict[str, str] = {}  # by uid, or by a subscription's lane

    def load_subscriptions(self, wanted: Iterable[str], ended: dict[str, list[Deletion]]) -> None:
        async def read(admin: Admin) -> list[Backlog]:
            await admin.sync()
            entries = filter(None, map(admin.inspector.subscription, some))
            return backlogs.of_subscriptions(admin, entries)

        if some := [lane for lane in wanted if not lanes.is_queue(lane)]:
            self._subscriptions |= {each.key: each for each in runtime.run(read)}
        for lane in filter(ended.__contains__, some):
            if self._caller.may(Right.BROWSE, ended[lane][-1].topic, "topic"):
                self._last_names[lane] = ended[lane][-1].name

    def of_arrival(self, arrival: Arrival, its_lanes: list[str]) -> Site:
        """The queue or topic that a message was sent to."""
        destination = arrival.destination
        lane = arrival.history
        if its_lanes and lanes.is_queue(its_lanes[0]) and not arrival.queue:
            lane = its_lanes[0]
        if lane:
            return self._site(lanes.uid(lane), destination)
        found = self._known.find(destination.kind, destination.name)
        return self._site(found.uid if found else "", destination)

    def of_lane(self, lane: str, arrival: Arrival) -> Site:
        if lanes.is_queue(lane):
            named = Queue(arrival.queue) if arrival.queue else arrival.destination
            return self._site(lanes.uid(lane), named)
        topic, backlog = self.of_arrival(arrival, []), self._subscriptions.get(lane)
        if backlog and backlog.is_visible(self._caller):
            return replace(topic, key=lane, subscription=backlog.name)
        return replace(
            topic, key="", subscription=self._last_names.get(lane, f"subscriber {lane[1:7]}")
        )

    def shows_any(self, arrival: Arrival, its_lanes: list[str]) -> bool:
        if self.of_arrival(arrival, its_lanes).is_visible:
            return True
        return bool(arrival.queue and its_lanes) and self.of_lane(its_lanes[0], arrival).is_visible

    def shows_address(self, address: Destination) -> bool:
        if isinstance(address, Name):
            return self._caller.may(Right.LOOKUP, address.name)
        found = self._known.find(address.kind, address.name)
        seen = Backlog(found or Definition("", "queue", address.name)).is_visible(self._caller)
        return self._caller.sees_everything or (seen and "," not in address.name)

    def _site(self, uid: str, named: Destination) -> Site:
        if isinstance(named, Temporary):  # No grant can name one.
            return Site(
                named, self._known.allowance(self._caller.principal).everywhere(Right.BROWSE)
            )
        if definition := self._known.by_uid.get(uid):
            named = (Queue if definition.kind == "queue" else Topic)(definition.name)
        elif uid:
            named = type(named)(self._last_name(uid) or named.name)
        if named not in self._browsable:
            self._browsable[named] = self._caller.may(Right.BROWSE, named.name, named.kind)
        return Site(named, self._browsable[named], definition.uid if definition else "")

    def _last_name(self, uid: str) -> str:
        """A deleted destination may have been renamed first, and its rights go by that name."""
        if uid not in self._last_names:
            deletions = AuditEntry.objects.filter(uid=uid, action="delete")
            self._last_names[uid] = deletions.values_list("name", flat=True).first() or ""
        return self._last_names[uid]
