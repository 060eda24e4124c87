"""A message's properties, and the rules for their names and values (MSG-6, MSG-7, CONV-1)."""

import functools
import unicodedata
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

from waypost.envelope import GROUP_ID, GROUP_SEQUENCE
from waypost.errors import IllegalArgument, MessageFormat, MessageNotWriteable
from waypost.model.conversions import TypeName, convert
from waypost.model.values import type_name

_KEYWORDS = frozenset(
    {"NULL", "TRUE", "FALSE", "NOT", "AND", "OR", "BETWEEN", "LIKE", "IN", "IS", "ESCAPE"}
)
_HEADERS = frozenset(
    {
        "JMSCorrelationID", "JMSDeliveryMode", "JMSDeliveryTime", "JMSDestination", "JMSExpiration",
        "JMSMessageID", "JMSPriority", "JMSRedelivered", "JMSReplyTo", "JMSTimestamp", "JMSType",
    }
)  # fmt: skip
_GROUP_TYPES = {GROUP_ID: "string", GROUP_SEQUENCE: "int"}


def _starts_identifier(character: str) -> bool:
    return character.isalpha() or character == "_" or unicodedata.category(character) == "Sc"


@functools.lru_cache(maxsize=1024)
def _check_name(name: object) -> None:
    if not isinstance(name, str) or not name:
        raise IllegalArgument(f"A property's name must be a non-empty string, not {name!r}.")
    if (
        not _starts_identifier(name[0])
        or not all(_starts_identifier(character) or character.isdecimal() for character in name)
        or (name.isascii() and name.upper() in _KEYWORDS)
    ):
        raise IllegalArgument(
            f"{name!r} cannot name a property: use letters, digits and _, start with a letter "
            "or _, and avoid the words of the selector language."
        )
    if name in _HEADERS or (name.startswith(("JMSX", "JMS_")) and name not in _GROUP_TYPES):
        raise IllegalArgument(f"The property name {name!r} is reserved.")


def check_property(name: str, value: object) -> None:
    """Refuse a property that an application may not set."""
    _check_name(name)
    kind = type_name(value)
    if kind in ("char", "bytes"):
        raise MessageFormat(f"Property {name!r} cannot hold a value of type {kind}.")
    if name in _GROUP_TYPES and kind not in (_GROUP_TYPES[name], "null"):
        raise MessageFormat(f"{name} must be of type {_GROUP_TYPES[name]}, not {kind}.")


def checked_properties(properties: Mapping[str, Any]) -> dict[str, Any]:
    """A private copy of properties to send. Those of another message pass as they are."""
    copy = dict(properties)
    if type(properties) is not Properties:
        for name, value in copy.items():
            check_property(name, value)
    return copy


class Properties(MutableMapping[str, Any]):
    """A live view of a message's properties, read-only once received (MSG-9).

    JMSXDeliveryCount and JMSXUserID can be read by name, but are not listed.
    """

    __slots__ = ("_provided", "_values", "_writable")

    def __init__(self, values: dict[str, Any], provided: dict[str, Any], writable: bool) -> None:
        self._values = values
        self._provided = provided
        self._writable = writable

    def read(self, name: str, as_type: TypeName) -> Any:
        """The property converted by the JMS rules. A missing one is null (CONV-5)."""
        return convert(self.get(name), as_type)

    def __getitem__(self, name: str) -> Any:
        return self._provided[name] if name in self._provided else self._values[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._require_writable()
        check_property(name, value)
        self._values[name] = value

    def __delitem__(self, name: str) -> None:
        self._require_writable()
        del self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(self._values)

    def _require_writable(self) -> None:
        if not self._writable:
            raise MessageNotWriteable(
                "A received message's properties are read-only until clear_properties()."
            )
