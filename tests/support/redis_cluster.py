"""A Redis Cluster of durable servers, on loopback."""

import os
from contextlib import suppress

import redis

from messaging.store import layout
from messaging.store.keys import Keys
from tests.support.naming import free_port
from tests.support.redis_server import RedisServer
from tests.support.waiting import wait_until

VARIABLE = "ON_CLUSTER"  # With this set, test servers that would embed a Redis get a cluster.
SHARDS = 12


def is_wanted():
    return bool(os.environ.get(VARIABLE))


class RedisCluster:
    """Each primary has `replicas`. Other keywords are Redis settings.

    `hosts` gives the `Host` of the nth replica of each primary, counting the primary itself as 0.
    """

    def __init__(
        self, folder, primaries=3, replicas=0, hosts=lambda *_: None, shards=SHARDS, **settings
    ):
        settings = {
            "cluster_enabled": "yes",
            "cluster_node_timeout": 2000,
            "cluster_require_full_coverage": "no",
            "repl_diskless_sync_delay": 0,
            **settings,
        }
        self._groups = [
            [
                RedisServer(
                    folder / f"redis{number}-{copy}",
                    hosts(number, copy),
                    cluster_port=free_port(),
                    **({"tls_port": free_port()} if "tls_cluster" in settings else {}),
                    **settings,
                )
                for copy in range(1 + replicas)
            ]
            for number in range(primaries)
        ]
        self.servers = [server for group in self._groups for server in group]
        self.url = "cluster://" + ",".join(server.address for server in self.servers)
        self.url += f"?shards={shards}" * (shards != SHARDS)
        self._tags = layout.tags(shards)
        self._replicas = primaries * replicas
        self._is_formed = False
        self._folder, self._settings = folder, settings

    @property
    def is_running(self):
        return any(server.process and server.process.poll() is None for server in self.servers)

    def start(self):
        for server in self.servers:
            server.launch()
        for server in self.servers:
            server.wait_until_up()
        if not self._is_formed:
            self._form()
        self.wait_until_whole()
        return self

    def kill(self):
        for server in self.servers:
            if server.process:
                server.kill()

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()

    def _form(self):
        ends = [layout.SLOTS * n // len(self._groups) for n in range(len(self._groups) + 1)]
        for number, (primary, *_) in enumerate(self._groups):
            primary.ask("CLUSTER", "ADDSLOTSRANGE", ends[number], ends[number + 1] - 1)
            primary.ask("CLUSTER", "SET-CONFIG-EPOCH", number + 1)
        for at, server in enumerate(self.servers):
            for other in self.servers[:at]:
                bus = other.settings["cluster-port"]
                server.ask("CLUSTER", "MEET", other.host, other.port, bus)
        for primary, *replicas in self._groups:
            its_id = primary.ask("CLUSTER", "MYID")
            for replica in replicas:
                wait_until(lambda r=replica, i=its_id: i in r.ask("CLUSTER", "NODES"))
                replica.ask("CLUSTER", "REPLICATE", its_id)
        self._is_formed = True

    def add_primary(self):
        """With no slots yet."""
        added = RedisServer(self._folder / "added", cluster_port=free_port(), **self._settings)
        first = self.servers[0]
        self.servers.append(added.start())
        self._groups.append([added])
        added.ask("CLUSTER", "MEET", first.host, first.port, first.settings["cluster-port"])
        self.wait_until_whole()
        return added

    def wait_until_whole(self):
        wait_until(self._is_whole, 120, "all nodes agree, and each replica follows", 0.05)

    def _is_whole(self):
        with suppress(redis.RedisError):
            views = []
            for server in self.servers:
                lines = [line.split() for line in server.ask("CLUSTER", "NODES").splitlines()]
                views.append(sorted((w[0], w[2].removeprefix("myself,"), *w[8:]) for w in lines))
                if "cluster_state:ok" not in server.ask("CLUSTER", "INFO"):
                    return False
            roles = [flags for _, flags, *_ in views[0]]
            links = [s.client.info("replication").get("master_link_status") for s in self.servers]
            return (
                all(view == views[0] for view in views)
                and roles.count("slave") == links.count("up") == self._replicas
                and roles.count("master") == len(self._groups)
            )
        return False

    # Shards

    def keys(self, shard):
        return Keys(self._tags[shard])

    def primary_of(self, shard):
        """As far as the servers that answer say."""

        def serving():
            for server in self.servers:
                with suppress(redis.RedisError):
                    server.client.exists(self.keys(shard).state)
                    return server
            return None

        return wait_until(serving, 60, f"shard {shard} has a primary", 0.05)

    def shards_on(self, server):
        return [shard for shard in range(len(self._tags)) if self.primary_of(shard) is server]

    def stores(self):
        """A client and the keys of each shard."""
        return [
            (self.primary_of(shard).client, self.keys(shard)) for shard in range(len(self._tags))
        ]

    def reshard(self, shard, target, midway=lambda: None):
        """Move a shard's slot as `redis-cli --cluster reshard` does."""
        slot, source = layout.slot_of(self._tags[shard]), self.primary_of(shard)
        source_id, target_id = (each.ask("CLUSTER", "MYID") for each in (source, target))
        target.ask("CLUSTER", "SETSLOT", slot, "IMPORTING", source_id)
        source.ask("CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
        while keys := source.ask("CLUSTER", "GETKEYSINSLOT", slot, 5):
            source.ask("MIGRATE", target.host, target.port, "", 0, 60_000, "KEYS", *keys)
            midway()
            midway = lambda: None  # noqa: E731
        for server in (target, source):
            server.ask("CLUSTER", "SETSLOT", slot, "NODE", target_id)
        self.wait_until_whole()
