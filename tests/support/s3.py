"""SeaweedFS on loopback, as a real S3 server."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from obstore.store import S3Store

from tests.support.naming import free_port
from tests.support.server import ROOT
from tests.support.waiting import wait_until

_KEY, _SECRET, _BUCKET = "test-key", "test/secret", "backlogs"


def find_program():
    return shutil.which("weed", path=f"{ROOT / '.venv/seaweedfs/bin'}:{os.environ['PATH']}")


class S3:
    def __init__(self, folder):
        self.folder, self.process = Path(folder), None
        self.folder.mkdir()
        names = (
            f"{each}.port{kind}"
            for each in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        )
        self._ports = {name: free_port() for name in names}
        self._endpoint = f"http://127.0.0.1:{self._ports['s3.port']}"
        self._store = S3Store(
            _BUCKET, endpoint=self._endpoint, access_key_id=_KEY, secret_access_key=_SECRET,
            client_options={"allow_http": True}, retry_config={"max_retries": 0},
        )  # fmt: skip

    def url(self, prefix, secret="test%2Fsecret"):
        return f"s3://{_KEY}:{secret}@{_BUCKET}/{prefix}?endpoint={self._endpoint}"

    def segments(self, prefix):
        paths = (each["path"] for page in self._store.list(prefix) for each in page)
        return sorted(path for path in paths if path.endswith(".segment"))

    def cut(self, path, size):
        self._store.put(path, self._store.get_range(path, start=0, end=size))

    def __enter__(self):
        credentials = [{"accessKey": _KEY, "secretKey": _SECRET}]
        identity = {"name": "test", "credentials": credentials, "actions": ["Admin"]}
        (config := self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        command = [
            find_program(), "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1",
            f"-dir={self.folder}", f"-s3.config={config}", "-s3.port.iceberg=0",
            "-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=20",
            *(f"-{name}={port}" for name, port in self._ports.items()),
        ]  # fmt: skip
        with (log := self.folder / "log").open("wb") as output:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=output, stderr=output)
        try:
            wait_until(self._takes_writes, 90, log.read_text, interval=0.3)
        except BaseException:
            self.__exit__()
            raise
        return self

    def _takes_writes(self):
        try:
            # This makes the bucket. Only one with some bytes has to wait for the volumes.
            return self._store.put("ready", os.urandom(9 << 20), use_multipart=False)
        except Exception:
            return None

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
