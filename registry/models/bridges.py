"""Bridges to other brokers."""

import ssl

from django.core.exceptions import ValidationError
from django.core.validators import ProhibitNullCharactersValidator
from django.db import models

from registry import bridge_urls, patterns
from registry.definitions import BridgeDefinition
from registry.models.base import Running, in_field, text
from waypost.model.destinations import Queue, Topic, parse_destination
from waypost.selectors import compile_selector

SETTINGS = (
    "url", "direction", "from", "to", "subscription", "selector", "user", "password", "certificate",
    "paused",
)  # fmt: skip
_SUBSCRIPTION = "subscription://"


class Bridge(Running):
    RESTARTED_BY = ("url", "direction", "from", "to")

    url = text(
        "other broker",
        2000,
        "Its OpenWire address, such as tcp://old.example.com:61616.",
        blank=False,
    )
    direction = models.CharField(
        max_length=3,
        default="in",
        choices=[("in", "In: from the other broker to this one"), ("out", "Out: from this one")],
    )
    to = text(
        "to",
        600,
        "A queue or a topic. Empty keeps each message's own. Inbound, also subscription://client-id:name.",
    )
    subscription = text(
        "subscription",
        500,
        "To read a topic by a durable subscription that exists: client-id:name. Give it the very "
        "topic and selector that it has, or the other broker empties it.",
    )
    selector = text("selector", 8000, "Only the messages that match, such as region = 'eu'.")
    user = text("user", 200, "The login at the other broker.")
    password = text("password", 2000)
    certificate = models.TextField(
        blank=True,
        max_length=100_000,
        validators=[ProhibitNullCharactersValidator()],
        help_text="For ssl://, as PEM: the certificates to trust in place of the system's.",
    )

    def clean(self) -> None:
        with in_field("url"):
            has_tls = all(each.has_tls for each in bridge_urls.endpoints(self.url))
        with in_field("from"):
            source = _address(getattr(self, "from"), Queue)
        with in_field("to"):
            self._check_target(source)
        with in_field("subscription"):
            self._check_subscription(source)
        with in_field("selector"):
            compile_selector(self.selector)
        with in_field("certificate"):
            self._check_certificate(has_tls)

    def definition(self) -> BridgeDefinition:
        source, into = _address(getattr(self, "from"), Queue), self.to.startswith(_SUBSCRIPTION)
        target = _address(self.to, type(source)) if self.to and not into else None
        return BridgeDefinition(
            self.uid, self.name, self.url, self.since_ms, source,
            target=None if target and patterns.is_wildcard(target.name) else target,
            into_subscription=_split(self.to.removeprefix(_SUBSCRIPTION)) if into else None,
            is_outbound=self.direction == "out",
            subscription=_split(self.subscription) if self.subscription else None,
            selector=self.selector.strip(), user=self.user, password=self.password,
            certificate=self.certificate, paused=self.paused,
        )  # fmt: skip

    def _check_target(self, source: Queue | Topic) -> None:
        if self.to.startswith(_SUBSCRIPTION):
            if self.direction == "out" or isinstance(source, Queue):
                raise ValidationError(
                    "Only an inbound bridge from a topic can fill a subscription."
                )
            if not _split(self.to.removeprefix(_SUBSCRIPTION))[1]:
                raise ValidationError(f"Give {_SUBSCRIPTION}client-id:name.")
        elif self.to and (target := _address(self.to, type(source))) != source:
            patterns.check_physical_name(target.name)

    def _check_subscription(self, source: Queue | Topic) -> None:
        client_id, name = _split(self.subscription)
        if self.subscription and isinstance(source, Queue):
            raise ValidationError("Only a topic is read by a subscription.")
        if self.subscription and not (name and (client_id or self.direction == "out")):
            raise ValidationError("Give client-id:name.")

    def _check_certificate(self, has_tls: bool) -> None:
        if self.certificate and not has_tls:
            raise ValidationError("A certificate is of use only with ssl://.")
        try:
            if self.certificate:
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(
                    cadata=self.certificate
                )
        except (ssl.SSLError, TypeError, ValueError):
            raise ValidationError("This is not a certificate in PEM.") from None


# Files and the API call it so, and Python allows that name only here.
Bridge.add_to_class(
    "from",
    text("from", 300, "Such as queue://orders, queue://orders.> or topic://prices.", blank=False),
)


def _address(given: str, default: type[Queue | Topic]) -> Queue | Topic:
    found = parse_destination(given, default)
    if not isinstance(found, Queue | Topic):
        raise ValidationError("Give a queue or a topic by its physical name.")
    patterns.check_pattern(found.name)
    if found.name.startswith("ActiveMQ.Advisory."):
        raise ValidationError("Advisories are each broker's own, and cannot be bridged.")
    return found


def _split(subscription: str) -> tuple[str, str]:
    client_id, _, name = subscription.rpartition(":")
    return client_id, name
