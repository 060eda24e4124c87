"""A private, durable Redis on loopback."""

import subprocess
from pathlib import Path

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from config import embedded_redis
from tests.support.naming import free_port
from tests.support.waiting import wait_until


class RedisServer:
    """Keywords are Redis settings: `RedisServer(folder, maxmemory="20mb", appendfsync="no")`.

    With a `host` of tests/faults/network.py, it runs there.
    """

    def __init__(self, folder, host=None, **settings):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.host, self._runner = (host.address, host.runner) if host else ("127.0.0.1", ())
        self.address = f"{self.host}:{self.port}"
        self.url = f"redis://{self.address}/0"
        self.client = redis.Redis.from_url(self.url, socket_timeout=10, retry=Retry(NoBackoff(), 1))
        self.process = None
        self.settings = {
            "bind": self.host,
            "port": self.port,
            "dir": self.folder,
            "logfile": self.folder / "redis.log",
            "appendonly": "yes",
            "appendfsync": "always",
            "save": "",
            # Of the loopback addresses, Redis takes only 127.0.0.1 for its own machine.
            "protected-mode": "no" if host else "yes",
            **{name.replace("_", "-"): value for name, value in settings.items()},
        }

    def launch(self):
        words = [word for name, value in self.settings.items() for word in (f"--{name}", value)]
        self.process = subprocess.Popen([*self._runner, embedded_redis.binary(), *map(str, words)])

    def wait_until_up(self):
        wait_until(self._answers, message="Redis answers")
        return self

    def start(self):
        self.launch()
        return self.wait_until_up()

    def ask(self, *command):
        """The reply as Redis gives it, in text."""
        with redis.Redis.from_url(self.url, decode_responses=True, protocol=2) as client:
            client.response_callbacks.clear()
            return client.execute_command(*command)

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "redis.log").read_text()
        try:
            return self.client.ping()
        except redis.AuthenticationError:
            return True
        except redis.ConnectionError:
            return False

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.client.close()

    def restart(self):
        self.kill()
        return self.start()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
