"""Whether a Redis is fit to hold messages, and how full it is."""

import secrets
from typing import Any

import hiredis

from messaging.model.errors import SpoolFailed
from messaging.model.storage import Memory, SpoolUsage, Usage
from messaging.store.keys import FORMAT, HOME, Keys
from messaging.store.link import Command, RedisLink
from messaging.store.spool.segments import Segments
from waypost.errors import WaypostError

_DURABLE_SETTINGS = {
    "appendonly": "yes",
    "appendfsync": "always",
    "no-appendfsync-on-rewrite": "no",
    "maxmemory-policy": "noeviction",
}


def usage_commands(keys: Keys) -> list[Command]:
    """For a shard's share of a `Usage`."""
    return [
        ("HMGET", keys.state, "spool_bytes", "spool_trouble", "growth"),
        ("HGETALL", keys.damaged),
        ("HMGET", keys.state, "timeline_start", "timeline_end", "volume_memory"),
    ]


MEMORY_COMMAND: Command = ("INFO", "memory", "persistence")


class UnfitStore(WaypostError):
    """Waypost will not use this Redis, and trying again will not help."""


def parse_info(reply: bytes) -> dict[str, str]:
    return dict(line.split(":", 1) for line in reply.decode().splitlines() if ":" in line)


def memory(fields: dict[str, str]) -> Memory:
    used = int(fields["used_memory"]) - int(fields.get("mem_not_counted_for_evict", 0))
    return Memory(used, int(fields.get("maxmemory", 0)))


def usage(info: bytes, shards: list[list[Any]], *, has_spool: bool) -> Usage:
    """Of one Redis, from the replies to `MEMORY_COMMAND` and to each shard's `usage_commands`."""
    fields = parse_info(info)
    states, damages, timelines = zip(*shards, strict=True)
    damaged = [each for its in damages for each in its]
    reasons = sorted(zip(damaged[::2], damaged[1::2], strict=True))
    spool = SpoolUsage(
        sum(int(spool_bytes or 0) for spool_bytes, _, _ in states),
        max(trouble or b"" for _, trouble, _ in states).decode(),
        {name.decode(): reason.decode() for name, reason in reasons},
    )
    idle = fields.get("aof_rewrite_in_progress") == fields.get("aof_rewrite_scheduled") == "0"
    return Usage(
        memory(fields),
        int(fields.get("aof_current_size", 0)),
        not idle,
        spool if has_spool else None,
        int(states[0][2] or 0),  # The first shard of each Redis has it.
        sum(int(end or 0) - int(start or 0) + int(kept or 0) for start, end, kept in timelines),
    )


async def weaknesses(link: RedisLink) -> list[str]:
    """The settings by which this Redis could evict keys or forget a confirmed write."""
    try:
        flat = await link.ask("CONFIG", "GET", *_DURABLE_SETTINGS)
    except hiredis.ReplyError as error:
        if not str(error).startswith(("ERR", "NOPERM")):
            raise
        return ["CONFIG GET is refused, so appendfsync and maxmemory-policy cannot be checked"]
    found = {
        name.decode(): value.decode() for name, value in zip(flat[::2], flat[1::2], strict=True)
    }
    return [
        f'{name} is "{found.get(name, "")}" and should be "{wanted}"'
        for name, wanted in _DURABLE_SETTINGS.items()
        if found.get(name) != wanted
    ]


def check_version(fields: dict[str, str]) -> str:
    if int(fields["redis_version"].split(".")[0]) < 7:
        raise UnfitStore(f"Redis {fields['redis_version']} is too old: Waypost needs 7.0 or later.")
    if "valkey_version" in fields:
        return f"Valkey {fields['valkey_version']}"
    return f"Redis {fields['redis_version']}"


async def check_identity(
    link: RedisLink, keys: Keys, registry_id: str, shards: int, *, may_be_new: bool
) -> None:
    """Check that a shard's data is this registry's, in a format that we read. Marks a new one."""
    stored_format, owner, stored_shards, moving = await link.ask(
        "HMGET", keys.state, "format", "registry", "shards", "moving"
    )
    if moving:
        raise UnfitStore(
            "The messages of this Redis have been moved to a cluster. Check WAYPOST_REDIS_URL."
            if moving == b"left"
            else "A move to a cluster has not finished. Run `waypost move-store` again."
        )
    if stored_format is None:
        if not may_be_new:
            raise UnfitStore(
                "Redis is empty, but this registry has stored messages before. Check "
                "WAYPOST_REDIS_URL or restore a backup; to go on without the messages, start once "
                "with WAYPOST_ACCEPT_EMPTY_STORE=true."
            )
        await link.ask_all(
            [
                ("HSETNX", keys.state, "registry", registry_id),
                ("HSETNX", keys.state, "shards", shards),
                ("HSETNX", keys.state, "format", FORMAT),
            ]
        )
        await check_identity(link, keys, registry_id, shards, may_be_new=False)
    elif int(stored_format) > FORMAT:
        raise UnfitStore(
            f"Redis holds messages in format {int(stored_format)}, from a newer Waypost; this one "
            f"reads format {FORMAT}. Upgrade Waypost."
        )
    elif owner.decode() != registry_id:
        raise UnfitStore(
            "Redis holds the messages of another Waypost registry. Check WAYPOST_REDIS_URL and "
            "WAYPOST_DATABASE_URL."
        )
    elif (count := int(stored_shards or 1)) != shards:
        raise UnfitStore(
            f"The number of shards in this Redis is {count}, and cannot be changed to {shards}. "
            f"Give WAYPOST_REDIS_URL as cluster://...?shards={count}"
        )


async def check_spool(
    link: RedisLink, segments: Segments, registry_id: str, *, is_in_use: bool | None
) -> None:
    """Check that this node has the spool that all the others have. Marks a new one.

    Its label is the registry's id and a random one. The home shard keeps a copy.
    `is_in_use` is None if a shard that is away may have messages there.
    """
    label = await link.ask("HGET", HOME.state, "spool")
    is_in_use = bool(label) if is_in_use is None else is_in_use
    if not segments.exist:
        if is_in_use:
            raise UnfitStore("Messages wait in a spool, but WAYPOST_SPOOL_URL is not set.")
        return
    try:
        found = await segments.label()
        if found is None and not is_in_use:
            found = await segments.set_label(f"{registry_id} {secrets.token_hex(8)}")
    except SpoolFailed as error:
        if label:  # It has worked before, and what is in Redis can be served meanwhile.
            segments.expected_label = label.decode()
            return
        raise UnfitStore(f"{error} Check WAYPOST_SPOOL_URL.") from None
    if found and found.partition(" ")[0] != registry_id:
        raise UnfitStore(
            f"The spool at {segments} is another Waypost registry's. Check WAYPOST_SPOOL_URL."
        )
    if is_in_use and found != label.decode():
        raise UnfitStore(
            f"Messages wait in a spool, but {segments} is not that one. Check WAYPOST_SPOOL_URL, "
            "and that all nodes share it. To go on without those messages, make a file there "
            f'named "{segments.LABEL}" that holds: {label.decode()}'
        )
    assert found is not None
    if found.encode() != label:
        await link.ask("HSET", HOME.state, "spool", found)
    segments.expected_label = found
