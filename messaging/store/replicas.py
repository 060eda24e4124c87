"""Which replicas must have a write before it counts, and whether they have it.

Sentinel promotes the replica with the best priority, and among equals the one that has received
most. It passes over one that is down, has priority 0, or lost its link to the primary long ago.
A cluster's replicas hold an election instead, and topology.py describes them in the same terms.
"""

import ipaddress
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

_LINK_DOWN_PERIODS = 10  # of down-after-milliseconds: sentinelSelectSlave, in Redis's sentinel.c


@dataclass(frozen=True)
class Replica:
    """As Sentinel, or the cluster, last saw it."""

    address: str
    priority: int  # the lowest is the best
    is_promotable: bool
    is_linked: bool  # It has finished syncing, and follows the primary.
    was_linked: bool  # at some time since it started
    is_examined: bool  # Sentinel has had its INFO. Until then the other fields are defaults.

    @classmethod
    def from_sentinel(cls, row: Mapping[str, str], primary_down_ms: int) -> Self:
        priority, link_down_ms = int(row["slave-priority"]), int(row["master-link-down-time"])
        longest_ms = primary_down_ms + _LINK_DOWN_PERIODS * int(row["down-after-milliseconds"])
        # A deposed primary is listed as a replica well before Sentinel has made it one.
        is_up = "_down" not in row["flags"] and row["role-reported"] == "slave"
        return cls(
            address=f"{row['ip']}:{row['port']}",
            priority=priority,
            is_promotable=is_up and priority > 0 and link_down_ms <= longest_ms,
            is_linked=row["master-link-status"] == "ok",
            was_linked=bool(row["runid"]) and link_down_ms >= 0,
            is_examined=bool(row["runid"]),
        )


def merged(views: Iterable[Replica], *, is_majority: bool) -> list[Replica]:
    """From several Sentinels. Any may lead a failover, so the best view of a replica counts.

    A minority may be cut off together with the primary, while the others promote a replica that it
    takes for down. So then each replica stays awaited if it was, as a preferred one does.
    """
    ranked = sorted(views, key=lambda each: (each.is_promotable, each.is_linked, each.is_examined))
    return [
        each
        if is_majority or not each.priority or (each.is_promotable and each.is_linked)
        else replace(each, priority=0, is_promotable=True, is_linked=False, is_examined=True)
        for each in {view.address: view for view in ranked}.values()
    ]


class Replicas:
    """The replicas that this node's writes wait for."""

    def __init__(self, *, are_all_listed: bool = False) -> None:
        """In a cluster they `are_all_listed`: a primary has no replica that it does not know of."""
        self._are_all_listed = are_all_listed
        self.awaited: frozenset[str] = frozenset()
        self._listed: frozenset[str] = frozenset()
        self._complete: set[str] | None = None  # those that have missed no confirmed write

    def update(self, replicas: Iterable[Replica]) -> None:
        """Take in what Sentinel or the cluster says now."""
        by_address = {replica.address: replica for replica in replicas}
        promotable = [replica for replica in by_address.values() if replica.is_promotable]
        if self._complete is None:  # A node that has just started can only go by Sentinel.
            self._complete = {replica.address for replica in promotable if replica.was_linked}
        linked = {replica.address for replica in promotable if replica.is_linked}
        best = min((by_address[address].priority for address in linked), default=float("inf"))
        # One that is syncing or cut off matters only if Sentinel would prefer it to all that are
        # linked. Even then, waiting for it saves nothing if it lacks earlier writes anyway.
        preferred = [replica for replica in promotable if replica.priority < best]
        self._complete = linked | (self._complete & {replica.address for replica in preferred})
        unknown = {replica.address for replica in preferred if not replica.is_examined}
        self.awaited, self._listed = frozenset(self._complete | unknown), frozenset(by_address)

    def lacking(self, count: int, info: Mapping[str, str]) -> set[str]:
        """The awaited replicas that may lack a write, by WAIT's count and the INFO just after it.

        WAIT counts any replica, also one that will never be promoted. Those that it counted are
        the ones that have acknowledged most.
        """
        offsets = _acknowledged(info)
        have = set(sorted(offsets, key=offsets.__getitem__, reverse=True)[:count])
        lacking = set(self.awaited - have)
        # With host names or behind NAT, the primary may know a replica by another address.
        unlisted, absent = offsets.keys() - self._listed, self.awaited - offsets.keys()
        may_be_same = self._are_all_listed or _any_name(unlisted | absent)
        if unlisted <= have and len(unlisted) >= len(absent) and may_be_same:
            lacking -= absent
        return lacking


def _acknowledged(info: Mapping[str, str]) -> dict[str, int]:
    """How far each replica is that the primary streams to."""
    offsets = {}
    for number in range(int(info["connected_slaves"])):
        if line := info.get(f"slave{number}"):
            fields = dict(field.split("=", 1) for field in line.split(","))
            if fields["state"] == "online":
                offsets[f"{fields['ip']}:{fields['port']}"] = int(fields["offset"])
    return offsets


def _any_name(addresses: Iterable[str]) -> bool:
    try:
        for address in addresses:
            ipaddress.ip_address(address.rpartition(":")[0])
    except ValueError:
        return True
    return False
