"""A data folder of every released format opens, whole."""

import pytest

from messaging.store.keys import FORMAT
from tests.engine.formats.make import BODIES, LARGE, PROPERTIES, SPOOLED, XID
from tests.support import release
from tests.support.clients import bodies, drain, take
from waypost import Queue, Topic


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_data_folder_opens(number, make_server, client_of):
    server = make_server()
    release.unpack_data(number, server.data_dir)
    connection = client_of(server.start()).connect(client_id="keeper")
    session = connection.session()

    session.send("jms/orders", "twice", properties={"_AMQ_DUPL_ID": "once"})
    assert server.api("GET", "status/jms/orders")["delayed"] == 1
    with session.consumer("jms/orders") as orders:
        large, *typed, once = take(orders, len(BODIES) + 2)
        assert drain(orders) == []
    assert (large.body, large.priority, once.body) == (LARGE, 9, "once")
    assert bodies(typed) == BODIES
    for message in typed:
        assert (message.correlation_id, message.type) == ("c", "t")
        kinds = {name: (type(value), value) for name, value in message.properties.items()}
        assert kinds == {name: (type(value), value) for name, value in PROPERTIES.items()}

    session.send(Queue("prices"), "new price", properties={"item": "tea"})
    assert bodies(session.browse(Queue("prices"))) == ["new price"]

    assert drain(session.consumer(Topic("events"), subscription="all")) == list("0123")
    assert drain(session.consumer(Topic(">"), subscription="even", selector="even")) == list("02")
    assert drain(session.consumer(Topic("events"), replay=True)) == list("0123")

    assert [each["depth"] for each in server.api("GET", "subscriptions") if each["set_aside"]] == []
    [dead] = session.browse(Queue("DLQ.work"))
    assert (dead.body, dead.properties["JMS_WaypostReason"]) == ("rejected", "out of stock")
    resource = connection.session("xa").xa
    assert resource.recover() == [XID]
    resource.commit(XID)
    work = session.consumer(Queue("work"))
    assert [(m.body, m.redelivered) for m in take(work, 2)] == [("held", True), ("prepared", False)]
    assert drain(work) == []

    if number >= 2:
        assert server.api("GET", "status/twin")["spooled_bytes"] > 0
        thinned = [body for body in SPOOLED if "0007" not in body]
        for name, kept in (("spooled", SPOOLED), ("twin", thinned), ("lent", SPOOLED)):
            got = take(session.consumer(Queue(name)), len(kept) + 1)
            assert bodies(got) == [LARGE, *kept]
            assert {message.destination for message in got} == {Queue(name)}
            assert server.api("GET", f"status/{name}")["delayed"] == 1
