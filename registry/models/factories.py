"""Connection factories: how a client reaches the broker, as an operator decides it."""

import math
import re
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError
from django.core.validators import (
    MaxValueValidator,
    MinValueValidator,
    ProhibitNullCharactersValidator,
)
from django.db import models

from registry import patterns
from registry.models.base import Administered, validate_physical_name

SETTINGS = (
    "domain",
    "transport",
    "endpoints",
    "openwire_url",
    "amqp_url",
    "stomp_url",
    "client_id",
    "prefetch",
    "prefetch_bytes",
    "connect_timeout",
    "reconnect_timeout",
    "heartbeat",
)
_SCHEMES = {"websocket": ("ws", "wss"), "tcp": ("tcp", "tls")}
_URL = re.compile(r"[A-Za-z][\w+:.-]*:(//[^\s/]\S*|\(\S(, |\S)*\)\S*)")


def validate_finite(value: float) -> None:
    if not math.isfinite(value):
        raise ValidationError("Give a number.")


def validate_no_login(url: str) -> None:
    if "@" in url or "password" in url.lower() or patterns.UNPRINTABLE.search(url):
        raise ValidationError("Give an address without a login: every lookup returns it.")
    if not _URL.fullmatch(url):
        raise ValidationError("Give a URL, such as tcp://host:61616 or failover:(tcp://a:61616).")


def _seconds(
    default: float, least: float, most: float, text: str
) -> "models.FloatField[float, float]":
    limits = [validate_finite, MinValueValidator(least), MaxValueValidator(most)]
    return models.FloatField(default=default, validators=limits, help_text=text)  # type: ignore[arg-type]


class ConnectionFactory(Administered):
    name = models.CharField(
        max_length=patterns.MAX_NAME_LENGTH, unique=True, validators=[validate_physical_name]
    )
    description = models.CharField(
        max_length=500, blank=True, validators=[ProhibitNullCharactersValidator()]
    )
    domain = models.CharField(
        max_length=5,
        default="both",
        choices=[("both", "Queues and topics"), ("queue", "Queues"), ("topic", "Topics")],
    )
    transport = models.CharField(
        max_length=9,
        default="websocket",
        choices=[("websocket", "WebSocket, on the HTTP port"), ("tcp", "TCP, which is faster")],
        help_text="What the Python client uses.",
    )
    endpoints = models.JSONField(
        default=list,
        blank=True,
        help_text="Addresses for that transport. Empty means every live node.",
    )
    openwire_url = models.CharField(
        "OpenWire URL",
        max_length=1000,
        blank=True,
        validators=[validate_no_login],
        help_text="The broker URL for ActiveMQ's Java client. Empty means every live node.",
    )
    amqp_url = models.CharField(
        "AMQP URL",
        max_length=1000,
        blank=True,
        validators=[validate_no_login],
        help_text="As Qpid JMS writes it. Empty means every live node.",
    )
    stomp_url = models.CharField(
        "STOMP URL",
        max_length=1000,
        blank=True,
        validators=[validate_no_login],
        help_text="Empty means the node that answered the lookup.",
    )
    client_id = models.CharField(
        max_length=255,
        blank=True,
        validators=[ProhibitNullCharactersValidator()],
        help_text="Set on each connection. Only one connection at a time can hold it.",
    )
    prefetch = models.PositiveIntegerField(
        default=1000,
        validators=[MaxValueValidator(65535)],
        help_text="Messages that a consumer buffers. 0 pulls on demand.",
    )
    prefetch_bytes = models.PositiveIntegerField(
        default=8 * 1024 * 1024,
        validators=[MinValueValidator(1), MaxValueValidator(1024**3)],
        help_text="Bytes that a consumer buffers. One message always fits.",
    )
    connect_timeout = _seconds(10, 0.1, 3600, "Seconds to wait for a connection.")
    reconnect_timeout = _seconds(60, 0, 3600, "Seconds to keep trying after a lost connection.")
    heartbeat = _seconds(5, 0.1, 3600, "Seconds between heart-beats.")

    class Meta:
        ordering = ["name"]
        verbose_name_plural = "connection factories"

    @property
    def catalog_key(self) -> str:
        return str(self.pk)

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        self.endpoints = self.endpoints or []
        schemes = _SCHEMES.get(self.transport)
        if not isinstance(self.endpoints, list):
            raise ValidationError({"endpoints": "Give a list of addresses."})
        for url in self.endpoints:
            if schemes and not _is_endpoint(url, schemes):
                forms = " or ".join(f"{scheme}://host:port" for scheme in schemes)
                raise ValidationError(
                    {"endpoints": f"Over {self.transport}, each is {forms}, without a login."}
                )


def _is_endpoint(url: object, schemes: tuple[str, ...]) -> bool:
    if not isinstance(url, str) or "@" in url or "?" in url or patterns.UNPRINTABLE.search(url):
        return False
    try:
        parts = urlsplit(url)
        has_port = bool(parts.port) or parts.scheme.startswith("ws")
    except ValueError:
        return False
    return parts.scheme in schemes and bool(parts.hostname) and has_port
