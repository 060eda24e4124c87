"""Every error that Waypost raises, on the client and on the server.

An error's `code` is its class name, unless it says otherwise.
Codes travel on every protocol and never change.
"""

from typing import ClassVar

_BY_CODE: dict[str, type["WaypostError"]] = {}


class WaypostError(Exception):
    """The base of all Waypost errors."""

    code: ClassVar[str] = "WaypostError"

    def __init_subclass__(cls) -> None:
        cls.code = vars(cls).get("code", cls.__name__)
        _BY_CODE.setdefault(cls.code, cls)


def from_code(code: str, message: str) -> WaypostError:
    """Rebuild an error that a server reported. A code from a newer server gives the base class."""
    return _BY_CODE.get(code, WaypostError)(message)


class NamingError(WaypostError):
    """A registry call failed."""


class InvalidName(NamingError):
    """The name is malformed, or cannot be used for this call."""


class NameNotFound(NamingError):
    """Nothing is bound to the name."""


class NameAlreadyBound(NamingError):
    """The name is taken."""


class NotContext(NamingError):
    """A name that has to be a context is bound to something else."""


class ContextNotEmpty(NamingError):
    """The context still holds bindings."""


class LinkLoop(NamingError):
    """Links lead in a circle, or through too many hops."""


class UnexpectedType(NamingError, TypeError):
    """The name leads to another kind of object than the lookup asked for."""


class OperationNotSupported(NamingError):
    """This part of the name tree is read-only."""


class JMSError(WaypostError):
    """A messaging call failed."""


class JMSSecurity(JMSError):
    """The login is wrong, or the user lacks a right."""


class ConnectionLost(JMSError):
    """The server cannot be reached, or the connection to it ended."""


class MessagesMissed(JMSError):
    """A consumer is back after a lost connection, but nothing was kept for it meanwhile."""


class IllegalState(JMSError):
    """The call is not allowed in the object's present state."""


class InvalidClientID(JMSError):
    """The client id is malformed, or another connection holds it."""


class InvalidDestination(JMSError):
    """The destination or subscription does not exist, or cannot be used in this way."""


class InvalidSelector(JMSError):
    """The selector is malformed."""


class ResourceAllocation(JMSError):
    """A destination or the broker is full, or a limit was passed."""


class MessageTooLarge(ResourceAllocation):
    """The message, or its headers, are over the server's limit."""


class TransactionRolledBack(JMSError):
    """The commit failed, and nothing in the transaction took effect."""


class TransactionInProgress(JMSError):
    """A transaction manager owns this session's transaction."""


class RequestTimeout(JMSError, TimeoutError):
    """No reply came in time."""


class RequestFailed(JMSError):
    """The request's handler failed for good, and the request is a dead letter."""


class ProtocolError(JMSError):
    """The peer sent bytes that the protocol does not allow."""


class MessageFormat(JMSError):
    """A value cannot be stored in a message, or read as the type that was asked for."""


class MessageEOF(JMSError):
    """A read went past the end of the body."""


class MessageNotReadable(JMSError):
    """The body is write-only."""


class MessageNotWriteable(JMSError):
    """The body or the properties are read-only."""


class UnsupportedOperation(JMSError):
    """Waypost, or this object, does not offer the call."""


class IllegalArgument(JMSError, ValueError):
    """An argument is out of range or malformed."""


class NumberFormat(JMSError, ValueError):
    """The value does not spell a number of the type that was asked for."""


class NullPointer(JMSError, TypeError):
    """A null stands where a value is required."""


class XAError(JMSError):
    """An XA call failed. `xa_code` is the X/Open error number."""

    xa_code: ClassVar[int] = -3


class XAUnknownBranch(XAError):
    """XAER_NOTA: no branch has this xid."""

    xa_code = -4


class XAInvalid(XAError):
    """XAER_INVAL: the xid or the flags are malformed."""

    xa_code = -5


class XAWrongState(XAError):
    """XAER_PROTO: the branch's state does not allow the call."""

    xa_code = -6


class XADuplicateBranch(XAError):
    """XAER_DUPID: a branch with this xid exists."""

    xa_code = -8


class XARolledBack(XAError):
    """XA_RBROLLBACK: the branch's work was undone."""

    xa_code = 100


class XAHeuristicRollback(XAError):
    """XA_HEURRB: an operator rolled the branch back."""

    xa_code = 6


class XAHeuristicCommit(XAError):
    """XA_HEURCOM: an operator committed the branch."""

    xa_code = 7
