"""The native protocol's XA frame."""

from messaging.engine.session import Session
from messaging.model.delivery import Delivery
from waypost import errors
from waypost.wire import frames


async def call(session: Session, frame: frames.Xa) -> int | list[frames.Xid] | None:
    xa, xid = session.xa, frame.xid
    if frame.verb == "recover":
        return await xa.recover()
    if xid is None:
        raise errors.XAInvalid(f"XA {frame.verb} needs an xid.")
    match frame.verb:
        case "start":
            await xa.start(xid)
        case "join" | "resume":
            xa.join(xid, resume=frame.verb == "resume")
        case "end" | "suspend" | "fail":
            _add_work(session, xid, frame)
            xa.end(xid, frame.verb)
        case "prepare":
            return await xa.prepare(xid)
        case "commit" | "commit_one_phase":
            await xa.commit(xid, one_phase=frame.verb == "commit_one_phase")
        case "rollback":
            await xa.rollback(xid)
        case "forget":
            await xa.forget(xid)
    return None


def _add_work(session: Session, xid: frames.Xid, frame: frames.Xa) -> None:
    def redeliver(deliveries: list[Delivery]) -> None:
        session.settle.fail(deliveries, "Its transaction rolled back.")

    xa, received = session.xa, session.settle.find(frame.receipts)
    if len(received) < len(frame.receipts):
        xa.doom(xid, "A message that it received was taken back.")
    if frame.envelopes or received:
        try:
            xa.enlist(xid, frame.envelopes, received, redeliver)
        except errors.XAError:
            redeliver(received)
            raise
        except errors.WaypostError:
            return  # Refused work dooms the branch, and prepare or commit gives the reason.
