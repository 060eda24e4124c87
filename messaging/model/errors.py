"""Errors that the engine's parts tell apart. To a client each is the JMS error that it extends."""

from registry.definitions import Kind
from waypost.errors import IllegalState, InvalidDestination, ResourceAllocation


class Missing(InvalidDestination):
    """No destination has this physical name. It may yet be created (NAME-14)."""

    code = InvalidDestination.code

    def __init__(self, kind: Kind, name: str) -> None:
        super().__init__(f'There is no {kind} "{name}".')
        self.kind, self.name = kind, name


class IsRequest(InvalidDestination):
    """A message is for the broker itself, which has to answer it before the send can be made."""

    code = InvalidDestination.code


class NotHeld(IllegalState):
    """A delivery has gone to someone else, or a message is no longer where it was (ACK-14)."""

    code = IllegalState.code

    def __init__(self) -> None:
        super().__init__("The message was taken back, and may have gone to another consumer.")


class NoRoom(ResourceAllocation):
    """A refusal for the broker's own reasons: the same send may succeed later (ACK-15)."""

    code = ResourceAllocation.code


class Outrun(NoRoom):
    """Senders have outrun the spool, or the measuring of a quota. They should wait a moment."""

    code = ResourceAllocation.code


class DatabaseFailed(NoRoom):
    """The registry's database did not answer."""

    code = ResourceAllocation.code


class SpoolFailed(NoRoom):
    """The spool cannot be read or written at present. Nothing in it is known to be damaged."""

    code = ResourceAllocation.code


class ShardAway(NoRoom):
    """A shard of the store does not answer, though others do. Nothing was done."""

    code = ResourceAllocation.code
