"""How JMS spells an AMQP id that is no string starting with "ID:": with its type in a prefix."""

from functools import lru_cache

NO_PREFIX, STRING, UUID, ULONG, BINARY = (
    f"ID:AMQP_{name}:" for name in ("NO_PREFIX", "STRING", "UUID", "ULONG", "BINARY")
)


@lru_cache(maxsize=64)
def spellings(typed: str) -> frozenset[str]:
    """What a person may mean by an id: just that, or one that they know as its AMQP sender does."""
    if typed.startswith("ID:"):
        return frozenset({typed})
    return frozenset(
        {typed, NO_PREFIX + typed, UUID + typed.lower(), ULONG + typed, BINARY + typed.upper()}
    )
