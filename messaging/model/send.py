"""What a producer is asked to do."""

from collections.abc import Callable, Sequence

import msgspec

from messaging.model.delivery import Delivery, Outcome, Receipt
from messaging.model.timeline import Note
from waypost.envelope import Envelope
from waypost.errors import WaypostError

Done = Callable[[WaypostError | None], None]


class Removal(msgspec.Struct):
    """Messages that leave their lanes in the same step as a send stores others."""

    receipts: list[Receipt]
    outcome: Outcome = "acknowledged"
    bin: str = ""  # where waiting ones go, if they are to be restorable
    # Refuse it if their lane has not made just so many spills. Then no later one of a series of
    # sends can overtake one whose message has gone back to the spool.
    spills: int | None = None
    to_holder: str = ""  # They do not leave after all, but pass to this holder.
    is_prepared: bool = False  # They are a prepared branch's, so nobody else can have taken them.


class BranchChange(msgspec.Struct):
    """The XA branch that a send prepares, or the prepared one that it ends."""

    shard: int  # that has its record
    xid: str
    record: str  # After its end, what stays for the transaction manager to find, if anything.
    sends: bytes | None = None  # of one that is being prepared


class SharedBody(msgspec.Struct):
    """A large body that the store has already, for a message that carries only its start."""

    lane: str
    ticket: str  # of the message that has it, which the same send removes
    bytes_left_out: int


def _ignore(send: "Send", error: WaypostError | None) -> None:
    pass


class Send(msgspec.Struct, eq=False):
    """Messages to store and deliveries to acknowledge, all or nothing.

    `done` gets None once it is durable, or the reason why nothing happened. A `stamp` is a
    sender's name and a rising number: a repeat of it gets the first outcome (EXT-23). With
    `refusal` set, that is the answer unless the stamp has an outcome already.
    """

    envelopes: Sequence[Envelope]
    done: Callable[["Send", WaypostError | None], None] = _ignore
    stamp: tuple[str, int] | None = None
    receipts: Sequence[Delivery] = ()
    transacted: bool = False
    refusal: WaypostError | None = None
    one_id: bool = False  # the first message's duplicate id stands for all of them (EXT-10)

    # For the broker's own sends.
    to_uid: str = ""  # the destination, whatever it is called by the time that there is room
    into: str | None = None  # the one lane to enter, past any selector or forwarding
    removal: Removal | None = None
    branch: BranchChange | None = None
    shared_body: SharedBody | None = None
    is_trial: bool = False  # check everything, and store nothing
    # An operator is moving, copying or importing. Each message must be kept somewhere, pushes no
    # other out of a full queue, and is no duplicate even if the target has seen its id.
    is_transfer: bool = False
    # Its messages are only data: none asks for a schedule, or for anything of the broker.
    is_literal: bool = False
    # Its messages are the copies that their queues kept when forwarding, and go no further.
    is_routed: bool = False
    # A uid, and a digest for each message. One that has been stored under both is left out.
    once: tuple[str, Sequence[str]] | None = None
    is_impatient: bool = False  # It fails at a full destination, where others would wait.
    note: Note | None = None  # for the timeline, if that is not just who the producer is
    is_replay: bool = False  # Its messages go ahead of all others, as a topic's history does.

    # Set before `done` is called.
    followed: bool = False  # the producer's next send is about to be confirmed too
    found_no_room: bool = False  # it was refused, and may succeed later

    @property
    def may_ask(self) -> bool:
        """Whether a message can ask for a schedule, or for something of the broker."""
        return not (self.is_literal or self.is_transfer or self.into)
