"""Map and stream bodies, for gateways that must convert them value by value."""

from typing import Any

from messaging.model import limits
from waypost.envelope import BodyType
from waypost.errors import MessageFormat
from waypost.model.bodies import decode_body

_LONG_CONTAINERS = (b"\xdd", b"\xdf")  # MessagePack's array and map with a 32-bit count


def check_count(values: int) -> None:
    """Each value costs Python work, during which the node serves nobody else."""
    if values > limits.FIELDS:
        raise MessageFormat(
            f"Over this protocol, a map or stream may hold at most {limits.FIELDS} values."
        )


def decode_fields(body_type: BodyType, body: bytes | None) -> Any:
    """A stored map or stream. Raises MessageFormat if it is malformed, or holds too much."""
    if body and body.startswith(_LONG_CONTAINERS):
        check_count(int.from_bytes(body[1:5]))
    fields = decode_body(body_type, body)
    containers, count = [fields], 0
    for container in containers:
        check_count(count := count + len(container))
        values = container.values() if type(container) is dict else container
        containers += (value for value in values if type(value) in (dict, list))
    return fields
