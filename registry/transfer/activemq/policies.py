"""The policy entries and the redelivery plugin of an `activemq.xml`, as policies."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from registry import patterns
from registry.definitions import COMPANIONS
from registry.models.destinations import DEFAULT_VALUES
from registry.transfer.activemq.destinations import KINDS, item_of, patterns_of, physical_names
from registry.transfer.activemq.elements import Element
from registry.transfer.document import Document
from waypost.errors import IllegalArgument

Settings = dict[str, Any]

_LONGEST_DELAY_MS = 86_400_000  # where ActiveMQ's back-off has no end
_MOST_ENTRIES = 2000


@dataclass
class _Entry:
    kind: str
    pattern: str
    element: Element
    settings: Settings = field(default_factory=dict)
    affixes: tuple[str, str] | None = None  # that make a dead-letter queue's name

    def burial(self, queue: str) -> Settings:
        """In ActiveMQ, expired messages are dead letters too, unless they are dropped."""
        names = ["dead_letter_queue"] if self.settings.get("drop_expired") else COMPANIONS
        return dict.fromkeys(names, queue)


def read(document: Document, broker: Element) -> None:
    entries: dict[tuple[str, str], _Entry] = {}
    for element, covered in _entries(broker, "destinationPolicy", "policyMap", tag="policyEntry"):
        for kind, pattern in covered:
            entries[kind, pattern] = _read_entry(document, _Entry(kind, pattern, element))
    if len(entries) > _MOST_ENTRIES:
        raise IllegalArgument(f"The file may have {_MOST_ENTRIES:,} policy entries.")
    in_order = sorted(entries.values(), key=lambda entry: patterns.specificity(entry.pattern))
    _name_dead_letter_queues(document, in_order)
    for place, entry in enumerate(in_order):
        # ActiveMQ takes all from one entry, whereas a policy here adds to the wider ones.
        hidden = {
            setting: DEFAULT_VALUES[setting]
            for wider in in_order[:place]
            if wider.settings and wider.kind == entry.kind
            if patterns.overlap(wider.pattern, entry.pattern)
            for setting in wider.settings
        }
        _put(document, entry.kind, entry.pattern, entry.element, hidden | entry.settings)
    with suppress(IllegalArgument):  # It is then listed as not kept.
        if (span_ms := broker.number("offlineDurableSubscriberTimeout", -1)) > 0:
            _put(document, "topic", ">", broker, {"unused_subscription_ms": span_ms})
    for plugin in broker.all("plugins", "redeliveryPlugin"):
        _read_redelivery(document, plugin)


def _put(document: Document, kind: str, pattern: str, element: Element, values: Settings) -> None:
    if values:
        item_of(document, "policy", f"{kind}://{pattern}", element).values |= values


def _entries(
    holder: Element, *path: str, tag: str
) -> Iterator[tuple[Element, list[tuple[str, str]]]]:
    """Each entry of one of ActiveMQ's maps, with its kinds and patterns. The default is first."""
    for element in holder.all(*path, "defaultEntry", tag):
        yield element, [(kind, patterns.EVERYTHING) for kind in KINDS]
    entries = tag.removesuffix("Entry") + "Entries"
    for element in holder.all(*path, entries, tag):
        covered = []
        with element.attempt():
            covered = patterns_of(element)
        yield element, covered


def _read_entry(document: Document, entry: _Entry) -> _Entry:
    element = entry.element
    element.take_if("prioritizedMessages", "true")
    if entry.kind == "queue" and element.take_if("allConsumersExclusiveByDefault", "true"):
        entry.settings["exclusive"] = True
    for kind in ("shared", "individual"):
        for strategy in element.all("deadLetterStrategy", f"{kind}DeadLetterStrategy"):
            with strategy.attempt():
                _read_dead_letters(document, entry, strategy)
    for kind in ("no", "lastImage", "fixedCount", "timed") if entry.kind == "topic" else ():
        for policy in element.all(
            "subscriptionRecoveryPolicy", f"{kind}SubscriptionRecoveryPolicy"
        ):
            with policy.attempt():
                entry.settings |= _history(kind, policy)
    return entry


def _history(kind: str, policy: Element) -> Settings:
    if kind == "timed":
        return {"retain_ms": max(policy.number("recoverDuration", 60_000), 0)}
    if kind == "fixedCount":
        return {"retain_count": max(policy.number("maximumSize", 100), 0)}
    return {"retain_count": 1} if kind == "lastImage" else {}


def _read_dead_letters(document: Document, entry: _Entry, strategy: Element) -> None:
    strategy.take_if("processNonPersistent", "true")
    drops = {} if strategy.flag("processExpired", default=True) else {"drop_expired": True}
    if strategy.tag == "sharedDeadLetterStrategy":
        named = [n for q in strategy.all("deadLetterQueue", "queue") for n in physical_names(q)]
        if named[1:] or strategy.peek("deadLetterQueue", "topic"):
            raise IllegalArgument("dead letters go to one queue.")
        queue = item_of(document, "queue", named[0] if named else "ActiveMQ.DLQ", strategy).name
        entry.settings |= drops
        entry.settings |= entry.burial(queue)
        return
    by_kind = {
        kind: (
            strategy.flag(f"useQueueFor{kind.title()}Messages", default=True),
            strategy.take(f"{kind}Prefix", f"ActiveMQ.DLQ.{kind.title()}."),
            strategy.take(f"{kind}Suffix"),
        )
        for kind in KINDS
    }
    uses_a_queue, prefix, suffix = by_kind[entry.kind]
    if not uses_a_queue:
        raise IllegalArgument("dead letters go to a queue.")
    patterns.check_physical_name(f"{prefix}a{suffix}")
    entry.settings |= drops
    if not patterns.is_wildcard(entry.pattern):
        patterns.check_physical_name(queue := prefix + entry.pattern + suffix)
        entry.settings |= entry.burial(queue)
        return
    if (prefix, suffix) != (COMPANIONS["dead_letter_queue"], ""):
        entry.affixes = prefix, suffix
        strategy.remarks.append(
            f"Only the {entry.kind}s that this file names use {prefix}<name>{suffix}. Any other "
            "uses DLQ.<name>, and EXPIRED.<name> for expired messages."
        )
    elif not drops:
        strategy.remarks.append("Expired messages go to EXPIRED.<name>, not to DLQ.<name>.")


def _name_dead_letter_queues(document: Document, in_order: list[_Entry]) -> None:
    """A policy can name only one queue, so each destination gets a setting of its own."""
    for kind in KINDS if any(entry.affixes for entry in in_order) else ():
        own = [entry for entry in reversed(in_order) if entry.kind == kind]
        for name, item in document.items.get(kind, {}).items():
            entry = next((each for each in own if patterns.matches(each.pattern, name)), None)
            if entry and entry.affixes and not patterns.is_wildcard(name):
                item.values |= entry.burial(name.join(entry.affixes))


def _read_redelivery(document: Document, plugin: Element) -> None:
    plugin.take_if("fallbackToDeadLetter", "true")
    plugin.take_if("sendToDlqIfMaxRetriesExceeded", "true")
    plugin.remarks.append(
        "These count what comes back to the broker. When a Java client's own RedeliveryPolicy is "
        "used up, the message is a dead letter at once, so give that the same values."
    )
    maps = ("redeliveryPolicyMap", "redeliveryPolicyMap")
    for policy, covered in _entries(plugin, *maps, tag="redeliveryPolicy"):
        with policy.attempt():
            settings = _redelivery(policy) if covered else {}
            for kind, pattern in covered:
                _put(document, kind, pattern, policy, settings)


def _redelivery(policy: Element) -> Settings:
    most = policy.number("maximumRedeliveries", 6)
    first_ms = policy.number("initialRedeliveryDelay", 1000)
    later_ms = policy.number("redeliveryDelay", 1000)
    longest_ms = policy.number("maximumRedeliveryDelay", -1)
    if policy.flag("useExponentialBackOff", default=False):
        first_ms = first_ms or later_ms
        longest_ms = _LONGEST_DELAY_MS if longest_ms < 0 else longest_ms
        if policy.take("backOffMultiplier", "5").strip() not in ("2", "2.0"):
            policy.remarks.append("The delay doubles each time, whatever backOffMultiplier is.")
    else:
        first_ms = longest_ms = later_ms
    return {
        "max_deliveries": max(most + 1, 0),
        "redelivery_delay_ms": max(first_ms, 0),
        "redelivery_max_delay_ms": max(longest_ms, 0),
    }
