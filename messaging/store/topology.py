"""What the nodes of a Redis Cluster say of themselves: who serves a slot, with which replicas."""

import asyncio
import time
from dataclasses import dataclass, replace
from functools import cached_property

import hiredis

from messaging.store import health
from messaging.store.link import RedisLink, Server
from messaging.store.replicas import Replica
from waypost.errors import ConnectionLost

_ASK_SECONDS = 1.0
_FRESH_SECONDS = 0.25  # for which all the shards make do with one look


@dataclass(frozen=True)
class Member:
    """One line of CLUSTER NODES."""

    id: str
    ip: str
    port: int
    hostname: str
    flags: frozenset[str]
    primary: str  # the id of the one that it replicates, or "-"
    epoch: int
    slots: list[range]
    is_resharding: bool  # whether a slot is on its way in or out

    @classmethod
    def parse(cls, line: str) -> "Member":
        own_id, address, flags, primary, _, _, epoch, _, *slots = line.split()
        endpoint, *names = address.split(",")
        ip, _, port = endpoint.partition("@")[0].rpartition(":")
        ends = [each.partition("-") for each in slots if not each.startswith("[")]
        ranges = [range(int(first), int(last or first) + 1) for first, _, last in ends]
        return cls(
            own_id, ip, int(port), names[0] if names else "", frozenset(flags.split(",")), primary,
            int(epoch), ranges, len(ranges) < len(slots),
        )  # fmt: skip


@dataclass(frozen=True)
class Report:
    """One node's answer."""

    server: Server
    members: list[Member]
    replication: dict[str, str]

    @cached_property
    def myself(self) -> Member:
        return next(member for member in self.members if "myself" in member.flags)


class Topology:
    """Asks every node that it has heard of. Each is believed only about itself and its replicas.

    Of two that claim a slot, the one with the higher epoch has it, as the cluster itself decides.
    """

    def __init__(self, seeds: list[Server]) -> None:
        self._seeds = seeds
        self._known: list[Server] = []
        self._links: dict[Server, RedisLink] = {}
        self._reports: dict[str, Report] = {}  # by id
        self._refusal = ""
        self._looked_at = float("-inf")
        self._looking: asyncio.Task[None] | None = None

    def close(self) -> None:
        if self._looking:
            self._looking.cancel()
        while self._links:
            self._links.popitem()[1].close()

    async def reports(self) -> list[Report]:
        if time.monotonic() - self._looked_at > _FRESH_SECONDS:
            if self._looking is None or self._looking.done():
                self._looking = asyncio.create_task(self._look())
            await asyncio.shield(self._looking)
        return list(self._reports.values())

    async def locate(self, slot: int) -> tuple[Server, list[Replica]]:
        reports = await self.reports()
        if not reports:
            raise ConnectionLost(f"No node of the Redis Cluster answers.{self._refusal}")
        claims = [r for r in reports if any(slot in slots for slots in r.myself.slots)]
        if not claims:
            raise ConnectionLost(f"No primary that answers serves the cluster's slot {slot}.")
        primary = max(claims, key=lambda report: report.myself.epoch)
        its = (member for member in primary.members if member.primary == primary.myself.id)
        return primary.server, list(map(self._replica, its))

    def _replica(self, member: Member) -> Replica:
        """Only a majority can mark one as failed, so a primary that is cut off waits for its own.

        An election favours the one that has received most, but does not promise to. So one that
        has lost its link counts as preferred, and is waited for until it is back or has failed.
        """
        report = self._reports.get(member.id)
        said = report.replication if report else {}
        is_linked = said.get("master_link_status") == "up"
        return Replica(
            address=f"{member.ip}:{member.port}",
            priority=2 if is_linked else 1,
            is_promotable=not member.flags & {"fail", "nofailover"},
            is_linked=is_linked,
            was_linked=said.get("master_link_down_since_seconds") != "-1",
            is_examined=True,
        )

    async def _look(self) -> None:
        asked: set[Server] = set()
        reports: dict[str, Report] = {}
        wanted = [*self._known, *self._seeds]
        while fresh := list(dict.fromkeys(server for server in wanted if server not in asked)):
            asked.update(fresh)
            for report in filter(None, await asyncio.gather(*map(self._ask, fresh))):
                reports.setdefault(report.myself.id, report)
            # A seed may be a name that leads to any node, so a node's own address comes first.
            listed = [member for report in reports.values() for member in report.members]
            wanted = list(dict.fromkeys(self._server(m) for m in listed if m.ip and m.port))
        for own_id, report in reports.items():
            if (own := self._server(report.myself)) in self._links:
                reports[own_id] = Report(own, report.members, report.replication)
        self._known = wanted or self._known
        self._reports, self._looked_at = reports, time.monotonic()
        for server in self._links.keys() - asked:
            self._links.pop(server).close()

    def _server(self, member: Member) -> Server:
        return replace(self._seeds[0], host=member.hostname or member.ip, port=member.port)

    async def _ask(self, server: Server) -> Report | None:
        try:
            async with asyncio.timeout(_ASK_SECONDS):
                if server not in self._links:
                    self._links[server] = await RedisLink.open(server)
                commands = [("CLUSTER", "NODES"), ("INFO", "replication")]
                nodes, info = await self._links[server].ask_all(list(commands))
        except (OSError, ConnectionLost, hiredis.ReplyError) as error:
            if str(error) and not isinstance(error, ConnectionLost | ConnectionError):
                self._refusal = f" {server} says: {error}"
            if link := self._links.pop(server, None):
                link.close()
            return None
        members = list(map(Member.parse, nodes.decode().splitlines()))
        return Report(server, members, health.parse_info(info))
