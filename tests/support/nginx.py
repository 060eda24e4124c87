"""A private nginx on loopback, whose clock runs fast, so that its timeouts pass quickly."""

import os
import shutil
import socket
import subprocess
from pathlib import Path

from tests.support.naming import free_port
from tests.support.waiting import wait_until

SPEED = 30

_BUFFERS = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


def find_program():
    return shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")


def find_faketime():
    return next(Path("/usr/lib").glob("*/faketime/libfaketime.so.1"), None)


class Nginx:
    """`locations` is the inside of its one `server` block."""

    def __init__(self, folder, locations):
        self.folder, self.port = Path(folder), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        folders = "".join(f"{kind}_temp_path {kind};" for kind in _BUFFERS)
        (self.folder / "nginx.conf").write_text(
            "daemon off; master_process off; pid nginx.pid; error_log nginx.log; events {}\n"
            f"http {{ access_log off; {folders}\n"
            f"server {{ listen 127.0.0.1:{self.port};\n{locations} }} }}\n"
        )

    def __enter__(self):
        command = [find_program(), "-p", self.folder, "-c", "nginx.conf", "-e", "nginx.log"]
        fast = {"LD_PRELOAD": str(find_faketime()), "FAKETIME": f"+0 x{SPEED}"}
        self.process = subprocess.Popen(command, env=os.environ | fast)
        wait_until(self._listens, message="nginx listens")
        return self

    def _listens(self):
        assert self.process.poll() is None, (self.folder / "nginx.log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
