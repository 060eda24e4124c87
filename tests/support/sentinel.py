"""Durable Redis servers and their Sentinels, on loopback."""

import subprocess
from contextlib import suppress

import psutil
import redis

from config import embedded_redis
from tests.support.redis_server import RedisServer
from tests.support.waiting import wait_until

SERVICE = "waypost"


class _Configured(RedisServer):
    """Runs from a file, which Sentinel rewrites, so that a restart keeps the role."""

    def __init__(self, folder, lines=(), *flags, host=None):
        super().__init__(folder, host, repl_diskless_sync_delay=0)
        self.client = redis.Redis.from_url(self.url, socket_timeout=1)
        kept = ("bind", "port", "dir", "logfile", "protected-mode") if flags else self.settings
        self._command = [embedded_redis.binary(), str(self.folder / "redis.conf"), *flags]
        settings = [f'{name} "{self.settings[name]}"' for name in kept]
        (self.folder / "redis.conf").write_text("\n".join([*settings, *lines, ""]))
        (self.folder / "redis.log").touch()

    def start(self):
        self.process = subprocess.Popen([*self._runner, *self._command])
        wait_until(self._answers, message="Redis answers")
        return self


class WatchedPrimary:
    """One primary and one Sentinel, which never fails over. Tests add the replicas."""

    def __init__(self, folder, down_after_ms=60_000):
        self.folder = folder
        self.primary = _Configured(folder / "primary")
        watch = [
            f"sentinel monitor {SERVICE} 127.0.0.1 {self.primary.port} 2",
            f"sentinel down-after-milliseconds {SERVICE} {down_after_ms}",
        ]
        self.sentinel = _Configured(folder / "sentinel", watch, "--sentinel")
        self.url = f"sentinel://127.0.0.1:{self.sentinel.port}/{SERVICE}"
        self.replicas = []

    def __enter__(self):
        self.primary.start()
        self.sentinel.start()
        # It asks each server for its state every ten seconds, which tests cannot wait for.
        self.sentinel.client.execute_command("SENTINEL", "DEBUG", "INFO-PERIOD", 100)
        return self

    def __exit__(self, *_):
        for copier in psutil.Process(self.primary.process.pid).children():  # forked for a sync
            with suppress(psutil.NoSuchProcess):
                copier.kill()
        for each in (self.sentinel, self.primary, *self.replicas):
            if each.process:
                each.kill()

    def add_replica(self, *lines, link="ok"):
        """Returns once Sentinel has examined it, and sees its link in that state."""
        follow = f"replicaof 127.0.0.1 {self.primary.port}"
        replica = _Configured(self.folder / f"replica{len(self.replicas)}", [follow, *lines])
        self.replicas.append(replica)
        self.wait_for_link(replica.start(), link)
        return replica

    def wait_for_link(self, replica, link):
        def is_seen():
            rows = self.sentinel.client.sentinel_slaves(SERVICE)
            seen = {row["port"]: row["master-link-status"] for row in rows if row["runid"]}
            return seen.get(replica.port) == link

        wait_until(is_seen, message=f"Sentinel sees the link of a replica as {link}")


class SentinelGroup:
    """Three servers and three Sentinels, one of each on each of the `hosts` if there are any."""

    def __init__(self, folder, hosts=(None, None, None)):
        first = _Configured(folder / "redis0", host=hosts[0])
        follow = [f"replicaof {first.host} {first.port}"]
        replicas = (_Configured(folder / f"redis{n}", follow, host=hosts[n]) for n in (1, 2))
        self.servers = [first, *replicas]
        watch = [
            f"sentinel monitor {SERVICE} {first.host} {first.port} 2",
            f"sentinel down-after-milliseconds {SERVICE} 1500",
            f"sentinel failover-timeout {SERVICE} 4000",
            f"sentinel parallel-syncs {SERVICE} 2",
        ]
        self.sentinels = [
            _Configured(folder / f"sentinel{n}", watch, "--sentinel", host=hosts[n])
            for n in range(3)
        ]
        addresses = ",".join(sentinel.address for sentinel in self.sentinels)
        self.url = f"sentinel://{addresses}/{SERVICE}"

    def __enter__(self):
        for server in self.servers:
            server.start()
        wait_until(lambda: self.servers[0].client.info("replication")["connected_slaves"] == 2)
        for sentinel in self.sentinels:
            sentinel.start()
        self.wait_until_whole()
        return self

    def __exit__(self, *_):
        for each in (*self.sentinels, *self.servers):
            if each.process:
                each.kill()

    def primary(self):
        port = self.sentinels[0].client.sentinel_master(SERVICE)["port"]
        return next(server for server in self.servers if server.port == port)

    def wait_until_whole(self):
        wait_until(self._is_whole, 120, "one primary, with two replicas that Sentinel knows", 0.2)

    def _is_whole(self):
        with suppress(redis.RedisError):
            primary = self.primary()
            for sentinel in self.sentinels:
                master = sentinel.client.sentinel_master(SERVICE)
                replicas = sentinel.client.sentinel_slaves(SERVICE)
                known = [r["flags"] == "slave" for r in replicas] == [True, True]
                agreed = (master["port"], master["flags"]) == (primary.port, "master")
                if not (known and agreed and master["num-other-sentinels"] == 2):
                    return False
            links = [s.client.info("replication") for s in self.servers if s is not primary]
            wanted = primary.port, "up"
            return all((i.get("master_port"), i.get("master_link_status")) == wanted for i in links)
        return False
