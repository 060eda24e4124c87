"""The options of the message routes. Spans of time are in seconds."""

import math
from typing import Any, get_args

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.serializers import BooleanField, CharField, ChoiceField, IntegerField

from messaging.api.outputs import message_fields
from messaging.operations import documents
from messaging.operations.backlogs import AddressKind
from messaging.operations.observe import series
from messaging.operations.observe.figures import Order
from messaging.operations.observe.search import STATES, Filter
from messaging.operations.repair import actions
from messaging.operations.repair.selections import Selection
from registry.api.serializers import Strict
from waypost.model.destinations import Destination, parse_destination

_KIND_HELP = "`name` looks the name up; `queue` and `topic` take it as a physical name"


def _finite(value: float) -> None:
    if not math.isfinite(value):
        raise serializers.ValidationError("Give a number.")


def _seconds(most: float, least: float = 0, **options: Any) -> serializers.FloatField:
    return serializers.FloatField(min_value=least, max_value=most, validators=[_finite], **options)


def _text(help_text: str = "") -> CharField:
    return CharField(default="", allow_blank=True, trim_whitespace=False, help_text=help_text)


class Address(Strict):
    kind = ChoiceField(
        get_args(AddressKind),
        default="name",
        help_text=f"{_KIND_HELP}; `subscription` as an id; `consumed` as a queue's, for the "
        "consumed messages that it keeps.",
    )


class _Destination(Strict):
    kind = ChoiceField(
        ["name", "queue", "topic", "temp-queue", "temp-topic"],
        default="name",
        help_text=f"{_KIND_HELP}, which may be composite.",
    )


def destination(name: str, options: dict[str, Any]) -> Destination:
    return parse_destination(f"{options.pop('kind')}://{name}")


def _as_in_a_message(name: str, field: type[Any], **options: Any) -> Any:
    """An option that `Document` checks. The schema shows the limits that it will be held to."""
    limits = message_fields()[name]
    limits.pop("default", None)
    return extend_schema_field(limits)(type(field.__name__, (field,), {}))(
        required=False, **options
    )


class Send(_Destination):
    properties = _as_in_a_message(
        "properties",
        serializers.JSONField,
        binary=True,
        help_text='A JSON object, such as {"count": 3}. `property.region=eu` sets one string.',
    )
    priority = _as_in_a_message(
        "priority", IntegerField, help_text="From 0 to 9. The default is 4."
    )
    persistent = BooleanField(required=False)
    ttl = _as_in_a_message("ttl", serializers.FloatField, help_text="Seconds until it expires.")
    delay = _as_in_a_message(
        "delay", serializers.FloatField, help_text="Seconds until it is delivered."
    )
    correlation_id = CharField(required=False, trim_whitespace=False)
    reply_to = CharField(required=False, help_text="Such as queue://replies or name://jms/replies.")
    type = CharField(required=False, trim_whitespace=False, help_text="JMSType.")
    body_type = ChoiceField(
        get_args(documents.BodyName), required=False, help_text="By default from the Content-Type."
    )


class Ask(Send):
    timeout = _seconds(300, default=30, help_text="Seconds to wait for the reply.")


class Renew(Strict):
    lease = _seconds(
        3600, 0.1, default=30, help_text="Seconds until the message returns by itself."
    )


class Receive(Renew, _Destination):
    wait = _seconds(300, default=0, help_text="Seconds to wait for a message.")
    selector = _text()
    subscription = _text("On a topic: the durable subscription to receive from, made if need be.")
    client_id = _text("With it the subscription is unshared, unless `shared` is set.")
    shared = BooleanField(required=False)
    no_local = BooleanField(default=False)
    replay = BooleanField(default=False, help_text="A new subscription starts with the history.")


class Reject(Strict):
    reason = _text("Kept with the message if it becomes a dead letter.")


class Nack(Reject):
    delay = _seconds(10**9, required=False, help_text="By default the destination's back-off.")


class Matching(Address):
    selector = _text()
    id = _text("A message id.")
    correlation_id = _text()
    origin = _text("Of a dead letter, as `causes` gives it.")
    cause = _text("Of a dead letter, as `causes` gives it.")
    text = _text("Found anywhere in the body, in any case.")


def filter_of(options: dict[str, Any]) -> Filter:
    return Filter(**{name: options[name] for name in Filter.__struct_fields__})


class Browse(Matching):
    state = ChoiceField(STATES, default="ready")
    cursor = _text("From the page before.")
    position = IntegerField(
        min_value=0, max_value=10**12, default=0, help_text="Start at this ready message."
    )
    limit = IntegerField(min_value=1, max_value=1000, default=100)


class Selecting(Matching):
    state = ChoiceField(STATES, required=False, help_text="By default all that the call can take.")
    since_ms = IntegerField(
        min_value=0, max_value=10**15, default=0, help_text="Stored or consumed since."
    )
    until_ms = IntegerField(
        min_value=0, max_value=10**15, default=0, help_text="Stored or consumed until."
    )


def selection_of(options: dict[str, Any], states: tuple[Any, ...]) -> Selection:
    tickets = options.get("tickets")
    return Selection(
        only=filter_of(options),
        states=(options["state"],) if "state" in options else states,
        tickets=None if tickets is None else tuple(tickets),
        since_ms=options["since_ms"],
        until_ms=options["until_ms"],
    )


class Wait(Strict):
    wait = _seconds(300, default=0, help_text="Seconds to wait for the job to end.")


class _Starting(Selecting):
    tickets = serializers.ListField(child=CharField(), required=False, help_text="Only these.")
    dry_run = BooleanField(default=False, help_text="Only count the messages.")
    wait = _seconds(300, default=60, help_text="Seconds to wait for the job to end.")

    def get_fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = super().get_fields()
        # A script's unset variable must not mean every message. To JMS an empty selector does.
        for name in Filter.__struct_fields__:
            if name != "selector":
                fields[name].allow_blank = False
                fields[name].error_messages["blank"] = (
                    "This is empty. Leave it out to choose every message."
                )
        return fields


class Purge(_Starting):
    for_good = BooleanField(default=False, help_text="Free the memory now, with no undo.")


class Repair(_Starting):
    action = ChoiceField(list(map(str, actions.ON_MESSAGES)))
    to = _text("For move and copy: a bound name, or such as queue://orders.")


@extend_schema_field(
    {"type": "object", "properties": message_fields(), "additionalProperties": False}
)
class _Changes(serializers.DictField):
    """Some fields of a message. `documents.edit` checks them."""


class Resend(Address):
    ticket = CharField()
    changes = _Changes(default=dict, help_text="The fields of the message to replace.")
    to = _text("By default where it is, or where a dead letter failed.")
    keep = BooleanField(default=False, help_text="Leave the original in place.")


class Import(Address, Wait):
    dry_run = BooleanField(default=False, help_text="Only check the file.")
    first_line = IntegerField(min_value=1, default=1, help_text="For a file sent in parts.")


class Deletion(Strict):
    messages = IntegerField(
        min_value=0, max_value=10**12, required=False, help_text="Refuse if it holds more."
    )


class Hunt(Strict):
    id = CharField()
    cursor = _text("From the answer before.")


class Trace(Strict):
    key = CharField(
        max_length=1000,
        help_text="A message id, correlation id, group, trace id, or a `trace_property`'s value.",
    )


class Scope(Strict):
    start = _text("A bound name, or such as queue://orders: only what leads to it and from it.")
    team = _text("Only this team's destinations, and what leads to them and from them.")


class Tail(Address):
    selector = _text()
    seconds = _seconds(3600, default=60, help_text="How long to watch.")


class Listing(Strict):
    kind = ChoiceField(["queue", "topic"], required=False)
    order = ChoiceField(get_args(Order), default="name")
    text = _text("Part of a physical or bound name.")


class Span(Address):
    span = ChoiceField(list(series.SPANS), default="1h")
