"""A lane is one line of waiting messages: a queue's, a subscription's, or a topic's history.

A queue may have a second, for the consumed messages that it keeps. A queue or a topic may have one
for its schedules: the repeating messages that wait for their next firing.
Its name is a letter for its kind, and then an id that no rename changes.
"""

from registry.definitions import Definition

QUEUE = "q"
ADVISORIES = "a"  # stands for the lane of messages that are never stored


def of_queue(uid: str) -> str:
    return QUEUE + uid


def of_subscription(uid: str) -> str:
    return "s" + uid


def of_history(topic_uid: str) -> str:
    return "h" + topic_uid


def of_consumed(queue_uid: str) -> str:
    return "k" + queue_uid


def of_schedules(uid: str) -> str:
    return "j" + uid


def of_destination(definition: Definition) -> str:
    """A queue's lane, or a topic's history, whose `sent` counts all that was published."""
    return (of_queue if definition.kind == "queue" else of_history)(definition.uid)


def is_queue(lane: str) -> bool:
    return lane[0] == QUEUE


def is_history(lane: str) -> bool:
    return lane[0] == "h"


def is_consumed(lane: str) -> bool:
    return lane[0] == "k"


def is_schedules(lane: str) -> bool:
    return lane[0] == "j"


def log_owner(lane: str) -> str:
    """The queue's lane whose log it uses. Empty for the log that all topics of a shard share."""
    return lane if lane[0] == QUEUE else QUEUE + lane[1:] if lane[0] == "k" else ""


def is_listed(lane: str) -> bool:
    """Whether it lasts as long as an entry of the directory: a subscription's, or a temporary's."""
    return lane[0] == "s" or "." in lane


def uid(lane: str) -> str:
    return lane[1:]
