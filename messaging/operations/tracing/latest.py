"""The messages that were sent last, for someone who has no key to start from."""

from dataclasses import dataclass

from messaging.engine.admin import Admin
from messaging.hosting import runtime
from messaging.model.clock import now_ms
from messaging.model.timeline import Record, Tags, TimelineLimits
from messaging.operations.backlogs import Backlog
from messaging.operations.callers import Caller
from messaging.operations.tracing.sites import Site, Sites

_RECORDS = 300  # of each shard
_MOST = 20


@dataclass
class Sent:
    at_ms: int
    tags: Tags
    site: Site
    user: str


def latest_sent(caller: Caller) -> list[Sent]:
    """Newest first: the last of each batch, to what the caller may browse and has in view."""

    async def read(admin: Admin) -> tuple[list[Record], TimelineLimits]:
        return await admin.timelines.newest(_RECORDS), admin.timelines.limits

    records, limits = runtime.run(read)
    sites, oldest_ms = Sites(caller), now_ms() - limits.max_age_ms
    found: dict[str, Sent] = {}
    for record in (each for each in records if each.at_us // 1000 > oldest_ms):
        for event in (each for each in reversed(record.events) if each.is_arrival):
            arrival = event.arrival()
            site, sending = sites.of_arrival(arrival, list(event.lanes)), arrival.sendings[-1]
            if not sending.note.act and site.is_visible and _is_in_view(caller, site):
                *_, (_, tags) = sending.with_any(None)
                found.setdefault(tags.id, Sent(record.at_us // 1000, tags, site, sending.note.user))
                if len(found) == _MOST:
                    return list(found.values())
    return list(found.values())


def _is_in_view(caller: Caller, site: Site) -> bool:
    definition = caller.catalog.by_uid.get(site.key)
    return bool(definition and Backlog(definition).is_listed(caller))
