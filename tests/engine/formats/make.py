"""Writes a data folder of the present format: python -m tests.engine.formats.make

Run it once, when a new format is settled. The folders of released formats never change.
"""

import tarfile
import tempfile
from pathlib import Path

import waypost
from messaging.store.keys import FORMAT, HOME
from tests.support.server import Server
from tests.support.stored import client_of
from tests.support.waiting import wait_until
from waypost import Queue, Topic

ENVIRONMENT = {"WAYPOST_SECRET_KEY": "not a secret", "WAYPOST_REDIS_MAXMEMORY": "16mb"}
CENTURY = 100 * 365 * 86_400
BODIES = ["text", b"\x00\xff", {"map": waypost.Short(1)}, [1, "two"], {"object": [{}]}, None]
PROPERTIES = {"byte": waypost.Byte(1), "long": waypost.Long(2), "real": 0.5, "flag": True}
LARGE = bytes(range(256)) * 40
SPOOLED = [f"{number:04}" * 250 for number in range(6000)]
XID = waypost.Xid(1, b"global", b"branch")


def fill_spool(server, session):
    """From format 2 on. Three queues share these, one lacks some, and some are delayed."""
    every = Queue(",".join(map(server.queue, ("spooled", "twin", "lent"))))
    session.send(every, LARGE, priority=9)
    session.send(every, "far off", delay=CENTURY)
    for start in range(0, len(SPOOLED), 500):
        session.send_batch(every, SPOOLED[start : start + 500])
    wait_until(lambda: server.api("GET", "status/twin")["spooled_bytes"] > 1_000_000)
    server.api("POST", "purge/twin", text="0007", for_good=True)


def fill(server, connection):
    session = connection.session("individual")
    fill_spool(server, session)
    orders = Queue(server.queue("orders", bind=["jms/orders"]))
    session.send_batch(orders, BODIES, properties=PROPERTIES, correlation_id="c", type="t")
    session.send(orders, LARGE, priority=9, ttl=CENTURY, properties={"JMSXGroupID": "g"})
    session.send(orders, "delayed", delay=CENTURY)
    session.send(orders, "once", priority=0, properties={"_AMQ_DUPL_ID": "once"})

    prices = Queue(server.queue("prices", last_value_property="item"))
    session.send(prices, "old price", properties={"item": "tea"})

    events = Topic(server.topic("events", retain_count=10))
    session.consumer(events, subscription="all").close()
    session.consumer(Topic(">"), subscription="even", selector="even").close()
    for number in range(4):
        session.send(events, str(number), properties={"even": number % 2 == 0})

    work = Queue(server.queue("work"))
    session.send_batch(work, ["rejected", "in doubt", "held"])
    consumer = session.consumer(work, prefetch=0)
    consumer.receive().reject("out of stock")
    branch = connection.session("xa")
    branch.xa.start(XID)
    branch.consumer(work, prefetch=0).receive()
    branch.send(work, "prepared")
    branch.xa.end(XID)
    branch.xa.prepare(XID)
    consumer.receive()

    hasty, redis = connection.session("individual").consumer(Queue("lent")), client_of(server)
    while not redis.exists(HOME.loans):
        assert hasty.receive(timeout=10)


def _anonymous(member):
    if member.name.endswith(("-shm", ".log", ".lock")) or member.name.startswith("./run"):
        return None
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def main():
    with tempfile.TemporaryDirectory() as folder, Server(folder, **ENVIRONMENT) as server:
        endpoint = f"tcp://127.0.0.1:{server.openwire_port}"
        factory = waypost.ConnectionFactory(endpoint, user=server.user, password=server.password)
        fill(server, factory.connect(client_id="keeper", reconnect_timeout=0))
        server.kill()  # so that the folder also has a dead node's connections, holds and loans
        with tarfile.open(Path(__file__).with_name(f"{FORMAT}.tar.xz"), "w:xz") as archive:
            archive.add(server.data_dir, ".", filter=_anonymous)


if __name__ == "__main__":
    main()
