"""WAYPOST_REDIS_URL, as Celery wants it spelled."""

import ssl
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

_TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")


def celery_broker(url: str) -> tuple[str, dict[str, Any], dict[str, Any] | None]:
    """The broker URL, its transport options and its TLS options."""
    parts = urlsplit(url)
    query = dict(parse_qsl(parts.query))
    timeouts = {"socket_timeout": 10, "socket_connect_timeout": 5}
    options: dict[str, Any] = {"global_keyprefix": "waypost-celery:", **timeouts}
    tls = None
    if parts.scheme in ("rediss", "sentinels"):
        # Left to itself, Kombu would not verify the certificate.
        tls = {name: query[name] for name in _TLS_FILES if name in query} | {
            "ssl_cert_reqs": ssl.CERT_REQUIRED,
            "ssl_check_hostname": True,
        }
    if parts.scheme == "unix":
        database = query.get("db", "0")
        return f"redis+socket://{parts.netloc}{parts.path}?virtual_host={database}", options, None
    if not parts.scheme.startswith("sentinel"):
        database = query.get("db") or parts.path.strip("/")
        return f"redis://{parts.netloc}/{database}", options, tls
    login, at, hosts = parts.netloc.rpartition("@")
    options["master_name"], _, database = parts.path.strip("/").partition("/")
    given = {"username": parts.username, "password": parts.password}
    options["sentinel_kwargs"] = {
        **{key: unquote(value) for key, value in given.items() if value},
        **({"ssl": True, **tls} if tls else {}),
        **timeouts,
    }
    urls = (f"sentinel://{login}{at}{host}/{database}" for host in hosts.split(","))
    return ";".join(urls), options, tls
