"""Destinations on the shards that a test needs."""

from tests.console.driving import status
from tests.support.naming import unique


def shard_of(server, name):
    return status(server, name)["shard"]


def made_on(server, shards, make=None, **settings):
    """Each new key gets the emptiest shard, so this makes some until one is on any of these."""
    while True:
        name = (make or server.queue)(shard_key=unique(), **settings)
        if shard_of(server, name) in shards:
            return name
