"""Errors that have an AMQP condition of their own, and the condition of every other."""

from waypost import errors
from waypost.errors import ProtocolError, WaypostError


class Malformed(ProtocolError):
    """The bytes are not what the type system allows."""

    code = ProtocolError.code


class TooComplex(Malformed):
    """A value may be sound, but reading it would take too long."""

    code = ProtocolError.code


class Violation(ProtocolError):
    """An error that only AMQP has, with its condition."""

    code = ProtocolError.code

    def __init__(self, condition: str, description: str) -> None:
        super().__init__(description)
        self.condition = condition


FRAMING_ERROR = "amqp:connection:framing-error"

_CONDITIONS: dict[type, str] = {
    Malformed: "amqp:decode-error",
    errors.ConnectionLost: "amqp:connection:forced",
    errors.IllegalArgument: "amqp:invalid-field",
    errors.IllegalState: "amqp:illegal-state",
    errors.InvalidClientID: "amqp:invalid-field",
    errors.InvalidDestination: "amqp:not-found",
    errors.InvalidSelector: "amqp:invalid-field",
    errors.JMSSecurity: "amqp:unauthorized-access",
    errors.MessageFormat: "amqp:decode-error",
    errors.MessageTooLarge: "amqp:link:message-size-exceeded",
    errors.NamingError: "amqp:not-found",
    errors.ProtocolError: "amqp:not-allowed",
    errors.ResourceAllocation: "amqp:resource-limit-exceeded",
    errors.TransactionRolledBack: "amqp:transaction:rollback",
    errors.UnsupportedOperation: "amqp:not-implemented",
    errors.JMSError: "amqp:resource-locked",  # The engine says so of what is in use.
    WaypostError: "amqp:internal-error",
}


def condition_of(error: WaypostError) -> str:
    if isinstance(error, Violation):
        return error.condition
    return next(_CONDITIONS[cls] for cls in type(error).__mro__ if cls in _CONDITIONS)
