"""A real Waypost in other processes, on free ports, and the calls that furnish it."""

import os
import signal
import ssl
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from tests.support import redis_cluster, tables
from tests.support.naming import free_port, unique
from tests.support.waiting import wait_until

ROOT = Path(__file__).resolve().parents[2]
_OWN_PATH = os.pathsep.join([str(ROOT), str(ROOT / "client")])
# What `waypost serve` replaces itself with.
SERVE = (sys.executable, "-m", "config.supervisor")


@dataclass(frozen=True)
class Login:
    user: str
    password: str
    token: str = ""

    @property
    def auth(self):
        return self.user, self.password


class Server:
    """Keywords are environment variables; None unsets one. Use it in a `with`, or call start().

    With the usual command, it finds its SQLite tables made.
    """

    def __init__(self, folder, *, command=SERVE, ca_file=None, **env):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.command = command
        self._migrates = command != SERVE or "WAYPOST_DATABASE_URL" in env
        self.process = None
        self.log_file = self.folder / "server.log"
        self.log_file.touch()
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("WAYPOST", "DJANGO"))}
        self.cluster = None  # that it has in place of the embedded Redis, and kills with itself
        if redis_cluster.is_wanted() and not any(name.startswith("WAYPOST_REDIS") for name in env):
            self.cluster = redis_cluster.RedisCluster(self.folder / "cluster", shards=3)
            spool = self.folder / "data" / "spool"
            env = {"WAYPOST_REDIS_URL": self.cluster.url, "WAYPOST_SPOOL_URL": spool, **env}
        merged = {
            **inherited,
            "PYTHONPATH": _OWN_PATH,
            "DJANGO_SETTINGS_MODULE": "tests.support.server_settings",
            "WAYPOST_DATA_DIR": self.folder / "data",
            "WAYPOST_HTTP_PORT": free_port(),
            "WAYPOST_OPENWIRE_PORT": free_port(),
            "WAYPOST_STOMP_PORT": free_port(),
            "WAYPOST_ADMIN_PASSWORD": "test-admin-password",
            **env,
        }
        self.env = {name: str(value) for name, value in merged.items() if value is not None}
        self.data_dir = Path(self.env["WAYPOST_DATA_DIR"])
        self.host = self.env.get("WAYPOST_HOST", "127.0.0.1")
        self.http_port = int(self.env["WAYPOST_HTTP_PORT"])
        self.openwire_port = int(self.env["WAYPOST_OPENWIRE_PORT"])
        self.stomp_port = int(self.env["WAYPOST_STOMP_PORT"])
        scheme = "https" if "WAYPOST_TLS_CERT" in self.env else "http"
        self.url = f"{scheme}://{self.host}:{self.http_port}"
        self.user, self.password = "admin", self.env.get("WAYPOST_ADMIN_PASSWORD", "")
        self.admin = Login(self.user, self.password)
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if ca_file:
            self._tls.load_verify_locations(ca_file)
        self.http = self.client(self.admin)

    # Its life

    def launch(self, *arguments):
        """Start without waiting."""
        is_another_release = self.env.get("PYTHONPATH") != _OWN_PATH
        if not (self._migrates or is_another_release or self.data_dir.exists()):
            tables.put_into(self.data_dir)
        if self.cluster and not self.cluster.is_running:
            self.cluster.start()
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                [*self.command, *arguments], env=self.env, cwd=self.folder, stdout=log, stderr=log
            )
        return self

    def start(self, *arguments):
        self.launch(*arguments)
        try:
            return self.wait_until_ready()
        except BaseException:
            self.kill()
            raise

    def wait_until_ready(self):
        wait_until(self.is_ready, 90, message=self.log, interval=0.05)
        return self

    def is_ready(self):
        assert self.process.poll() is None, f"The server ended:\n{self.log()}"
        try:
            return self.http.get("/readyz", auth=None).status_code == 200
        except httpx.TransportError:
            return False

    def refusal(self):
        """Run a server that must not start, and return what it printed."""
        ended = subprocess.run(
            self.command, env=self.env, cwd=self.folder, capture_output=True, text=True, timeout=60
        )
        assert ended.returncode == 1, ended
        return ended.stderr

    def stop(self):
        """Stop as Ctrl-C does, and return the exit status."""
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(60)

    def kill(self):
        """SIGKILL every process."""
        children = self.processes()
        self.process.kill()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        self.process.wait()
        if self.cluster:
            self.cluster.kill()
        wait_until(lambda: not any(map(is_alive, children)))

    def restart(self):
        """SIGKILL every process, and start again on the same ports and data."""
        self.kill()
        return self.start()

    def processes(self):
        """The supervisor's descendants."""
        if self.process.poll() is not None:
            return []
        return psutil.Process(self.process.pid).children(recursive=True)

    def pid(self, child):
        """The process id of "redis", "node" or "worker", for signals."""
        file = self.data_dir / "run" / f"{child}.pid"
        return int(wait_until(lambda: file.exists() and file.read_text()))

    def crash(self, child):
        """SIGKILL one child, and wait until the supervisor has replaced it and all is ready."""
        if self.cluster and child == "redis":
            self.cluster.kill()
            self.cluster.start()
            self.wait_until_ready()
            return
        old = self.pid(child)
        os.kill(old, signal.SIGKILL)
        wait_until(lambda: self.pid(child) != old)
        self.wait_until_ready()

    def log(self):
        return self.log_file.read_text()

    @property
    def redis_url(self):
        from config.environment import Environment

        return Environment.read(self.env).redis_url

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        self.http.close()

    # Talking to it

    def client(self, login=None):
        """An httpx client on the server's root: as a Login, or as nobody."""
        auth = login.auth if login else None
        return httpx.Client(
            base_url=self.url, auth=auth, timeout=60, verify=self._tls, trust_env=False
        )

    def api(self, method, path, body=None, **params):
        """Call /api/v1/`path` as admin, insist on success, and return the JSON."""
        response = self.http.request(method, f"/api/v1/{path}", json=body, params=params or None)
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    def client_env(self, login=None):
        """The environment for a program that is to use this server."""
        user, password = (login or self.admin).auth
        env = {name: value for name, value in self.env.items() if not name.startswith("DJANGO")}
        return env | {"WAYPOST_URL": self.url, "WAYPOST_USER": user, "WAYPOST_PASSWORD": password}

    def cli(self, *arguments, login=None, input="", check=True):
        """Run the `waypost` command, and return the finished process."""
        command = [sys.executable, "-m", "waypost.cli", *map(str, arguments)]
        ended = subprocess.run(
            command, env=self.client_env(login), input=input, capture_output=True, text=True
        )
        assert not check or ended.returncode == 0, ended
        return ended

    def queue(self, name=None, **settings):
        """Create a queue, bound under its own name unless `bind=[...]`, and return the name."""
        return self.api("POST", "queues", {"name": name or unique("q"), **settings})["name"]

    def topic(self, name=None, **settings):
        return self.api("POST", "topics", {"name": name or unique("t"), **settings})["name"]

    def factory(self, name=None, **settings):
        return self.api("POST", "factories", {"name": name or unique("f"), **settings})["name"]

    def bind(self, name, type, target=""):
        """Bind or rebind a name to a queue, topic, connection_factory, link or context."""
        self.api("PUT", f"names/{name}", {"type": type, "target": target, "parents": True})

    def login(self, role=None, grants=None):
        """A new user with a password and a token: `login("viewer")`, or
        `login(grants={"orders.>": ["send"], "jms/*": ["lookup"]})`.
        """
        user, password = unique("u"), unique("password")
        groups = [role] if role else []
        self.api("POST", "users", {"username": user, "password": password, "groups": groups})
        for pattern, rights in (grants or {}).items():
            self.api("POST", "grants", {"user": user, "pattern": pattern, "rights": list(rights)})
        token = self.api("POST", "tokens", {"user": user, "label": "test"})["token"]
        return Login(user, password, token)


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
