"""A private, durable Redis on loopback."""

import subprocess
from pathlib import Path

import redis

from config import embedded_redis
from tests.support.naming import free_port
from tests.support.waiting import wait_until


class RedisServer:
    """Keywords are Redis settings: `RedisServer(folder, maxmemory="20mb", appendfsync="no")`."""

    def __init__(self, folder, **settings):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url)
        self.process = None
        self.settings = {
            "bind": "127.0.0.1",
            "port": self.port,
            "dir": self.folder,
            "logfile": self.folder / "redis.log",
            "appendonly": "yes",
            "appendfsync": "always",
            "save": "",
            **{name.replace("_", "-"): value for name, value in settings.items()},
        }

    def start(self):
        words = [word for name, value in self.settings.items() for word in (f"--{name}", value)]
        self.process = subprocess.Popen([embedded_redis.binary(), *map(str, words)])
        wait_until(self._answers, message="Redis answers")
        return self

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
