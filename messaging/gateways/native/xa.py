"""The native protocol's XA frame."""

from messaging.engine.connection import Connection
from messaging.engine.delivery import Delivery
from waypost import errors
from waypost.wire import frames


async def call(connection: Connection, frame: frames.Xa) -> int | list[frames.Xid] | None:
    xa, xid = connection.node.xa, frame.xid
    if frame.verb == "recover":
        return await xa.recover(connection)
    if xid is None:
        raise errors.XAInvalid(f"XA {frame.verb} needs an xid.")
    match frame.verb:
        case "start":
            await xa.start(connection, xid)
        case "join" | "resume":
            xa.join(connection, xid, resume=frame.verb == "resume")
        case "end" | "suspend" | "fail":
            _add_work(connection, xid, frame)
            xa.end(connection, xid, frame.verb)
        case "prepare":
            return await xa.prepare(connection, xid)
        case "commit" | "commit_one_phase":
            await xa.commit(connection, xid, one_phase=frame.verb == "commit_one_phase")
        case "rollback":
            await xa.rollback(connection, xid)
        case "forget":
            await xa.forget(connection, xid)
    return None


def _add_work(connection: Connection, xid: frames.Xid, frame: frames.Xa) -> None:
    def redeliver(deliveries: list[Delivery]) -> None:
        connection.fail(deliveries, "Its transaction rolled back.")

    xa, received = connection.node.xa, connection.find(frame.receipts)
    if len(received) < len(frame.receipts):
        xa.doom(connection, xid, "A message that it received was taken back.")
    if frame.envelopes or received:
        try:
            xa.enlist(connection, xid, frame.envelopes, received, redeliver)
        except errors.XAError:
            redeliver(received)
            raise
        except errors.WaypostError:
            return  # Refused work dooms the branch, and prepare or commit gives the reason.
