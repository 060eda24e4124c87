"""WAYPOST_REDIS_URL, as Celery and the channel layer want it spelled."""

from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

_SENTINEL_PORT = 26379
# channels_redis blocks for 5 s at a time, which is redis-py's default socket timeout.
_LAYER_SOCKET_TIMEOUT = 30


def channel_layer_host(url: str) -> dict[str, Any]:
    if not url.startswith("sentinel"):
        return {"address": url, "socket_timeout": _LAYER_SOCKET_TIMEOUT}
    sentinels, master, options = _sentinel(url)
    return {
        "sentinels": sentinels,
        "master_name": master,
        "socket_timeout": _LAYER_SOCKET_TIMEOUT,
        **options,
    }


def celery_broker(url: str) -> tuple[str, dict[str, Any]]:
    """The broker URL and its transport options."""
    options: dict[str, Any] = {"global_keyprefix": "waypost-celery:"}
    parts = urlsplit(url)
    if parts.scheme == "unix":
        database = dict(parse_qsl(parts.query)).get("db", "0")
        return f"redis+socket://{parts.netloc}{parts.path}?virtual_host={database}", options
    if parts.scheme == "rediss" and "ssl_cert_reqs" not in parts.query:
        # Left to itself, Kombu would not verify the certificate.
        return f"{url}{'&' if parts.query else '?'}ssl_cert_reqs=required", options
    if parts.scheme == "sentinel":
        sentinels, master, _ = _sentinel(url)
        login = parts.netloc[: parts.netloc.rfind("@") + 1]
        urls = ";".join(f"sentinel://{login}{host}:{port}" for host, port in sentinels)
        return urls, {**options, "master_name": master}
    return url, options


def _sentinel(url: str) -> tuple[list[tuple[str, int]], str, dict[str, Any]]:
    parts = urlsplit(url)
    hosts = [urlsplit(f"//{host}") for host in parts.netloc.rpartition("@")[2].split(",")]
    login = {"username": parts.username, "password": parts.password}
    return (
        [(host.hostname or "", host.port or _SENTINEL_PORT) for host in hosts],
        parts.path.strip("/"),
        {key: unquote(value) for key, value in login.items() if value},
    )
