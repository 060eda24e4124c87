"""What a program is to reach."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from waypost.model.destinations import Destination

OWN = "JMSCorrelationID = 'hello'"  # the selector by which it takes no message but its own


@dataclass(frozen=True, slots=True)
class Target:
    """What to reach, and by which way.

    `destination` is a Name where it has one, and `kind` what that holds. With none, the programs
    use a temporary one. `url` is the server's HTTP address. `factory` is a lookup's answer for
    `factory_name`.
    """

    destination: Destination | None
    kind: str
    url: str
    user: str
    factory: Mapping[str, Any]
    factory_name: str = "ConnectionFactory"
