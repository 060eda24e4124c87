"""How each release of ActiveMQ's client reads the strings in a map.

It writes them all as modified UTF-8, but reads some as standard UTF-8, which is why ActiveMQ itself
garbles an emoji there. Waypost writes each string as its receiver will read it.
"""

import enum
import re

_RELEASE = re.compile(r"(\d{1,9})\.(\d{1,9})\.(\d{1,9})")
_BETWEEN = (((5, 19, 8), (5, 19, 10)), ((6, 2, 7), (6, 2, 10)), ((6, 3, 0), (6, 3, 2)))


class Dialect(enum.Enum):
    """From `unmarshalPrimitive` in the client's MarshallingSupport."""

    EARLIER = "before 5.19.8 and 6.2.7"
    BETWEEN = "5.19.8 to 5.19.10, 6.2.7 to 6.2.10, and 6.3.0 to 6.3.2"
    LATER = "after those"
    WHOLE = "a bridge of Waypost, which reads no maps: see whole.py"

    @classmethod
    def of(cls, provider_version: object) -> "Dialect":
        """By the handshake's ProviderVersion, which not every client sends."""
        found = _RELEASE.match(str(provider_version))
        release = tuple(map(int, found.groups())) if found else ()
        if release < (5, 19, 8) or (6,) <= release < (6, 2, 7):
            return cls.EARLIER
        is_between = any(first <= release <= last for first, last in _BETWEEN)
        return cls.BETWEEN if is_between else cls.LATER

    @property
    def has_modified_keys(self) -> bool:
        return self is Dialect.EARLIER

    def has_modified_value(self, *, nested: bool, big: bool) -> bool:
        """`big` is for a value that has a 32-bit length."""
        return nested and (big or self is not Dialect.BETWEEN)
