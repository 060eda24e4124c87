"""Looking straight into Redis, past the server."""

from messaging.store import counts, keys


def lane_counts(client):
    return {lane.decode(): counts.decode(value) for lane, value in client.hgetall(keys.LANES).items()}


def depth(client):
    """How many messages are not yet settled, in all lanes."""
    return sum(each.depth for each in lane_counts(client).values())
