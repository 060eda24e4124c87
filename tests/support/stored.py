"""Looking straight into Redis, past the server."""

import redis

from messaging.model import counts
from messaging.store import keys


def client_of(server):
    return redis.Redis.from_url(server.redis_url)


def stores_of(server):
    """A client and the keys of each shard."""
    return server.cluster.stores() if server.cluster else [(client_of(server), keys.HOME)]


def store_of(server, name):
    """Those of a destination's shard."""
    return stores_of(server)[server.api("GET", f"status/{name}")["shard"] or 0]


def lane_counts(client, its_keys=keys.HOME):
    """Also from a store of format 1, which has fewer."""
    return {
        lane.decode(): counts.decode(value.ljust(8 * counts.FIELDS, b"\0"))
        for lane, value in client.hgetall(its_keys.lanes).items()
    }


def depth(client, its_keys=keys.HOME):
    """How many messages are not yet settled, in all lanes."""
    return sum(each.depth for each in lane_counts(client, its_keys).values())
