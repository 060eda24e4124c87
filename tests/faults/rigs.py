"""The installations that a fault run attacks, each with the faults that it should survive."""

import os
import signal
import time
from contextlib import ExitStack, contextmanager, suppress

import redis

from messaging.store.keys import HOME
from tests.faults import network, tripwire
from tests.support import redis_cluster, release, stored, tiny_spool
from tests.support.postgres import Postgres
from tests.support.proxy import Proxy
from tests.support.redis_server import RedisServer
from tests.support.sentinel import SentinelGroup
from tests.support.server import SERVE, Server
from tests.support.waiting import wait_until

# The second outlasts a client's heart-beats and Sentinel's patience, the third a node's lease.
PAUSES = (0.5, 4, 12)
_FOLLOW_SECONDS = 1.5  # Nodes ask once a second which replicas there are.


@contextmanager
def frozen(pid):
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


class Rig(ExitStack):
    """Each method that starts with `fault_` causes one, and returns once it has been lifted."""

    nodes: list[Server]
    steps = tripwire.STEPS

    def __init__(self, folder, chance, pauses=PAUSES, upgrade_kills=0):
        """With `upgrade_kills` it starts as release 0.1.0, until `upgrade` is called."""
        super().__init__()
        self.folder, self.chance, self.pauses = folder, chance, pauses
        self.upgrade_kills = upgrade_kills
        self.spool, self._tripwire = folder / "spool", folder / "tripwire"

    def node(self, name, host=None, **env):
        """With a spool that all nodes share, and that most messages pass through."""
        env |= {tiny_spool.VARIABLE: 1, tripwire.VARIABLE: self._tripwire}
        if host:
            env |= {"command": (*host.runner, *SERVE), "WAYPOST_HOST": host.address}
        server = Server(self.folder / name, WAYPOST_SPOOL_URL=self.spool, **env)
        self._own_path = server.env["PYTHONPATH"]
        if self.upgrade_kills:
            server.env["PYTHONPATH"] = release.python_path(release.unpack(self.folder / "release"))
        return self.enter_context(server)

    def stores(self):
        """A client and the keys of each shard."""
        return [(self.store(), HOME)]

    def lanes(self):
        return {n: c for store in self.stores() for n, c in stored.lane_counts(*store).items()}

    def depth(self):
        return sum(counts.depth for counts in self.lanes().values())

    def client_env(self):
        return self.nodes[0].client_env() | {"PYTHONPATH": self._own_path}

    def arm(self, step):
        draft = self._tripwire.with_suffix(".draft")
        draft.write_text(f"{step} {self.chance.choice(['before', 'after'])}")
        draft.rename(self._tripwire)

    def has_tripped(self, seconds):
        """Wait for a node to die at the armed step, or else disarm."""
        deadline = time.monotonic() + seconds
        while self._tripwire.exists() and time.monotonic() < deadline:
            time.sleep(0.005)
        try:
            self._tripwire.unlink()
        except FileNotFoundError:
            return True
        return False

    def kill_the_store_too(self):
        """In the moment after a node has tripped."""

    def upgrade(self):
        for node in self.nodes:
            node.kill()
            node.env["PYTHONPATH"] = self._own_path
        first = self.nodes[0]
        for _ in range(self.upgrade_kills):
            self.arm("upgrading")
            first.launch()
            wait_until(lambda: not self._tripwire.exists(), 60, first.log)
            first.kill()
            self.kill_the_store_too()
        for node in self.nodes:
            node.launch()
        for node in self.nodes:
            node.wait_until_ready()

    def pause(self, pid):
        with frozen(pid):
            time.sleep(self.chance.choice(self.pauses))

    def fault_kill_node(self):
        self.chance.choice(self.nodes).crash("node")

    def fault_stop_node(self):
        self.pause(self.chance.choice(self.nodes).pid("node"))

    def fault_kill_celery(self):
        self.chance.choice(self.nodes).crash("worker")

    def fault_stop_celery(self):
        with frozen(self.chance.choice(self.nodes).pid("worker")):
            time.sleep(self.pauses[0])


class OneNode(Rig):
    def start(self):
        self.redis = self.enter_context(RedisServer(self.folder / "redis"))
        self.store_proxy = Proxy(self.redis.port)
        self.callback(self.store_proxy.close)
        url = f"redis://127.0.0.1:{self.store_proxy.port}/0"
        self.nodes = [self.node("node", WAYPOST_REDIS_URL=url)]
        self.client_proxy = Proxy(self.nodes[0].openwire_port)
        self.callback(self.client_proxy.close)
        self.tcp_addresses = [f"127.0.0.1:{self.client_proxy.port}"]

    def store(self):
        return self.redis.client

    def kill_the_store_too(self):
        if self.chance.random() < 0.3:
            self.redis.restart()

    def _cut(self, proxy, direction):
        proxy.swallow(direction)
        proxy.swallowed.wait(2)
        time.sleep(0.1)
        proxy.cut()

    def fault_cut_before_redis_applies(self):
        self._cut(self.store_proxy, "up")

    def fault_cut_after_redis_applies(self):
        self._cut(self.store_proxy, "down")

    def fault_cut_client_requests(self):
        self._cut(self.client_proxy, "up")

    def fault_cut_client_answers(self):
        self._cut(self.client_proxy, "down")

    def fault_kill_redis(self):
        self.redis.restart()

    def fault_stop_redis(self):
        self.pause(self.redis.process.pid)

    def fault_tear_the_log(self):
        """A crash in the middle of a write leaves the start of a transaction at the log's end."""
        self.redis.kill()
        log = max(self.redis.folder.glob("appendonlydir/*.incr.aof"), key=os.path.getmtime)
        with log.open("r+b") as file:
            file.seek(max(0, log.stat().st_size - 1_000_000))
            tail = file.read()
            end = tail.rfind(b"*1\r\n$4\r\nEXEC\r\n")
            last = tail[tail.rfind(b"*1\r\n$5\r\nMULTI\r\n", 0, end) : end]
            if tail.endswith(b"\r\n") and last:  # unless the kill has torn it already
                file.write(last[: self.chance.randrange(1, len(last))])
        self.redis.start()

    def fault_kill_everything(self):
        self.nodes[0].kill()
        self.redis.restart()
        self.nodes[0].start()


class SeveralNodes(Rig):
    """Three nodes on one PostgreSQL."""

    hosts = (None, None, None)

    def start_nodes(self, redis_url):
        postgres = self.enter_context(Postgres(network.SWITCH) if self.hosts[0] else Postgres())
        shared = {
            "WAYPOST_REDIS_URL": redis_url,
            "WAYPOST_DATABASE_URL": postgres.create_database(),
        }
        self.nodes = [self.node(f"node{n}", host, **shared) for n, host in enumerate(self.hosts)]
        self.tcp_addresses = [f"{node.host}:{node.openwire_port}" for node in self.nodes]

    def fault_lose_a_machine(self):
        """Gone for longer than its lease, so that the others have to clear it away."""
        node = self.chance.choice(self.nodes)
        node.kill()
        time.sleep(self.chance.choice(self.pauses))
        node.start()

    def heal(self):
        """Until all is as the promise needs it before the next fault."""
        self.group.wait_until_whole()
        time.sleep(_FOLLOW_SECONDS)


class Partitioned:
    """Each node has a host of its own, with a third of Redis. Clients and SQL reach all three."""

    def start(self):
        self.network = self.enter_context(network.Network(3))
        self.hosts = self.network.hosts
        super().start()

    def _partition(self, cut_from):
        host, *others = self.chance.sample(self.hosts, 3)
        with self.network.cut(host, *others[:cut_from]):
            time.sleep(self.chance.choice(self.pauses[1:] or self.pauses))
        self.heal()

    def fault_isolate_a_host(self):
        self._partition(cut_from=2)

    def fault_cut_between_two_hosts(self):
        self._partition(cut_from=1)


class ThreeNodes(SeveralNodes):
    def start(self):
        self.group = self.enter_context(SentinelGroup(self.folder, self.hosts))
        self.start_nodes(self.group.url)

    def store(self):
        return self.group.primary().client

    def _replica(self):
        return self.chance.choice([s for s in self.group.servers if s is not self.group.primary()])

    def fault_fail_over(self):
        primary = self.group.primary()
        primary.kill()
        deadline = time.monotonic() + 60
        while self.group.primary() is primary and time.monotonic() < deadline:
            time.sleep(0.1)
        primary.start()
        self.group.wait_until_whole()

    def fault_stop_primary(self):
        self.pause(self.group.primary().process.pid)
        self.group.wait_until_whole()

    def fault_kill_replica(self):
        self._replica().restart()
        self.group.wait_until_whole()

    def fault_cut_before_redis_applies(self):
        self.store().client_pause(300, all=False)
        time.sleep(0.1)
        self._cut_nodes()

    def fault_cut_after_redis_applies(self):
        """While a replica is frozen, the nodes' writes are applied and not confirmed."""
        with frozen(self._replica().process.pid):
            time.sleep(0.2)
            self._cut_nodes()

    def _cut_nodes(self):
        with suppress(redis.RedisError):
            self.store().client_kill_filter(_type="normal")


class OnCluster(SeveralNodes):
    """Three primaries, each with its replica on the next host."""

    steps = tripwire.STEPS + tripwire.CROSSING_STEPS

    def start(self):
        def host_of(number, copy):
            return self.hosts[(number + copy) % 3]

        cluster = redis_cluster.RedisCluster(self.folder, replicas=1, hosts=host_of)
        self.group = self.enter_context(cluster)
        self.start_nodes(cluster.url)

    def stores(self):
        return self.group.stores()

    def _busy_shard(self):
        busy = [n for n, store in enumerate(self.stores()) if stored.lane_counts(*store)]
        return self.chance.choice(busy)

    def _replica(self):
        roles = ((each, each.client.info("replication")["role"]) for each in self.group.servers)
        return self.chance.choice([server for server, role in roles if role == "slave"])

    def fault_fail_over(self):
        primary = self.group.primary_of(shard := self._busy_shard())
        primary.kill()
        self.group.primary_of(shard)
        primary.start()
        self.heal()

    def fault_restart_primary(self):
        self.group.primary_of(self._busy_shard()).restart()
        self.heal()

    def fault_stop_primary(self):
        self.pause(self.group.primary_of(self._busy_shard()).process.pid)
        self.heal()

    def fault_switch_over(self):
        (replica := self._replica()).ask("CLUSTER", "FAILOVER")
        wait_until(lambda: replica.client.info("replication")["role"] == "master")
        self.heal()

    def fault_kill_replica(self):
        self._replica().restart()
        self.heal()

    def fault_reshard(self):
        source = self.group.primary_of(shard := self._busy_shard())
        others = [self.group.primary_of(each) for each in range(redis_cluster.SHARDS)]
        target = self.chance.choice([each for each in others if each is not source])
        self.group.reshard(shard, target, lambda: time.sleep(self.chance.choice(self.pauses[:2])))
        self.heal()

    def fault_cut_after_redis_applies(self):
        """While a replica is frozen, writes to its primary are applied and not confirmed."""
        with frozen((replica := self._replica()).process.pid):
            time.sleep(0.2)
            for server in self.group.servers:
                if server is not replica:
                    server.client.client_kill_filter(_type="normal")


class ThreeHosts(Partitioned, ThreeNodes):
    pass


class ClusterOnThreeHosts(Partitioned, OnCluster):
    pass
