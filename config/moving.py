"""`waypost move-store`: takes a stopped installation's messages from one Redis to a cluster."""

import asyncio
import functools
from collections.abc import Iterator
from contextlib import contextmanager

import hiredis
from asgiref.sync import sync_to_async
from django.db import Error as DatabaseError
from django.db import transaction

from config import embedded_redis, startup
from config.children import Child, claim_folder
from config.environment import Environment, StartError
from messaging.model import lanes
from messaging.model.entries import SubscriptionEntry
from messaging.store import survey
from messaging.store.layout import Layout
from messaging.store.locator import Locator
from messaging.store.moving import CopySegment, Move
from messaging.store.spool.files import open_files
from messaging.store.spool.segments import Segments
from registry import placing
from registry.loading import load_catalog
from registry.models import Placing, Registry
from waypost.errors import IllegalArgument


def move_store(env: Environment, cluster_url: str, spool_url: str) -> int:
    """Returns how many messages have moved. An empty `spool_url` keeps the spool where it is."""
    if not cluster_url.startswith(("cluster://", "clusters://")):
        raise StartError("Give the cluster's URL, which starts with cluster:// or clusters://.")
    source = Locator(env.redis_url)
    try:
        target = Locator(cluster_url)
    except IllegalArgument as error:
        raise StartError(str(error).replace("WAYPOST_REDIS_URL", "--to")) from None
    if source.url.is_cluster:
        raise StartError("WAYPOST_REDIS_URL is a cluster already. Leave it as it was before.")
    try:
        with _redis_running(env):
            registry_id = Registry.get().uid
            return asyncio.run(_move(source, target, registry_id, _copier(env, spool_url)))
    except DatabaseError as error:
        raise StartError(f"Start this release once before moving: {error}") from None
    except hiredis.ReplyError as error:
        raise StartError(f"The move failed, and the old Redis is as it was: {error}") from None


@contextmanager
def _redis_running(env: Environment) -> Iterator[None]:
    if not env.embedded:
        yield
        return
    with claim_folder(env) as folder:
        redis = Child("redis", embedded_redis.command(env), folder)
        redis.start()
        try:
            startup.wait_for_embedded_redis(env, lambda: redis.reap() is None)
            yield
        finally:
            redis.ask_to_stop()
            redis.wait_until_stopped()


async def _move(source: Locator, target: Locator, registry_id: str, copy: CopySegment) -> int:
    async with survey.primaries(source) as [old], survey.primaries(target) as primaries:
        move = Move(old.link, primaries, registry_id)
        subscriptions = await move.begin()
        try:
            places = await sync_to_async(_place_all)(subscriptions, primaries)
            messages = await move.copy(Layout(target.url.shards, places), copy)
        except BaseException:
            await move.give_up()
            raise
        await move.finish()
        return messages


def _place_all(
    subscriptions: list[SubscriptionEntry], primaries: list[survey.Primary]
) -> dict[str, int]:
    """As if they were all made now. With one shard, places make no difference to the old Redis."""
    placer = placing.Placer([list(each.shards) for each in primaries])
    in_order = placing.in_placing_order(load_catalog().by_uid.values())
    places = {definition.uid: placer.place(definition) for definition in in_order}
    for entry in subscriptions:
        places[lanes.uid(entry.id)] = places.get(entry.topic_uid or entry.last_topic_uid, 0)
    with transaction.atomic():
        Placing.objects.all().delete()
        Placing.objects.bulk_create(Placing(uid, place) for uid, place in places.items())
    return places


def _copier(env: Environment, spool_url: str) -> CopySegment:
    old = open_files(env.spool_url) if env.spool_url else None
    new = open_files(spool_url) if spool_url else old
    if old:
        old.read(Segments.LABEL, [(0, 1)])  # A share that is not mounted looks merely empty.
    if old and new and str(old) != str(new):
        new.create(Segments.LABEL, label := old.read(Segments.LABEL, [(0, 200)])[0])
        if new.read(Segments.LABEL, [(0, 200)]) != [label]:
            raise StartError(f"{new} is another installation's spool.")
    sizes = functools.cache(lambda: old.sizes() if old else {})  # once no node can write more

    def copy(name: str, new_name: str) -> None:
        if old is None or new is None:
            raise StartError("Messages wait in a spool, but WAYPOST_SPOOL_URL is not set.")
        # One that is missing is reported on the cluster, as it was before.
        if name in sizes() and (str(old), name) != (str(new), new_name):
            new.write(new_name, old.read(name, [(0, sizes()[name])]))

    return copy
