"""A destination's settings as people read them."""

from typing import Any

from messaging.operations import wording
from registry.definitions import COMPANIONS
from registry.forms.fields import label_of
from registry.inheritance import Policies
from registry.models import Destination

GROUPS = {
    "Delivery": (
        "paused", "exclusive", "last_value_property", "retain_count", "retain_ms",
        "unused_subscription_ms",
    ),
    "Limits": ("max_depth", "max_bytes", "when_full", "full_wait_ms"),
    "Failures and expiry": (
        "max_deliveries", "dead_letter_queue", "redelivery_delay_ms", "redelivery_max_delay_ms",
        "expiry_queue", "drop_expired",
    ),
    "Routing": ("forward_to", "subscribes_to", "shard_key"),
    "Timeline": ("trace_property", "keep_consumed_ms"),
    "Thresholds": ("alert_depth", "alert_age_ms", "alert_stuck_ms"),
}  # fmt: skip


def spelt(setting: str, value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        routes = (
            f"{r['kind']}://{r['name']}" + (f" where {r['selector']}" if r["selector"] else "")
            for r in value
        )
        return "; ".join(routes) or "none"
    if not value:
        is_time = setting in ("unused_subscription_ms", "alert_stuck_ms")
        return "no limit" if setting.startswith("max_") else "never" if is_time else "none"
    if isinstance(value, int):
        if setting.endswith("_ms"):
            return wording.duration(value)
        return wording.size(value) if "bytes" in setting else f"{value:,}"
    return str(value)


def in_groups(row: Destination, policies: Policies) -> dict[str, list[tuple[str, str, str]]]:
    """Each setting's label, value and source."""
    values, sources = row.in_effect(policies), row.sources(policies)
    values |= {setting: row.definition(policies).companion(setting) for setting in COMPANIONS}
    values["when_full"] = Destination(when_full=values["when_full"]).get_when_full_display()
    columns = {column.name: column for column in row._meta.concrete_fields}
    return {
        heading: [
            (label_of(columns[name]), spelt(name, values[name]), sources.get(name, "default"))
            for name in names
            if name in values
        ]
        for heading, names in GROUPS.items()
    }
