"""The limits that hold on every protocol. docs/limits.md lists them for users."""

KIB = 1024
MIB = 1024 * KIB

MESSAGE_BYTES = 17 * MIB  # unless the operator sets another: see `configure`
HEADER_BYTES = 64 * KIB  # all of a message but its body
NAME_LENGTH = 512  # a client id, subscription name or temporary destination's name
FIELDS = 250_000  # in a map or stream that a gateway converts, value by value
COMPOSITE_MEMBERS = 100
TRANSACTION_BYTES: int
TRANSACTION_MESSAGES = 100_000  # sends and receipts together
OPEN_TRANSACTION_BYTES: int  # of a connection, local and XA together
# One send or commit is one step of the store, which nobody else can use meanwhile.
COPIES = 250_000  # its messages, each times the queues and subscriptions that keep it
OFFERS = 2_000_000  # the same, counting those too whose selectors turn it down
LATEST_TIME_MS = 9_999_999_999_999  # the year 2286; later expiry and delivery times mean this one

CONNECTIONS = 10_000  # a node, unless the operator sets another
CONSUMERS = 10_000  # a connection
PRODUCERS = 10_000  # a connection
TEMPORARIES = 1000  # a connection
ACTIVE_BRANCHES = 1000  # a connection
# Each of these is less on a small broker: see engine/sending/capacity.py.
TEMPORARY_BYTES: int  # in all the temporary destinations of one user
KEPT_BYTES = 64 * MIB  # by a queue that the broker makes for expired or temporaries' messages
KEPT_MESSAGES = 10_000

UNDO_MS = 15 * 60_000  # for which a deletion can be undone
KEPT_DELETED_MS = UNDO_MS + 5 * 60_000  # so that an undo at the last moment has time to finish

LOGIN_SECONDS = 10.0
LOGIN_BYTES = 16 * KIB
UNUSED_CONNECTIONS = 500  # a node: OpenWire's, which may take any time to log in

# The server stops reading from a connection past any of these, until it has caught up.
UNCONFIRMED_BYTES = 16 * MIB
RUNNING_CALLS = 256  # besides those that wait for a message
UNREAD_BYTES = 2 * MIB  # written to a client that had already stopped reading

# What may wait in the node for one directly served subscriber (EXT-19, EXT-20).
DIRECT_BUFFER_BYTES = 4 * MIB
DIRECT_BUFFER_MESSAGES = 10_000
DIRECT_UNSETTLED_BYTES = 32 * MIB  # handed over and not yet acknowledged


def configure(message_bytes: int, connections: int) -> None:
    """Take in the two limits that an operator sets, and work out those that follow from them."""
    global MESSAGE_BYTES, CONNECTIONS, TRANSACTION_BYTES, OPEN_TRANSACTION_BYTES, TEMPORARY_BYTES
    MESSAGE_BYTES, CONNECTIONS = message_bytes, connections
    TRANSACTION_BYTES = max(64 * MIB, 2 * MESSAGE_BYTES)
    OPEN_TRANSACTION_BYTES = 4 * TRANSACTION_BYTES
    TEMPORARY_BYTES = 2 * TRANSACTION_BYTES


configure(MESSAGE_BYTES, CONNECTIONS)
