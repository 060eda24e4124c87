"""The installations that a fault run attacks, each with the faults that it should survive."""

import os
import signal
import time
from contextlib import ExitStack, contextmanager, suppress

import redis

from tests.faults import tripwire
from tests.support import release, tiny_spool
from tests.support.postgres import Postgres
from tests.support.proxy import Proxy
from tests.support.redis_server import RedisServer
from tests.support.sentinel import SentinelGroup
from tests.support.server import Server
from tests.support.waiting import wait_until

# The second outlasts a client's heart-beats and Sentinel's patience, the third a node's lease.
PAUSES = (0.5, 4, 12)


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

    def __init__(self, folder, chance, pauses=PAUSES, upgrade_kills=0):
        """With `upgrade_kills` it starts as release 0.1.0, until `upgrade` is called."""
        super().__init__()
        self.folder, self.chance, self.pauses = folder, chance, pauses
        self.upgrade_kills = upgrade_kills
        self.spool, self._tripwire = folder / "spool", folder / "tripwire"

    def node(self, name, **env):
        """With a spool that all nodes share, and that most messages pass through."""
        env |= {tiny_spool.VARIABLE: 1, tripwire.VARIABLE: self._tripwire}
        server = Server(self.folder / name, WAYPOST_SPOOL_URL=self.spool, **env)
        self._own_path = server.env["PYTHONPATH"]
        if self.upgrade_kills:
            server.env["PYTHONPATH"] = release.python_path(release.unpack(self.folder / "release"))
        return self.enter_context(server)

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
        self.tcp_ports = [self.client_proxy.port]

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


class ThreeNodes(Rig):
    def start(self):
        self.group = self.enter_context(SentinelGroup(self.folder))
        database = self.enter_context(Postgres()).create_database()
        shared = {"WAYPOST_REDIS_URL": self.group.url, "WAYPOST_DATABASE_URL": database}
        self.nodes = [self.node(f"node{n}", **shared) for n in range(3)]
        self.tcp_ports = [node.openwire_port for node in self.nodes]

    def store(self):
        return self.group.primary().client

    def _replica(self):
        return self.chance.choice([s for s in self.group.servers if s is not self.group.primary()])

    def fault_lose_a_machine(self):
        """Gone for longer than its lease, so that the others have to clear it away."""
        node = self.chance.choice(self.nodes)
        node.kill()
        time.sleep(self.chance.choice(self.pauses))
        node.start()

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
