"""A ticket names one message in a lane, and sorts as the message is delivered.

    f 1767225600000000 03 000001150 [:expires:group:closes:value[:body]]
    | |                |  |         only if the message has any of these
    | |                |  size in bytes
    | |                index in that entry, from 1; 0 if the message is alone in it
    | its entry in the log: microseconds when it was stored, or more if that would not rise
    rank: "a" for priority 9 down to "j" for 0; "0" for history and its replay

`body` is set on a queue's ticket for a large message whose body other lanes hold too. It is the
entry of the topics' log that has the body; the queue's own entry then has only the headers.

It holds all that Lua needs, so Lua never looks inside a message. includes/tickets.lua is the
other half of this file.
"""

import hashlib
import re

RANKS = "jihgfedcba"
ALONE = "00"
PLAIN_LENGTH = 28
LARGE_BYTES = 4096

_TICKET = re.compile(r"[0a-j][0-9]{27}(:[0-9]+:[0-9a-f]*:!?:[0-9a-f]*(:[0-9]{16})?)?")


def digest(text: str) -> str:
    """A short stand-in for users' text."""
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=12).hexdigest()


def suffix(size: int, expires_ms: int, group: str, closes: bool, value: str) -> str:
    """What follows the index. `group` and `value` are digests, or empty."""
    digits = str(size).zfill(9)
    if not (expires_ms or group or value):
        return digits
    return f"{digits}:{expires_ms}:{group}:{'!' if closes else ''}:{value}"


def with_suffix(ticket: str, new_suffix: str) -> str:
    return ticket[:19] + new_suffix


def is_ticket(text: str) -> bool:
    return _TICKET.fullmatch(text) is not None


def entry(ticket: str) -> int:
    return int(ticket[1:17])


def index(ticket: str) -> int:
    return int(ticket[17:19])


def sequence(ticket: str) -> int:
    """A number below 2**53 that rises with each stored message."""
    return entry(ticket) + index(ticket)


def stored_ms(ticket: str) -> int:
    return entry(ticket) // 1000


def size(ticket: str) -> int:
    return int(ticket[19:28])


def expires_ms(ticket: str) -> int:
    return int(ticket.split(":")[1]) if len(ticket) > PLAIN_LENGTH else 0


def group(ticket: str) -> str:
    return ticket.split(":")[2] if len(ticket) > PLAIN_LENGTH else ""


def shared_body(ticket: str) -> int:
    """The entry of the topics' log that has the body of a queue's message, or 0."""
    return int(ticket.rpartition(":")[2]) if ticket.count(":") == 5 else 0
