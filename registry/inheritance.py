"""What a destination inherits from the policies that match its name."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from registry import patterns
from registry.definitions import COMPANIONS

Policy = tuple[str, Mapping[str, Any]]  # a pattern, and settings as they are stored

_ONLY = {
    "queue": ("exclusive", "last_value_property", "subscribes_to", "keep_consumed_ms"),
    "topic": ("retain_count", "retain_ms", "unused_subscription_ms"),
}
_SHARED = (
    "paused", "max_depth", "max_bytes", "when_full", "full_wait_ms", "max_deliveries",
    "redelivery_delay_ms", "redelivery_max_delay_ms", "dead_letter_queue", "expiry_queue",
    "drop_expired", "forward_to", "alert_depth", "alert_age_ms", "alert_stuck_ms", "shard_key",
    "trace_property",
)  # fmt: skip
SETTINGS: dict[str, tuple[str, ...]] = {kind: (*_SHARED, *its) for kind, its in _ONLY.items()}
EVERY_SETTING = (*_SHARED, *_ONLY["queue"], *_ONLY["topic"])


@dataclass(frozen=True)
class Policies:
    in_order: Sequence[Policy] = ()  # the most specific last

    @classmethod
    def of(cls, policies: Iterable[Policy]) -> "Policies":
        return cls(tuple(sorted(policies, key=lambda policy: patterns.specificity(policy[0]))))

    def __bool__(self) -> bool:
        return bool(self.in_order)

    def sources(self, kind: str, name: str) -> dict[str, tuple[str, Any]]:
        """For each setting that a policy gives, the most specific one's pattern and value."""
        return {
            setting: (pattern, value)
            for pattern, settings in self.in_order
            if patterns.covers(pattern, kind, name)
            for setting, value in settings.items()
            if setting in SETTINGS[kind]
            # A pattern may well match the dead-letter queue that it names.
            and not (setting in COMPANIONS and (kind, name) == ("queue", value))
        }

    def values(self, kind: str, name: str) -> dict[str, Any]:
        return {setting: value for setting, (_, value) in self.sources(kind, name).items()}
