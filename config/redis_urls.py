"""WAYPOST_REDIS_URL, as Celery wants it spelled."""

import ssl
from typing import Any
from urllib.parse import quote

from config.environment import StartError
from messaging.store.locator import RedisUrl, read_url
from waypost.errors import IllegalArgument

KEY_PREFIX = "waypost-celery:"
CLUSTER_KEY_PREFIX = KEY_PREFIX + "{0}:"  # which keeps all of Celery's keys beside the home shard

_TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")


def read(url: str) -> RedisUrl:
    try:
        return read_url(url)
    except IllegalArgument as error:
        raise StartError(str(error)) from None


def celery_broker(url: str) -> tuple[str, dict[str, Any], dict[str, Any] | None]:
    """The broker URL, its transport options and its TLS options.

    They are built from what the engine reads in the URL, so that both go the same way in.
    """
    found = read(url)
    service, servers, first = found.service, found.addresses, found.addresses[0]
    timeouts = {"socket_timeout": 10, "socket_connect_timeout": 5}
    options: dict[str, Any] = {"global_keyprefix": KEY_PREFIX, **timeouts}
    login = {name: first[name] for name in ("username", "password") if first.get(name)}
    words = (quote(login.get(name, ""), safe="") for name in ("username", "password"))
    prefix, database = ":".join(words) + "@" if login else "", first.get("db", 0)
    if "path" in first:
        path = quote(first["path"])
        return f"redis+socket://{prefix}{path}?virtual_host={database}", options, None
    tls = None
    if found.over_tls:
        # Left to itself, Kombu would not verify the certificate.
        tls = {name: first[name] for name in _TLS_FILES if name in first} | {
            "ssl_cert_reqs": ssl.CERT_REQUIRED,
            "ssl_check_hostname": True,
        }
    if found.is_cluster:
        options |= {"global_keyprefix": CLUSTER_KEY_PREFIX, "cluster_url": url}
    if not service:
        return f"redis://{prefix}{_address(first)}/{database}", options, tls
    options["master_name"] = service
    options["sentinel_kwargs"] = {**login, **({"ssl": True, **tls} if tls else {}), **timeouts}
    urls = (f"sentinel://{prefix}{_address(server)}/{database}" for server in servers)
    return ";".join(urls), options, tls


def _address(server: dict[str, Any]) -> str:
    host = server.get("host", "localhost")
    return f"{f'[{host}]' if ':' in host else host}:{server.get('port', 6379)}"
