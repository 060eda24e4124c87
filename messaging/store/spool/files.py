"""Where the spool's files lie: a folder, or an S3-compatible bucket.

Every method blocks. It raises FileNotFoundError for a file that is not there, and some other
OSError for any other failure.
"""

import fcntl
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import parse_qsl, unquote, urlsplit

from waypost.errors import IllegalArgument

_PIECES_A_CALL = 1024  # IOV_MAX
_BUCKET_OPTIONS = ("endpoint", "region")
_RETRYING = {"max_retries": 2, "retry_timeout": timedelta(seconds=10)}


class Files(Protocol):
    """`str()` says where they are, with no secret."""

    def write(self, name: str, pieces: Sequence[bytes]) -> None:
        """Returns once the file would outlast a power failure."""

    def create(self, name: str, data: bytes) -> None:
        """Like `write`, but leaves a file that exists already."""

    def read(self, name: str, spans: Sequence[tuple[int, int]]) -> list[bytes]:
        """Each span is an offset and a length. Past the end of the file there is less, or none."""

    def delete(self, name: str) -> None: ...
    def sizes(self) -> dict[str, int]: ...
    def free_bytes(self) -> int | None: ...


def open_files(url: str) -> Files:
    if url.startswith("s3://"):
        return Bucket(url)
    return Folder(Path(unquote(urlsplit(url).path) if url.startswith("file://") else url))


def _sync(descriptor: int) -> None:
    if hasattr(fcntl, "F_FULLFSYNC"):  # On macOS, fsync() leaves it in the drive's cache.
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    else:
        os.fsync(descriptor)


@contextmanager
def _opened(path: Path, flags: int) -> Iterator[int]:
    descriptor = os.open(path, flags, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def __str__(self) -> str:
        return str(self.path)

    def write(self, name: str, pieces: Sequence[bytes]) -> None:
        with _opened(self.path / name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC) as file:
            for start in range(0, len(pieces), _PIECES_A_CALL):
                some = pieces[start : start + _PIECES_A_CALL]
                if (written := os.writev(file, some)) < sum(map(len, some)):
                    # Writing the rest usually fails, and says why.
                    left = memoryview(b"".join(some))[written:]
                    while left:
                        left = left[os.write(file, left) :]
            _sync(file)
        self._sync_folder(self.path)

    def create(self, name: str, data: bytes) -> None:
        self.path.mkdir(mode=0o700, exist_ok=True)
        self.write(draft := f"{name}.{os.urandom(4).hex()}", [data])
        with suppress(FileExistsError):
            os.link(self.path / draft, self.path / name)
        self.delete(draft)
        for folder in (self.path, self.path.parent):
            self._sync_folder(folder)

    def read(self, name: str, spans: Sequence[tuple[int, int]]) -> list[bytes]:
        with _opened(self.path / name, os.O_RDONLY) as file:
            return [os.pread(file, length, offset) for offset, length in spans]

    def delete(self, name: str) -> None:
        (self.path / name).unlink(missing_ok=True)

    def sizes(self) -> dict[str, int]:
        found = {}
        with os.scandir(self.path) as files:
            for file in files:
                with suppress(FileNotFoundError):
                    found[file.name] = file.stat().st_size
        return found

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.path).free

    def _sync_folder(self, path: Path) -> None:
        with _opened(path, os.O_RDONLY) as folder:
            _sync(folder)


class Bucket:
    """s3://[key:secret@]bucket[/prefix][?endpoint=URL&region=NAME]

    What the URL leaves out comes from the usual AWS_* variables, or the machine's role.
    """

    def __init__(self, url: str) -> None:
        try:
            from obstore.store import S3Store
        except ImportError:
            raise IllegalArgument(
                'WAYPOST_SPOOL_URL names a bucket, which needs: pip install "waypost[s3]"'
            ) from None
        parts = urlsplit(url)
        options: dict[str, Any] = dict(parse_qsl(parts.query))
        if not parts.hostname or options.keys() - set(_BUCKET_OPTIONS):
            raise IllegalArgument(
                "WAYPOST_SPOOL_URL must be s3://bucket/prefix, and takes only the options "
                f"{' and '.join(_BUCKET_OPTIONS)}. Percent-encode any secret in it."
            )
        if parts.username:
            options["access_key_id"] = unquote(parts.username)
            options["secret_access_key"] = unquote(parts.password or "")
        prefix = unquote(parts.path).strip("/")
        self._location = f"s3://{parts.hostname}/{prefix}".rstrip("/")
        with self._as_os_error():
            self._store = S3Store(
                parts.hostname,
                prefix=prefix or None,
                client_options={"allow_http": options.get("endpoint", "").startswith("http://")},
                retry_config=_RETRYING,  # type: ignore[arg-type]
                **options,
            )

    def __str__(self) -> str:
        return self._location

    def write(self, name: str, pieces: Sequence[bytes]) -> None:
        with self._as_os_error():
            self._store.put(name, b"".join(pieces), use_multipart=False)

    def create(self, name: str, data: bytes) -> None:
        from obstore.exceptions import AlreadyExistsError

        with self._as_os_error(), suppress(AlreadyExistsError):
            self._store.put(name, data, mode="create")

    def read(self, name: str, spans: Sequence[tuple[int, int]]) -> list[bytes]:
        starts, lengths = zip(*spans, strict=True)
        try:
            with self._as_os_error():
                return list(
                    map(bytes, self._store.get_ranges(name, starts=starts, lengths=lengths))
                )
        except FileNotFoundError:
            raise
        except OSError:  # A bucket refuses a span that begins past the end.
            with self._as_os_error():
                size = self._store.head(name)["size"]
            if max(starts) < size:
                raise
        return [self.read(name, [span])[0] if span[0] < size else b"" for span in spans]

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError), self._as_os_error():
            self._store.delete(name)

    def sizes(self) -> dict[str, int]:
        with self._as_os_error():
            return {each["path"]: each["size"] for page in self._store.list() for each in page}

    def free_bytes(self) -> None:
        return None

    @contextmanager
    def _as_os_error(self) -> Iterator[None]:
        from obstore.exceptions import BaseError

        try:
            yield
        except BaseError as error:
            raise OSError(str(error).partition("\n")[0]) from None
