"""Stops messages from going round in circles.

Each bridge adds two marks to a message: its own, and that of the place where it took the message.
No message crosses one bridge twice, and a topic's is not sent to where it has been. The marks count
only beside the id that they were made for, since programs copy properties to new messages.
"""

from functools import lru_cache

from messaging.model import tickets
from registry import patterns
from registry.definitions import BridgeDefinition
from waypost.envelope import Envelope
from waypost.model.destinations import Destination, Topic
from waypost.selectors import CONVERTING

_MARKS, _MARKED_ID = "WaypostBridges", "WaypostBridgedId"
_MOST_MARKS = 200


@lru_cache(maxsize=1024)
def _mark(*of: object) -> str:
    return tickets.digest(" ".join(map(str, of)))[:12]


class Loops:
    def __init__(self, bridge: BridgeDefinition) -> None:
        self._bridge = bridge
        # One that has been paused and resumed is another, so that messages can be fetched back.
        self._own = _mark(bridge.uid, bridge.since_ms)

    def selector(self) -> str:
        """A queue's message must not be dropped, so one that comes round again is left there.

        A subscription's selector stays as it is given, since a change would empty it.
        """
        given = self._bridge.selector
        if isinstance(self._bridge.source, Topic):
            return given
        is_new = (
            f"{_MARKS} IS NULL OR {_MARKED_ID} <> JMSMessageID OR {_MARKS} NOT LIKE '%{self._own}%'"
        )
        prefix = CONVERTING * given.startswith(CONVERTING)
        return f"{prefix}({given.removeprefix(prefix)}) AND ({is_new})" if given else is_new

    def readdress(self, message: Envelope, source: Destination, here: str, there: str) -> bool:
        """Mark a message from `source` on the broker `here`, and address it for `there`.

        Returns False if it is not to go.
        """
        properties, asked = message.properties, self._bridge.source
        # The other side goes on with the name that it knows, after a rename on this one.
        target = self._bridge.target or (source if patterns.is_wildcard(asked.name) else asked)
        is_marked = properties.get(_MARKED_ID) == message.id
        marks = str(properties.get(_MARKS, "")).split() if is_marked else []
        has_crossed, marks = self._own in marks, [*marks, _mark(here, source), self._own]
        if isinstance(source, Topic) and (has_crossed or _mark(there, target) in marks):
            return False
        message.destination = target
        properties[_MARKS], properties[_MARKED_ID] = " ".join(marks[-_MOST_MARKS:]), message.id
        return True
