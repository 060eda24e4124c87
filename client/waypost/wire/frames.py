"""The frames of the native protocol.

A client opens with `PREAMBLE`. After that each side sends frames: a big-endian u32 length, then
a MessagePack array. Over WebSocket the same byte stream is cut anywhere into binary messages of
at most `WEBSOCKET_CHUNK` bytes. Fields may be added at the end of a frame, with a default.

The server starts on frames in the order of arrival, but answers may overtake each other.
Sessions are the client's affair: the server knows one only as an ordered stream of `Send`s.
"""

from typing import Any, Literal

import msgspec

from waypost.envelope import Envelope
from waypost.model.destinations import Destination, Temporary

PREAMBLE = b"WAYPOST\x01"
WEBSOCKET_PATH = "/ws/v1/native"
WEBSOCKET_CHUNK = 256 * 1024


class _Frame(msgspec.Struct, array_like=True, gc=False):
    pass


class Xid(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """The name of an XA branch (XA-1)."""

    format_id: int
    global_id: bytes
    qualifier: bytes = b""


class ConsumerSpec(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """What a consumer asks for."""

    destination: Destination
    selector: str | None = None
    subscription: str | None = None  # the name of a durable or shared subscription
    durable: bool = False
    shared: bool = False
    no_local: bool = False
    replay: bool = False  # EXT-16: a new subscription starts with the topic's history
    auto_ack: bool = False  # EXT-19: the session never rolls back, so direct delivery is allowed
    direct: bool = False  # EXT-20: deliver everything directly, and lose what overflows
    coerce: bool = False  # SEL-22: the selector converts strings
    exclusive: bool = False  # while it is open, the oldest such consumer gets everything
    looked_up_as: str = ""  # the bound name from which the program got this physical topic
    is_global: bool = False  # the subscription's name is not qualified by the client id
    priority: int = 0  # EXT-27: others get only what those with a higher one have no room for


class Heartbeat(_Frame, tag=0):
    """Either side sends one when it has been silent for `Welcome.heartbeat_ms`."""


# Client to server. A frame with a `call` number is answered by `Done` or `Failed`.


class Hello(_Frame, tag=1):
    """The first frame, answered by `Welcome` or `Goodbye`. Send nothing else until then.

    `connection_id` is random and stays the same across reconnects: it evicts the connection's
    earlier self, and with a session number it names a stream of sends (EXT-23).
    `may_repeat` is false if no send on an earlier socket has gone unanswered.
    """

    connection_id: str
    user: str | None = None
    password: str | None = None
    token: str | None = None
    client_id: str | None = None
    heartbeat_ms: int = 5000
    may_repeat: bool = True


class Send(_Frame, tag=2):
    """Store `envelopes` and acknowledge `receipts`, all or nothing.

    `sequence` rises by one for each Send of a session. The answer is `Confirmed` or `Refused`.
    After a reconnect, repeat the unanswered ones in order and each gets its first outcome. Tags
    die with the socket, so repeat a commit that had receipts as an empty Send with `void`: it is
    confirmed if the first try was applied, and refused with TransactionRolledBack if not.
    When a commit is refused its receipts are still outstanding: `Recover` them.
    """

    session: int
    sequence: int
    envelopes: list[Envelope]
    transacted: bool = False
    receipts: list[int] = []
    void: bool = False
    one_id: bool = False  # the first envelope's duplicate id stands for all of them (EXT-10)


class Acknowledge(_Frame, tag=3):
    """Settle deliveries by tag. With `call` 0 there is no answer."""

    call: int
    tags: list[int]


class Credit(_Frame, tag=4):
    """Allow `messages` more deliveries and `size` more bytes, if `epoch` is still current.

    Each delivery uses one message and its `Delivered.size` of credit. The server delivers while
    both balances are above zero, so one large message always gets through.
    """

    consumer: int
    epoch: int
    messages: int
    size: int


class Seen(_Frame, tag=5):
    """The application is about to get this `suspect` delivery: a crash now counts (ACK-13)."""

    tag: int


class Subscribe(_Frame, tag=6):
    """Open a consumer, numbered by the client, at epoch 0 with no credit.

    The result says whether it reads from a topic, which a bound name does not show.
    """

    call: int
    consumer: int
    spec: ConsumerSpec


class Pull(_Frame, tag=7):
    """Deliver one message beyond the credit if any is ready or comes within `wait_ms`.

    `Done` follows the delivery, or says that there was none. With `wait_ms` 0 this is a receive
    that does not wait; with `extra` false it adds no credit, and only reports that everything
    that was ready and fitted the credit has been delivered.
    """

    call: int
    consumer: int
    wait_ms: int = 0
    extra: bool = True


class Recall(msgspec.Struct, array_like=True, gc=False):
    """The client has dropped a consumer's buffer: its tags above `seen` go back uncounted.

    The consumer's epoch rises by one and its credit becomes zero. The client drops any
    `Deliver` of an older epoch, and may grant credit for the new one at once.
    """

    consumer: int
    seen: int


class Recover(_Frame, tag=8):
    """Return deliveries as failed (rollback, recover, nack), after applying `recalls`.

    `delay_ms` replaces the destination's back-off, and lets later messages pass. The result lists
    the tags for which this was the last failure allowed, if there are any.
    """

    call: int
    tags: list[int]
    recalls: list[Recall] = []
    reason: str | None = None
    delay_ms: int | None = None


class Discard(_Frame, tag=9):
    """Dead-letter deliveries at once (ACK-12), or report that they expired in the buffer."""

    call: int
    tags: list[int]
    reason: str | None = None
    expired: bool = False


class CloseConsumer(_Frame, tag=10):
    """Close a consumer. Tags above `seen` go back uncounted and `failed` ones counted, both
    before a standby consumer takes over. Other tags stay outstanding (ACK-9)."""

    call: int
    consumer: int
    seen: int
    failed: list[int] = []


class CloseSession(_Frame, tag=11):
    """The session will never repeat a Send, so the server may forget its outcomes."""

    session: int


class Check(_Frame, tag=12):
    """Fail as a send to `destination` would for want of a right or of the destination."""

    call: int
    destination: Destination


class Browse(_Frame, tag=13):
    """One page of a queue, answered by `Page`. The first has an empty `cursor`."""

    call: int
    destination: Destination
    selector: str | None = None
    cursor: str = ""


class SetClientId(_Frame, tag=14):
    call: int
    client_id: str


class Unsubscribe(_Frame, tag=15):
    """Delete a durable subscription."""

    call: int
    subscription: str


class CreateTemporary(_Frame, tag=16):
    """Create a temporary destination under a unique name of the client's choice."""

    call: int
    destination: Temporary


class DeleteTemporary(_Frame, tag=17):
    call: int
    destination: Temporary


XaVerb = Literal[
    "start", "join", "resume", "end", "suspend", "fail",
    "prepare", "commit", "commit_one_phase", "rollback", "forget", "recover",
]  # fmt: skip


class Xa(_Frame, tag=18):
    """An XA call. `end`, `suspend` and `fail` bring the work done since the branch was entered.

    `prepare` answers 0 or 3 (read-only); `recover` takes no xid and answers a list of them.
    The server returns the receipts of a branch that rolls back.
    """

    call: int
    verb: XaVerb
    xid: Xid | None = None
    envelopes: list[Envelope] = []
    receipts: list[int] = []


class Close(_Frame, tag=19):
    """End the connection, once its sends are answered and its consumers closed."""

    call: int


# Server to client.


class Welcome(_Frame, tag=32):
    """The login holds. A side that hears nothing for three heart-beats drops the connection.

    A client sends while its unanswered Sends total less than `send_window` bytes a session.
    """

    node: str
    user: str
    heartbeat_ms: int
    send_window: int
    max_message_bytes: int
    max_frame_bytes: int
    now_ms: int = 0  # by the broker's clock, which times to live and delays count by


class Goodbye(_Frame, tag=33):
    """The server is closing the connection. With `retry`, connecting again may help."""

    code: str
    message: str
    retry: bool = False


class Done(_Frame, tag=34):
    call: int
    result: Any = None


class Failed(_Frame, tag=35):
    call: int
    code: str
    message: str


class Confirmed(_Frame, tag=36):
    """Every Send of the session up to `sequence` that was not refused is on disk."""

    session: int
    sequence: int


class Refused(_Frame, tag=37):
    """This Send stored nothing. The session's earlier Sends have all been answered."""

    session: int
    sequence: int
    code: str
    message: str


class Delivered(msgspec.Struct, array_like=True, gc=False):
    """One delivery. Tags rise over the whole connection; `count` is JMSXDeliveryCount."""

    tag: int
    size: int
    count: int
    suspect: bool
    envelope: Envelope


class Deliver(_Frame, tag=38):
    """Deliveries for a consumer. `missed` counts direct messages lost just before (EXT-20)."""

    consumer: int
    epoch: int
    deliveries: list[Delivered]
    missed: int = 0


class Page(_Frame, tag=39):
    """Browsed messages, with tag 0. A page may be empty; the last has no `cursor`."""

    call: int
    messages: list[Delivered]
    cursor: str | None


class ConsumerEnded(_Frame, tag=40):
    """The server closed a consumer: its destination is gone, or a right was revoked.

    The client drops its buffer and answers with `CloseConsumer`.
    """

    consumer: int
    code: str
    message: str


ClientFrame = (
    Heartbeat | Hello | Send | Acknowledge | Credit | Seen | Subscribe | Pull | Recover | Discard
    | CloseConsumer | CloseSession | Check | Browse | SetClientId | Unsubscribe | CreateTemporary
    | DeleteTemporary | Xa | Close
)  # fmt: skip
ServerFrame = (
    Heartbeat | Welcome | Goodbye | Done | Failed | Confirmed | Refused | Deliver | Page
    | ConsumerEnded
)  # fmt: skip
