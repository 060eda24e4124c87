"""Conventions of ActiveMQ that its OpenWire and STOMP clients share."""

from waypost.errors import UnsupportedOperation
from waypost.model.destinations import Destination

ADVISORY_PREFIX = "ActiveMQ.Advisory."


def refuse_advisories(destination: Destination) -> None:
    """A consumer of one of ActiveMQ's advisory topics would otherwise wait for ever."""
    if ADVISORY_PREFIX in destination.name:
        raise UnsupportedOperation(f"Waypost does not publish {destination.name}.")
