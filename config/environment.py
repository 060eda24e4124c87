"""The server's WAYPOST_* variables, read and checked once. Imports no Django."""

import hashlib
import ipaddress
import os
import secrets
import socket
import stat
import tempfile
import zoneinfo
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlsplit

from config import disk
from registry import units

Network = ipaddress.IPv4Network | ipaddress.IPv6Network

_MAX_SOCKET_PATH = 100  # sun_path holds 104 bytes on macOS and 108 on Linux
_EVERY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}  # each with its loopback address
_REDIS_SCHEMES = ("redis", "rediss", "unix", "sentinel", "sentinels", "cluster", "clusters")
_OWN_FOLDERS = {"appendonlydir", "lost+found", "redis", "run", "spool"}
_MIB = 1024 * 1024
_FLAGS = {
    **dict.fromkeys(("1", "true", "yes", "on"), True),
    **dict.fromkeys(("", "0", "false", "no", "off"), False),
}


class StartError(Exception):
    """The server, or a command on its data, cannot start. One line says what to change."""


@dataclass(frozen=True)
class Environment:
    data_dir: Path
    host: str
    advertised_host: str
    http_port: int
    openwire_port: int
    stomp_port: int
    amqp_port: int | None  # beside the OpenWire port, which serves AMQP too
    external_redis_url: str
    chosen_spool_url: str
    database_url: str
    public_url: str
    tls_cert: str
    tls_key: str
    tls_client_ca: str
    proxies: tuple[Network, ...]
    allow_plaintext: bool
    allow_weak_durability: bool
    accept_empty_store: bool
    redis_maxmemory_bytes: int | None
    admin_password: str
    anonymous_role: str
    chosen_secret_key: str
    allowed_hosts: tuple[str, ...]
    allowed_origins: tuple[str, ...]
    max_message_bytes: int
    max_connections: int
    timeline_max_age_ms: int
    timeline_max_bytes: int
    cron_time_zone: str
    debug: bool
    log_level: str

    @classmethod
    def read(cls, env: Mapping[str, str] = os.environ) -> "Environment":
        home = Path(env.get("XDG_DATA_HOME") or "~/.local/share")
        host = env.get("WAYPOST_HOST", "").strip("[] ") or "127.0.0.1"
        return cls(
            data_dir=Path(env.get("WAYPOST_DATA_DIR") or home / "waypost").expanduser().resolve(),
            host=host,
            advertised_host=env.get("WAYPOST_ADVERTISED_HOST", "").strip("[] ")
            or (socket.gethostname() if host in _EVERY_ADDRESS else host),
            http_port=_port(env, "WAYPOST_HTTP_PORT", 8161),
            openwire_port=_port(env, "WAYPOST_OPENWIRE_PORT", 61616),
            stomp_port=_port(env, "WAYPOST_STOMP_PORT", 61613),
            amqp_port=_port(env, "WAYPOST_AMQP_PORT", 0)
            if env.get("WAYPOST_AMQP_PORT", "").strip()
            else None,
            external_redis_url=_url(env, "WAYPOST_REDIS_URL", *_REDIS_SCHEMES),
            chosen_spool_url=_spool_url(env, "WAYPOST_SPOOL_URL"),
            database_url=_url(env, "WAYPOST_DATABASE_URL", "postgresql", "postgres"),
            public_url=_url(env, "WAYPOST_PUBLIC_URL", "https", "http").rstrip("/"),
            tls_cert=env.get("WAYPOST_TLS_CERT", ""),
            tls_key=env.get("WAYPOST_TLS_KEY", ""),
            tls_client_ca=env.get("WAYPOST_TLS_CLIENT_CA", ""),
            proxies=_networks(env, "WAYPOST_PROXY"),
            allow_plaintext=_flag(env, "WAYPOST_ALLOW_PLAINTEXT"),
            allow_weak_durability=_flag(env, "WAYPOST_ALLOW_WEAK_DURABILITY"),
            accept_empty_store=_flag(env, "WAYPOST_ACCEPT_EMPTY_STORE"),
            redis_maxmemory_bytes=_size(env, "WAYPOST_REDIS_MAXMEMORY"),
            admin_password=env.get("WAYPOST_ADMIN_PASSWORD", ""),
            anonymous_role=env.get("WAYPOST_ANONYMOUS_ROLE", "").strip(),
            chosen_secret_key=env.get("WAYPOST_SECRET_KEY", ""),
            allowed_hosts=_words(env, "WAYPOST_ALLOWED_HOSTS"),
            allowed_origins=_words(env, "WAYPOST_ALLOWED_ORIGINS"),
            # A little over 16 MiB, so that a 16 MiB body fits with its headers.
            max_message_bytes=_number(env, "WAYPOST_MAX_MESSAGE_BYTES", 17 * _MIB, 256 * _MIB),
            max_connections=_number(env, "WAYPOST_MAX_CONNECTIONS", 10_000, 1_000_000),
            timeline_max_age_ms=_amount(env, "WAYPOST_TIMELINE_MAX_AGE", "7d", units.span_ms),
            timeline_max_bytes=_amount(env, "WAYPOST_TIMELINE_MAX_BYTES", "1gb", units.size_bytes),
            cron_time_zone=_time_zone(env, "WAYPOST_CRON_TIME_ZONE"),
            debug=_flag(env, "WAYPOST_DEBUG"),
            log_level=_log_level(env, "WAYPOST_LOG_LEVEL"),
        )

    @property
    def embedded(self) -> bool:
        """Whether Redis is private to this data folder."""
        return not self.external_redis_url

    @property
    def redis_dir(self) -> Path:
        return self.data_dir / "redis"

    @property
    def redis_socket(self) -> Path:
        path = self.data_dir / "redis.sock"
        if len(os.fsencode(path)) <= _MAX_SOCKET_PATH:
            return path
        digest = hashlib.sha256(os.fsencode(self.data_dir)).hexdigest()[:16]
        return Path("/tmp", f"waypost-{digest}", "redis.sock")

    @property
    def redis_url(self) -> str:
        return self.external_redis_url or f"unix://{quote(str(self.redis_socket))}"

    @property
    def spool_dir(self) -> Path:
        return self.data_dir / "spool"

    @property
    def spool_url(self) -> str:
        """Empty if there is none: with a Redis that nodes share, one node's disk will not do."""
        return self.chosen_spool_url or (str(self.spool_dir) if self.embedded else "")

    @property
    def sqlite_file(self) -> Path:
        return self.data_dir / "registry.sqlite3"

    @property
    def secret_key_file(self) -> Path:
        return self.data_dir / "secret-key"

    @property
    def ports(self) -> dict[str, int]:
        return {
            "WAYPOST_HTTP_PORT": self.http_port,
            "WAYPOST_OPENWIRE_PORT": self.openwire_port,
            "WAYPOST_STOMP_PORT": self.stomp_port,
            **({"WAYPOST_AMQP_PORT": self.amqp_port} if self.amqp_port else {}),
        }

    @property
    def local_host(self) -> str:
        """The listeners' address as a program on this machine writes it in a URL."""
        host = _EVERY_ADDRESS.get(self.host, self.host)
        return f"[{host}]" if ":" in host else host

    @property
    def local_url(self) -> str:
        return f"{'https' if self.tls_cert else 'http'}://{self.local_host}:{self.http_port}"

    def secret_key(self) -> str:
        """The operator's key, or else the data folder's random one, made on first use."""
        if self.chosen_secret_key:
            return self.chosen_secret_key
        if not self.secret_key_file.exists():
            private_folder(self.data_dir)
            self.store_secret_key(secrets.token_urlsafe(50))
        return self.secret_key_file.read_text()

    def store_secret_key(self, key: str) -> None:
        with tempfile.NamedTemporaryFile("w", dir=self.data_dir, delete=False) as file:
            file.write(key)
        disk.sync(Path(file.name))
        os.replace(file.name, self.secret_key_file)


def private_folder(path: Path) -> None:
    """Make `path` a folder that only this user can enter."""
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = path.lstat()
        if status.st_uid != os.geteuid():
            raise StartError(f"{path} belongs to another user. Run as its owner, or chown it.")
        if status.st_mode & 0o077:
            if _is_shared(path):
                raise StartError(
                    f"{path} holds other folders, and Waypost would make it private. "
                    "Set WAYPOST_DATA_DIR to a folder of its own."
                )
            path.chmod(0o700)
    except OSError as error:
        raise StartError(
            f"Cannot use the folder {path}: {error.strerror}. Check WAYPOST_DATA_DIR."
        ) from error


def _is_shared(path: Path) -> bool:
    """Whether this is a folder such as /tmp or a home, which others would be locked out of."""
    if path.stat().st_mode & stat.S_ISVTX:
        return True
    others = {each.name for each in path.iterdir() if each.is_dir()} - _OWN_FOLDERS
    return bool(others) and not (path / "secret-key").exists()


def _flag(env: Mapping[str, str], name: str) -> bool:
    try:
        return _FLAGS[env.get(name, "").strip().lower()]
    except KeyError:
        raise StartError(f"{name} must be 1 or 0, not {env[name]!r}.") from None


def _time_zone(env: Mapping[str, str], name: str) -> str:
    try:
        return zoneinfo.ZoneInfo(env.get(name, "").strip() or "UTC").key
    except (KeyError, ValueError, OSError):
        raise StartError(f"{name} must be a time zone, such as Europe/Paris.") from None


def _log_level(env: Mapping[str, str], name: str) -> str:
    level = env.get(name, "").strip().upper() or "INFO"
    if level not in ("DEBUG", "INFO", "WARNING", "ERROR"):
        raise StartError(f"{name} must be debug, info, warning or error, not {env[name]!r}.")
    return level


def _port(env: Mapping[str, str], name: str, default: int) -> int:
    text = env.get(name, "").strip() or str(default)
    if not text.isdecimal() or not 0 < int(text) < 65536:
        raise StartError(f"{name} must be a port from 1 to 65535, not {text!r}.")
    return int(text)


def _number(env: Mapping[str, str], name: str, default: int, most: int) -> int:
    text = env.get(name, "").strip() or str(default)
    if not text.isdecimal() or not 0 < int(text) <= most:
        raise StartError(f"{name} must be a whole number from 1 to {most}, not {text!r}.")
    return int(text)


def _size(env: Mapping[str, str], name: str) -> int | None:
    """Bytes, from a size in the units of Redis's own settings."""
    if not (text := env.get(name, "").replace(" ", "")):
        return None
    with suppress(ValueError):
        if size := units.size_bytes(text):
            return size
    raise StartError(f"{name} must be a size such as 2gb, not {text!r}.")


def _amount(env: Mapping[str, str], name: str, default: str, read: Callable[[str], int]) -> int:
    """It needs its unit, unless it is 0: a bare 7 would be taken for 7 ms or 7 bytes."""
    text = env.get(name, "").strip() or default
    with suppress(ValueError):
        if (amount := read(text)) == 0 or not text.isdecimal():
            return amount
    raise StartError(f"{name} must be 0, or have a unit as {default} does, not {text!r}.")


def _words(env: Mapping[str, str], name: str) -> tuple[str, ...]:
    return tuple(env.get(name, "").replace(",", " ").split())


def _url(env: Mapping[str, str], name: str, *schemes: str) -> str:
    url = env.get(name, "").strip()
    try:
        if not url or urlsplit(url).scheme in schemes:
            return url
    except ValueError:
        pass
    # The value may hold a password, so it is not repeated.
    raise StartError(f"{name} must be a URL that starts with {':// or '.join(schemes)}://.")


def _spool_url(env: Mapping[str, str], name: str) -> str:
    text = os.path.expanduser(env.get(name, "").strip())
    if text and not text.startswith(("/", "file:///", "s3://")):
        raise StartError(
            f"{name} must be a folder's absolute path, or a URL that starts with file:/// or s3://."
        )
    return text


def _networks(env: Mapping[str, str], name: str) -> tuple[Network, ...]:
    try:
        return tuple(map(ipaddress.ip_network, _words(env, name)))
    except ValueError as error:
        raise StartError(f"{name} takes IP addresses or networks: {error}.") from None
