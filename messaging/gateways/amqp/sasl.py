"""The SASL mechanisms, and the credentials that each gives."""

from messaging.gateways.amqp.codec.performatives import SaslOutcome
from messaging.model.logins import Credentials
from waypost.errors import JMSSecurity, ProtocolError, WaypostError

_OK, _WRONG, _PERMANENT, _TEMPORARY = 0, 1, 3, 4


def mechanisms(has_certificate: bool) -> list[str]:
    """Best first. The engine decides whether it takes a client with no login."""
    return ["PLAIN", *["EXTERNAL"] * has_certificate, "ANONYMOUS"]


def credentials(mechanism: str, response: bytes) -> Credentials:
    """Empty ones stand for the client's certificate, if it has one."""
    if mechanism != "PLAIN":
        return Credentials()
    try:
        acting_as, user, password = response.decode().split("\0")
    except ValueError:
        raise JMSSecurity("SASL PLAIN takes three fields of UTF-8, with NUL between.") from None
    if acting_as not in ("", user):
        raise JMSSecurity("A user cannot log in as another.")
    return Credentials(user=user, password=password)


def outcome(error: WaypostError | None) -> SaslOutcome:
    """Clients that fail over give up on any failure but a temporary one."""
    if error is None:
        return SaslOutcome(_OK)
    if isinstance(error, JMSSecurity):
        return SaslOutcome(_WRONG)
    return SaslOutcome(_PERMANENT if isinstance(error, ProtocolError) else _TEMPORARY)
