"""What the store's outcome of a send means to its sender. lua/ops/send.lua lists them."""

from messaging.engine.sending.plans import Pending
from messaging.model.errors import NoRoom, NotHeld
from waypost import errors
from waypost.errors import WaypostError

_FINAL = (errors.TransactionRolledBack, errors.ConnectionLost)  # a commit reports these as they are


def must_wait(outcome: str | list[int]) -> bool:
    """Whether a send, and all after it, have to be tried again later."""
    return isinstance(outcome, str) and (outcome == "busy" or outcome.startswith("full "))


def explain(pending: Pending, outcome: str) -> WaypostError:
    send, refusal = pending.send, pending.refusal
    error = refusal if refusal and refusal.code == outcome else error_of(outcome)
    if isinstance(error, NoRoom):
        send.found_no_room = True
        for delivery in send.receipts:
            delivery.refused = True
    if send.transacted and not isinstance(error, _FINAL):
        return errors.TransactionRolledBack(f"The transaction was rolled back: {error}")
    return error


def error_of(outcome: str) -> WaypostError:
    match outcome:
        case "not_held":
            return NotHeld()
        case "duplicate":
            return errors.TransactionRolledBack("A message's duplicate id has been seen before.")
        case "sealed":
            return errors.InvalidDestination("The destination is being deleted.")
        case "known_branch":
            return errors.XAError("The xid is in use.")
        case "no_branch":
            return errors.XAUnknownBranch("The branch is no longer prepared.")
        case errors.ConnectionLost.code:
            return errors.ConnectionLost("The first outcome of this send is no longer known.")
    return errors.from_code(outcome, f"This send was refused before ({outcome}).")
