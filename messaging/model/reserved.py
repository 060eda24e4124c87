"""The destinations by which ActiveMQ's programs talk to the broker itself."""

from waypost.model.destinations import Destination, Queue, Topic

ADVISORY = "ActiveMQ.Advisory."
STATISTICS = "ActiveMQ.Statistics."
SCHEDULER = "ActiveMQ.Scheduler.Management"


def is_request(address: Destination) -> bool:
    """Whether the broker answers what is sent there, and stores none of it."""
    name = address.name
    return isinstance(address, Queue | Topic) and (name.startswith(STATISTICS) or name == SCHEDULER)


def is_advisory(address: Destination) -> bool:
    return isinstance(address, Topic) and ADVISORY in address.name
