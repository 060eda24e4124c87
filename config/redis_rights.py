"""Whether Waypost's Redis user may do all that the engine and Celery will ask of it."""

import re
from collections.abc import Iterator

import hiredis

from config import redis_urls
from messaging.store.keys import Keys
from messaging.store.link import RedisLink, Server
from messaging.store.scripts import BATCH_LIBRARY, JOIN, UPGRADE

# As in docs/deployment.md.
RULE = "~waypost:* ~waypost-celery:* &waypost:* +@all -@dangerous +info +config|get"

_IN_LUA = re.compile(r"(?:call|write|write_all|read_all)\('([A-Z]+)'")
_ENGINE = (
    *("EVAL", "FCALL", "FUNCTION LIST", "FUNCTION LOAD", "INFO", "XADD"),
    *("HEXISTS", "HGET", "HGETALL", "HMGET", "HSCAN", "HSETNX", "HVALS", "XRANGE", "ZRANGE"),
)
_CELERY = (
    *("BRPOP", "DEL", "EVALSHA", "EXISTS", "GET", "HDEL", "HGET", "HSET", "LLEN", "LPUSH", "PING"),
    *("RPUSH", "SADD", "SCRIPT LOAD", "SET", "SMEMBERS", "ZADD", "ZREM", "ZREVRANGEBYSCORE"),
)
_MOST_ARGUMENTS = 4  # that any of them needs


async def refused(server: Server, keys: Keys, *, with_replicas: bool) -> list[str]:
    """What the user may not do. Nothing is run.

    ACL DRYRUN would itself take an administrator's rights. But Redis also checks a command as it
    is queued in a transaction, and this one is never committed.
    """
    link = await RedisLink.open(server)
    try:
        try:
            await link.ask("MULTI")
        except hiredis.ReplyError as error:  # Whatever the reason, the rest must not be sent now.
            if str(error).startswith("NOPERM"):
                return ["MULTI"]
            raise
        found = []
        for command, subject in _needs(keys, with_replicas):
            # Redis counts the arguments before it looks at the rights, so each count is tried.
            for count in range(_MOST_ARGUMENTS + 1):
                if reason := await _refusal(link, *command.split(), *[subject] * count):
                    found.append(command if "to run the" in reason else subject)
                    break
        return list(dict.fromkeys(found))
    finally:
        link.close()


def _needs(keys: Keys, with_replicas: bool) -> Iterator[tuple[str, str]]:
    """Each command, with an unused name like those of the keys or channels that it is for."""
    engine = {
        *_ENGINE,
        *_IN_LUA.findall(BATCH_LIBRARY + JOIN + UPGRADE),
        *(["WAIT"] * with_replicas),
    }
    yield from ((command, keys.log("any")) for command in sorted(engine))
    yield from ((command, keys.channel("any")) for command in ("SPUBLISH", "SSUBSCRIBE"))
    yield from ((command, f"{redis_urls.KEY_PREFIX}any") for command in _CELERY)


async def _refusal(link: RedisLink, *command: str) -> str:
    """Redis's reason, or an empty string."""
    try:
        await link.ask(*command)
    except hiredis.ReplyError as error:
        return str(error) if str(error).startswith("NOPERM") else ""
    return ""
