"""One transaction across PostgreSQL and Waypost: take an order, save it and announce it.

    python examples/two_phase_commit.py postgresql://...

PostgreSQL needs max_prepared_transactions above zero. Run one copy at a time: each begins by
finishing whatever an earlier run left in doubt.
"""

import sys
import uuid
from collections.abc import Iterator

import psycopg

import waypost

FORMAT = 0x5750  # marks this coordinator's branches in both resources


def create_tables(url: str) -> None:
    with psycopg.connect(url) as database:
        database.execute("CREATE TABLE IF NOT EXISTS saved_orders (body text)")
        database.execute("CREATE TABLE IF NOT EXISTS commit_decisions (id text PRIMARY KEY)")


def transfer(url: str, connection: waypost.Connection, source: str, target: str) -> Iterator[str]:
    """Move one message, naming each step as it is done. A crash after any of them is safe."""
    key = uuid.uuid4().hex
    xid = waypost.Xid(FORMAT, key.encode(), b"waypost")
    with (
        psycopg.connect(url, autocommit=True) as log,
        psycopg.connect(url) as database,
        connection.session(ack="xa") as session,
    ):
        session.xa.start(xid)
        database.tpc_begin(database.xid(FORMAT, key, "postgresql"))
        message = session.consumer(source, prefetch=0).receive()
        database.execute("INSERT INTO saved_orders VALUES (%s)", [message.body])
        session.send(target, message.body)
        yield "worked"
        session.xa.end(xid)
        yield "ended"
        session.xa.prepare(xid)
        yield "prepared Waypost"
        database.tpc_prepare()
        yield "prepared PostgreSQL"
        log.execute("INSERT INTO commit_decisions VALUES (%s)", [key])  # the point of no return
        yield "decided"
        database.tpc_commit()
        yield "committed PostgreSQL"
        session.xa.commit(xid)
        yield "committed Waypost"
        log.execute("DELETE FROM commit_decisions WHERE id = %s", [key])


def recover(url: str, connection: waypost.Connection) -> None:
    """Commit the prepared branches whose decision was logged, and roll the others back."""
    with psycopg.connect(url, autocommit=True) as database, connection.session(ack="xa") as session:
        decided = {key for (key,) in database.execute("SELECT id FROM commit_decisions")}
        for branch in database.tpc_recover():
            if branch.format_id == FORMAT and branch.database == database.info.dbname:
                finish = database.tpc_commit if branch.gtrid in decided else database.tpc_rollback
                finish(branch)
        for xid in session.xa.recover():
            if xid.format_id == FORMAT:
                commit = xid.global_id.decode() in decided
                (session.xa.commit if commit else session.xa.rollback)(xid)
        database.execute("DELETE FROM commit_decisions")


def main(url: str) -> None:
    with (
        waypost.InitialContext() as names,
        names.lookup("ConnectionFactory").connect() as connection,
    ):
        create_tables(url)
        recover(url, connection)
        session = connection.session()
        session.send("examples/unbilled", "order 7")
        for step in transfer(url, connection, "examples/unbilled", "examples/invoices"):
            print(step)
        print("announced:", session.consumer("examples/invoices").receive(timeout=5).body)


if __name__ == "__main__":
    main(sys.argv[1])
