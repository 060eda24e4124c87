"""A whole Waypost cluster on loopback, to try failover on. Ctrl-C stops it and deletes its data.

    .venv/bin/python examples/cluster/start.py --nodes 3

It runs PostgreSQL, a Redis primary with two replicas, three Sentinels and the nodes, and prints
each one's process id, so that you can kill any of them and watch. With `--primaries 3`, Redis is a
Redis Cluster instead, of so many primaries with a replica each.
"""

import argparse
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import httpx
import psycopg
import redis

LOOPBACK = "127.0.0.1"
SLOTS = 16384  # of a Redis Cluster


class Cluster:
    def __init__(self, stack: ExitStack) -> None:
        self.stack = stack
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="waypost-")))
        self.folder.chmod(0o711)  # PostgreSQL may run as another user
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self.ports: set[int] = set()
        self.redis_password = secrets.token_hex(16)

    def port(self) -> int:
        while True:
            port = 10_000 + secrets.randbelow(20_000)
            with suppress(OSError), socket.create_server((LOOPBACK, port)):
                if port not in self.ports:
                    self.ports.add(port)
                    return port

    def home(self, name: str) -> Path:
        (self.folder / name).mkdir(mode=0o700, exist_ok=True)
        return self.folder / name

    def run(
        self,
        name: str,
        *command: object,
        user: str | None = None,
        env: dict[str, str] | None = None,
    ) -> None:
        with (self.folder / f"{name}.log").open("ab") as log:
            process = subprocess.Popen(
                list(map(str, command)),
                cwd=self.home(name),
                env=env,
                user=user,
                stdout=log,
                stderr=log,
                start_new_session=True,  # so that they stop in order, not all at Ctrl-C
            )
        self.processes[name] = process
        self.stack.callback(process.wait)
        self.stack.callback(process.send_signal, signal.SIGINT)

    def wait(self, name: str, is_up: Callable[[], object]) -> None:
        while self.processes[name].poll() is None:
            with suppress(httpx.TransportError, psycopg.OperationalError, redis.RedisError):
                if is_up():
                    return
            time.sleep(0.1)
        sys.exit(f"{name} ended:\n{(self.folder / f'{name}.log').read_text()}")

    def postgres(self) -> str:
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        initdb = debian[-1] if debian else shutil.which("initdb")
        if not initdb:
            sys.exit(
                "Install PostgreSQL first: apt install postgresql, or brew install postgresql."
            )
        user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        home, port, password = self.home("postgres"), self.port(), secrets.token_hex(16)
        (home / "password").write_text(password)
        if user:
            shutil.chown(home, user)
        login = ["--username=waypost", "--auth=scram-sha-256", "--pwfile=password"]
        options = ["--pgdata=data", "--encoding=UTF8", "--locale=C", "--no-sync", *login]
        subprocess.run([initdb, *options], cwd=home, user=user, check=True, capture_output=True)
        program = Path(initdb).resolve().with_name("postgres")
        self.run("postgres", program, "-D", "data", "-h", LOOPBACK, "-p", port, "-k", "", user=user)
        url = f"postgresql://waypost:{password}@{LOOPBACK}:{port}/postgres"
        self.wait("postgres", lambda: psycopg.connect(url).close() is None)
        return url

    def redis(self, name: str, port: int, *lines: str, sentinel: bool = False) -> None:
        program = shutil.which("redis-server") or shutil.which("valkey-server")
        if not program:
            sys.exit("Install Redis first: apt install redis-server, or brew install redis.")
        settings = self.home(name) / "redis.conf"
        settings.write_text("\n".join([f"bind {LOOPBACK}", f"port {port}", *lines, ""]))
        self.run(name, program, settings, *(["--sentinel"] if sentinel else []))

    def durable_redis(self, name: str, port: int, *lines: str) -> None:
        login = [f"requirepass {self.redis_password}", f"masterauth {self.redis_password}"]
        durable = ["appendonly yes", "appendfsync always", "maxmemory-policy noeviction", 'save ""']
        self.redis(name, port, *login, *durable, "repl-diskless-sync-delay 0", *lines)

    def redis_cluster(self, primaries: int) -> str:
        """Does what `redis-cli --cluster create` would."""
        names = [f"redis-{number}" for number in range(1, 2 * primaries + 1)]
        ports = {name: (self.port(), self.port()) for name in names}
        settings = ["cluster-node-timeout 2000", "cluster-require-full-coverage no"]
        for name, (port, bus) in ports.items():
            self.durable_redis(name, port, "cluster-enabled yes", f"cluster-port {bus}", *settings)

        def cluster(name: str, *words: object) -> str:
            url = f"redis://:{self.redis_password}@{LOOPBACK}:{ports[name][0]}?protocol=2"
            with redis.Redis.from_url(url, decode_responses=True) as client:
                return str(client.execute_command("CLUSTER", *words))

        for name in names:
            self.wait(name, partial(cluster, name, "MEET", LOOPBACK, *ports[names[0]]))
        for number, (primary, replica) in enumerate(zip(names, names[primaries:], strict=False)):
            first, following = (SLOTS * each // primaries for each in (number, number + 1))
            cluster(primary, "ADDSLOTSRANGE", first, following - 1)
            self.wait(replica, partial(cluster, replica, "REPLICATE", cluster(primary, "MYID")))
        for name in names:
            self.wait(name, lambda n=name: cluster(n, "NODES").count("slave") == primaries)
            self.wait(name, lambda n=name: "cluster_state:ok" in cluster(n, "INFO"))
        hosts = ",".join(f"{LOOPBACK}:{port}" for port, _ in ports.values())
        return f"cluster://:{self.redis_password}@{hosts}"

    def redis_with_sentinels(self) -> str:
        password = self.redis_password
        primary, *replicas = (self.port() for _ in range(3))
        self.durable_redis("redis-1", primary)
        for number, port in enumerate(replicas, 2):
            self.durable_redis(f"redis-{number}", port, f"replicaof {LOOPBACK} {primary}")
        client = redis.Redis.from_url(f"redis://:{password}@{LOOPBACK}:{primary}")
        self.wait("redis-1", lambda: str(client.info("replication")).count("online") == 2)
        sentinels = [self.port() for _ in range(3)]
        for number, port in enumerate(sentinels, 1):
            self.redis(
                f"sentinel-{number}",
                port,
                f"requirepass {password}",
                f"sentinel monitor waypost {LOOPBACK} {primary} 2",
                f"sentinel auth-pass waypost {password}",
                "sentinel down-after-milliseconds waypost 2000",
                "sentinel failover-timeout waypost 10000",
                sentinel=True,
            )
        for number, port in enumerate(sentinels, 1):
            client = redis.Redis.from_url(f"redis://:{password}@{LOOPBACK}:{port}")
            self.wait(f"sentinel-{number}", lambda c=client: c.sentinel_sentinels("waypost")[1:])
        hosts = ",".join(f"{LOOPBACK}:{port}" for port in sentinels)
        return f"sentinel://:{password}@{hosts}/waypost"

    def nodes(self, count: int, shared: dict[str, str]) -> dict[str, str]:
        urls = {}
        for name in (f"node-{number}" for number in range(1, count + 1)):
            own = {
                f"WAYPOST_{kind}_PORT": str(self.port()) for kind in ("HTTP", "OPENWIRE", "STOMP")
            }
            own |= {"WAYPOST_HOST": LOOPBACK, "WAYPOST_DATA_DIR": str(self.home(name))}
            self.run(
                name, sys.executable, "-m", "waypost.cli", "serve", env=os.environ | shared | own
            )
            urls[name] = f"http://{LOOPBACK}:{own['WAYPOST_HTTP_PORT']}"
        for name, url in urls.items():
            self.wait(name, lambda u=url: httpx.get(f"{u}/readyz", trust_env=False).is_success)
        return urls


def main() -> None:
    parser = argparse.ArgumentParser(description="Run a Waypost cluster on loopback.")
    parser.add_argument("--nodes", type=int, default=3)
    parser.add_argument("--primaries", type=int, default=1, help="3 or more make a Redis Cluster")
    options = parser.parse_args()
    if options.primaries < 1 or options.primaries == 2:
        parser.error("Give 1 primary, or at least 3: a Redis Cluster of two cannot fail over.")
    password = os.environ.get("WAYPOST_ADMIN_PASSWORD") or secrets.token_hex(12)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        cluster = Cluster(stack)
        shared = {
            "WAYPOST_DATABASE_URL": cluster.postgres(),
            "WAYPOST_REDIS_URL": (
                cluster.redis_cluster(options.primaries)
                if options.primaries > 1
                else cluster.redis_with_sentinels()
            ),
            "WAYPOST_SPOOL_URL": str(cluster.folder / "spool"),
            "WAYPOST_ADMIN_PASSWORD": password,
        }
        urls = cluster.nodes(options.nodes, shared)
        for name, process in cluster.processes.items():
            print(f"{name:<11} process {process.pid:<8} {urls.get(name, '')}")
        print(f"Logs are in {cluster.folder}")
        print(f"Ready. Log in as admin with the password {password}", flush=True)
        signal.pause()


if __name__ == "__main__":
    main()
