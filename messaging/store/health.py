"""Whether a Redis is fit to hold messages, and how full it is."""

import secrets
from typing import Any

import hiredis

from messaging.model.errors import SpoolFailed
from messaging.model.storage import Memory, SpoolUsage, Usage
from messaging.store import keys
from messaging.store.link import Command, RedisLink
from messaging.store.spool.segments import Segments
from waypost.errors import WaypostError

_DURABLE_SETTINGS = {
    "appendonly": "yes",
    "appendfsync": "always",
    "no-appendfsync-on-rewrite": "no",
    "maxmemory-policy": "noeviction",
}

USAGE_COMMANDS: list[Command] = [
    ("INFO", "memory", "persistence"),
    ("HMGET", keys.STATE, "spool_bytes", "spool_trouble", "growth"),
    ("HGETALL", keys.DAMAGED),
]


class UnfitStore(WaypostError):
    """Waypost will not use this Redis, and trying again will not help."""


def parse_info(reply: bytes) -> dict[str, str]:
    return dict(line.split(":", 1) for line in reply.decode().splitlines() if ":" in line)


def memory(fields: dict[str, str]) -> Memory:
    used = int(fields["used_memory"]) - int(fields.get("mem_not_counted_for_evict", 0))
    return Memory(used, int(fields.get("maxmemory", 0)))


def usage(fields: dict[str, str], spool: SpoolUsage | None = None, growth: int = 0) -> Usage:
    """From the memory and persistence sections of INFO."""
    idle = fields.get("aof_rewrite_in_progress") == fields.get("aof_rewrite_scheduled") == "0"
    return Usage(memory(fields), int(fields.get("aof_current_size", 0)), not idle, spool, growth)


def usage_from(replies: list[Any], *, has_spool: bool) -> Usage:
    """From the replies to `USAGE_COMMANDS`."""
    info, (spool_bytes, trouble, growth), damaged = replies
    reasons = sorted(zip(damaged[::2], damaged[1::2], strict=True))
    spool = SpoolUsage(
        int(spool_bytes or 0),
        (trouble or b"").decode(),
        {name.decode(): reason.decode() for name, reason in reasons},
    )
    return usage(parse_info(info), spool if has_spool else None, int(growth or 0))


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


async def check_identity(link: RedisLink, registry_id: str, *, may_be_new: bool) -> None:
    """Check that the data is this registry's, in a format that we read. Marks a new store."""
    stored_format, owner = await link.ask("HMGET", keys.STATE, "format", "registry")
    if stored_format is None:
        if not may_be_new:
            raise UnfitStore(
                "Redis is empty, but this registry has stored messages before. Check "
                "WAYPOST_REDIS_URL or restore a backup; to go on without the messages, start once "
                "with WAYPOST_ACCEPT_EMPTY_STORE=true."
            )
        await link.ask_all(
            [
                ("HSETNX", keys.STATE, "registry", registry_id),
                ("HSETNX", keys.STATE, "format", keys.FORMAT),
            ]
        )
        await check_identity(link, registry_id, may_be_new=False)
    elif int(stored_format) > keys.FORMAT:
        raise UnfitStore(
            f"Redis holds messages in format {int(stored_format)}, from a newer Waypost; this one "
            f"reads format {keys.FORMAT}. Upgrade Waypost."
        )
    elif owner.decode() != registry_id:
        raise UnfitStore(
            "Redis holds the messages of another Waypost registry. Check WAYPOST_REDIS_URL and "
            "WAYPOST_DATABASE_URL."
        )


async def check_spool(link: RedisLink, segments: Segments, registry_id: str) -> None:
    """Check that this node has the spool that all the others have. Marks a new one.

    Its label is the registry's id and a random one. Redis keeps a copy.
    """
    label, stored_bytes = await link.ask("HMGET", keys.STATE, "spool", "spool_bytes")
    is_in_use = bool(int(stored_bytes or 0))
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
        await link.ask("HSET", keys.STATE, "spool", found)
    segments.expected_label = found
