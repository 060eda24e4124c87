"""A ticket names one message in a lane, and sorts as the message is delivered.

    f 1767225600000000 03 000001150 [:expires:group:closes:value]
    | |                |  |         only if the message has any of these
    | |                |  size in bytes
    | |                index in that entry, from 1; 0 if the message is alone in it
    | its entry in the log: microseconds when it was stored, or more if that would not rise
    rank: "a" for priority 9 down to "j" for 0; "0" for history and its replay

The rank, entry and index together are the message's place. A consumed message that its queue keeps
has rank "0", expires when it is no longer to be kept, and ends with ":" and when it was consumed.

It holds all that Lua needs, so Lua never looks inside a message. It is given the positions
below when it is loaded, and reads tickets in store/lua/includes/tickets.lua.
"""

import hashlib
import re

from waypost.envelope import GROUP_ID, GROUP_SEQUENCE, Envelope

RANKS = "jihgfedcba"  # by priority
HISTORY_RANK = "0"
ALONE = "00"  # the index of a message that has an entry to itself
# Where each part ends. The rank is the first character.
ENTRY_END, INDEX_END, PLAIN_LENGTH = 17, 19, 28
LARGE_BYTES = 4096
SIZE_DIGITS = PLAIN_LENGTH - INDEX_END
_TICKET = re.compile(r"[0a-j][0-9]{27}(:[0-9]+:[0-9a-f]*:!?:[0-9a-f]*(:[0-9]+)?)?")


def digest(text: str) -> str:
    """A short stand-in for users' text."""
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=12).hexdigest()


def suffix(envelope: Envelope, size: int, value_property: str = "") -> str:
    """What follows the index, for a message that takes `size` bytes.

    `value_property` is the one by which the message's queue keeps only the last value.
    """
    digits, properties = str(size).zfill(SIZE_DIGITS), envelope.properties
    if not (properties or envelope.expires_ms):
        return digits
    group = closes = value = ""
    if (name := properties.get(GROUP_ID)) not in (None, ""):
        number = properties.get(GROUP_SEQUENCE)
        group, closes = digest(str(name)), "!" if isinstance(number, int) and number < 0 else ""
    if value_property and (last := properties.get(value_property)) is not None:
        value = digest(str(last))
    if not (envelope.expires_ms or group or value):
        return digits
    return f"{digits}:{envelope.expires_ms}:{group}:{closes}:{value}"


def unstored(number: int, size: int) -> str:
    """For a message that has no place in any log. Such tickets sort by `number`."""
    return f"{RANKS[4]}{number:0{ENTRY_END - 1}}{ALONE}{size:0{SIZE_DIGITS}}"


def with_suffix(ticket: str, new_suffix: str) -> str:
    return ticket[:INDEX_END] + new_suffix


def is_ticket(text: str) -> bool:
    return _TICKET.fullmatch(text) is not None


def place(ticket: str) -> str:
    return ticket[:INDEX_END]


def place_of(cursor: str) -> str:
    """Like `place`. "" is before all; "~" is after all, or all of the rank before it."""
    if cursor.startswith("~"):
        return "z" * INDEX_END
    return cursor[:INDEX_END].ljust(INDEX_END, "9" if "~" in cursor else "0").replace("~", "9")


def beside(place: str, by: int) -> str:
    """The place just after another, or with -1 just before."""
    digits = INDEX_END - 1
    return f"{place[:-digits]}{int(place[-digits:]) + by:0{digits}}"


def entry(ticket: str) -> int:
    return int(ticket[1:ENTRY_END])


def index(ticket: str) -> int:
    return int(ticket[ENTRY_END:INDEX_END])


def sequence(ticket: str) -> int:
    """A number below 2**53 that rises with each stored message."""
    return entry(ticket) + index(ticket)


def stored_ms(ticket: str) -> int:
    return entry(ticket) // 1000


def consumed_ms(ticket: str) -> int:
    """0 unless it is a consumed message that its queue keeps."""
    return int(ticket.rpartition(":")[2]) if ticket.count(":") == 5 else 0


def size(ticket: str) -> int:
    return int(ticket[INDEX_END:PLAIN_LENGTH])


def expires_ms(ticket: str) -> int:
    return int(ticket.split(":")[1]) if len(ticket) > PLAIN_LENGTH else 0


def group(ticket: str) -> str:
    return ticket.split(":")[2] if len(ticket) > PLAIN_LENGTH else ""
