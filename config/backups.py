"""Backups of an embedded server: one zip with the registry, a snapshot of Redis, and the spool."""

import fcntl
import pkgutil
import shutil
import sqlite3
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import import_module
from pathlib import Path

import redis

from config import backup_spool, disk, embedded_redis
from config.children import claim_folder
from config.environment import Environment, StartError

_REGISTRY, _SNAPSHOT = "registry.sqlite3", "messages.rdb"
_MARK = b"Waypost backup 2"
_EARLIER_MARK = b"Waypost backup 1"  # It has no spool. The first start upgrades its messages.


def back_up(env: Environment, file: Path) -> None:
    """All parts show the same instant. Messages keep flowing; definitions wait a moment."""
    _require_embedded(env)
    if file.is_dir() or not file.parent.is_dir():
        raise StartError(f"Cannot write {file}: name a file in a folder that exists.")
    client = redis.Redis.from_url(env.redis_url, socket_timeout=60)
    with tempfile.TemporaryDirectory(dir=file.parent, prefix=".waypost-backup-") as work:
        archive = Path(work, "archive")
        try:
            client.ping()
            with _one_at_a_time(env), backup_spool.kept(client) as check_kept:
                _write(client, env, archive)
                check_kept()
        except redis.ConnectionError as error:
            raise StartError(
                f"No server is running on {env.data_dir}. If it is stopped, copy that folder."
            ) from error
        except (redis.RedisError, sqlite3.Error) as error:
            raise StartError(f"The backup failed: {error}") from error
        archive.chmod(0o600)
        disk.sync(archive)
        archive.replace(file)
        disk.sync(file.parent)


@contextmanager
def _one_at_a_time(env: Environment) -> Iterator[None]:
    """Redis has one file for its snapshot."""
    with (env.data_dir / "backup.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _write(client: redis.Redis, env: Environment, archive: Path) -> None:
    registry, dump = archive.with_name(_REGISTRY), env.redis_dir / "dump.rdb"
    _snapshot(client, env, registry)
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zipped:
        zipped.comment = _MARK
        zipped.write(registry, _REGISTRY)
        zipped.write(dump, _SNAPSHOT)
        dump.unlink()
        backup_spool.pack(client, env, zipped)


def _snapshot(client: redis.Redis, env: Environment, registry: Path) -> None:
    while not _start_snapshot(client, env, registry):
        pass
    _wait_for_background_work(client)
    if client.info("persistence")["rdb_last_bgsave_status"] != "ok":
        raise StartError("Redis could not write its snapshot. Is the disk full?")


def _start_snapshot(client: redis.Redis, env: Environment, registry: Path) -> bool:
    _wait_for_background_work(client)
    with (
        closing(sqlite3.connect(env.sqlite_file, timeout=60)) as lock,
        closing(sqlite3.connect(env.sqlite_file)) as source,
        closing(sqlite3.connect(registry)) as copy,
    ):
        lock.execute("BEGIN IMMEDIATE")  # no definition changes between the fork and the copy
        try:
            client.bgsave(schedule=False)
        except redis.ResponseError:
            if _is_busy(client):
                return False
            raise
        source.backup(copy)
    return True


def _is_busy(client: redis.Redis) -> bool:
    state = client.info("persistence")
    return bool(state["rdb_bgsave_in_progress"] or state["aof_rewrite_in_progress"])


def _wait_for_background_work(client: redis.Redis) -> None:
    while _is_busy(client):
        time.sleep(0.05)


def restore(env: Environment, file: Path, force: bool) -> Path | None:
    """Unpack and check the whole backup before touching anything. Returns where old data went."""
    _require_embedded(env)
    with claim_folder(env), tempfile.TemporaryDirectory(dir=env.data_dir) as work:
        old = [*env.data_dir.glob(f"{env.sqlite_file.name}*"), *env.data_dir.glob("redis")]
        old += env.data_dir.glob(env.spool_dir.name)
        if old and not force:
            raise StartError(
                f"{env.data_dir} already holds data. Pass --force to move it aside, or set "
                "WAYPOST_DATA_DIR to a new folder."
            )
        staged = _unpack(env, file, Path(work))
        replaced = None
        if old:
            stamp = time.strftime("replaced-%Y%m%d-%H%M%S-")
            replaced = Path(tempfile.mkdtemp(prefix=stamp, dir=env.data_dir))
            for path in old:
                path.rename(replaced / path.name)
        for path, place in zip(
            staged, (env.spool_dir, env.redis_dir, env.sqlite_file), strict=True
        ):
            if path.exists():
                path.rename(place)
        disk.sync(env.data_dir)
        return replaced


def _unpack(env: Environment, file: Path, work: Path) -> tuple[Path, Path, Path]:
    # With its log on, Redis ignores a bare snapshot. It has to be the base of that log.
    log = work / "redis" / "appendonlydir"
    log.mkdir(parents=True)
    base, manifest = log / "appendonly.aof.1.base.rdb", log / "appendonly.aof.manifest"
    manifest.write_text(f"file {base.name} seq 1 type b\n")
    try:
        with zipfile.ZipFile(file) as zipped:
            if zipped.comment not in (_MARK, _EARLIER_MARK):
                raise StartError(f"{file} is not a backup that this version of Waypost wrote.")
            for member, place in ((_SNAPSHOT, base), (_REGISTRY, work / _REGISTRY)):
                with zipped.open(member) as packed, place.open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
            _check_registry(work / _REGISTRY, file)
            embedded_redis.check_restorable(env, base, str(file))
            backup_spool.unpack(env, zipped, work / "spool")
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError) as error:
        raise StartError(f"{file} is damaged, or is not a Waypost backup: {error}.") from error
    for path in work.rglob("*"):
        disk.sync(path)
    return work / "spool", log.parent, work / _REGISTRY


def _check_registry(registry: Path, file: Path) -> None:
    try:
        with closing(sqlite3.connect(registry)) as database:
            applied = database.execute("SELECT app, name FROM django_migrations").fetchall()
    except sqlite3.Error as error:
        raise StartError(f"{file} is damaged: its registry cannot be read: {error}.") from error
    for app in ("registry", "messaging"):
        modules = pkgutil.iter_modules(import_module(f"{app}.migrations").__path__)
        if {name for each, name in applied if each == app} - {module.name for module in modules}:
            raise StartError(f"{file} is from a newer Waypost. Upgrade, then restore it.")


def _require_embedded(env: Environment) -> None:
    if not env.embedded or env.database_url:
        raise StartError(
            "This covers the embedded Redis and SQLite only. With WAYPOST_REDIS_URL or "
            "WAYPOST_DATABASE_URL, use those servers' own backups."
        )
