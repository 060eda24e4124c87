"""Destinations on the shards that a test needs."""

from tests.console.driving import status


def shard_of(server, name):
    return status(server, name)["shard"]


def made_on(server, shards, make=None, **settings):
    """Destinations take the shards in turn, so this makes some until one is on any of these."""
    while shard_of(server, name := (make or server.queue)(**settings)) not in shards:
        pass
    return name
