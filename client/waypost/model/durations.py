"""Lengths of time as callers give them: seconds, or a `timedelta`."""

import math
import time
from datetime import timedelta

from waypost.errors import IllegalArgument

Duration = float | timedelta

_LONGEST = 1000 * 365 * 86_400


def seconds(name: str, value: Duration) -> float:
    """The seconds in the argument `name`, which must lie between zero and a thousand years."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if not isinstance(value, int | float) or not 0 <= value <= _LONGEST:
        raise IllegalArgument(f"{name} must be from zero seconds to 1,000 years, not {value!r}.")
    return value


def milliseconds(name: str, value: Duration) -> int:
    """Rounded up, so that a tiny time to live does not become zero, which means forever."""
    return math.ceil(round(seconds(name, value) * 1000, 6))


def deadline_after(timeout: Duration | None) -> float | None:
    """The monotonic time at which `timeout` runs out, or None if it never does."""
    if timeout is None or timeout == math.inf:
        return None
    return time.monotonic() + seconds("timeout", timeout)
