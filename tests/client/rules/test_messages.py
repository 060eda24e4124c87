"""The MSG rules."""

import time
from dataclasses import dataclass
from datetime import timedelta

import pytest

import waypost
from tests.support.clients import bodies, take
from tests.support.naming import unique
from waypost import BodyType, BytesMessage, MapMessage, Message, Queue, StreamMessage, TextMessage


@dataclass
class Order:
    id: int
    lines: list[str]


def stamps(message):
    names = "id destination persistent priority timestamp expiration delivery_time"
    return [getattr(message, name) for name in names.split()]


def test_send_overwrites_the_headers_on_the_senders_object_too(session, queue):
    """MSG-1"""
    message = Message("x")
    message.id, message.destination = "mine", Queue("elsewhere")
    message.priority, message.persistent = 9, False
    session.send(queue, message, ttl=timedelta(minutes=1), delay=0.001)
    assert (message.destination, message.priority, message.persistent) == (queue, 4, True)
    assert message.expiration - message.timestamp == pytest.approx(60)
    assert message.delivery_time > message.timestamp
    assert stamps(take(session.consumer(queue))) == stamps(message)


def test_headers_that_the_application_sets(session, queue, topic):
    """MSG-2"""
    session.send(queue, "plain")
    session.send(queue, Message("set", correlation_id="c", reply_to=topic, type="t"))
    plain, with_headers = take(session.consumer(queue), 2)
    assert (plain.correlation_id, plain.reply_to, plain.type) == (None, None, None)
    assert (with_headers.correlation_id, with_headers.type) == ("c", "t")
    assert with_headers.reply_to == topic
    assert not plain.redelivered


def test_ids_are_unique_and_timestamps_true(client, queue):
    """MSG-3"""
    before = time.time()
    sent = [each for _ in range(2) for each in client.session().send_batch(queue, ["x"] * 9)]
    assert len({message.id for message in sent}) == 18
    assert all(message.id.startswith("ID:") for message in sent)
    assert all(before - 0.001 <= message.timestamp <= time.time() for message in sent)


def test_producer_defaults_and_overrides(session, queue):
    """MSG-4"""
    default = session.producer(queue).send("x")
    assert (default.persistent, default.priority, default.expiration) == (True, 4, None)
    assert default.delivery_time == default.timestamp
    producer = session.producer(queue, priority=7, persistent=False, ttl=60)
    assert (producer.send("x").priority, producer.send("x", priority=1).priority) == (7, 1)
    assert producer.send("x", ttl=0).expiration is None
    for bad in ({"priority": 10}, {"priority": -1}, {"persistent": 3}, {"ttl": -1}):
        with pytest.raises(waypost.JMSError):
            producer.send("x", **bad)
        with pytest.raises(waypost.JMSError):
            session.producer(queue, **bad)


def test_a_producer_has_one_destination_or_none(session, queue):
    """MSG-5"""
    with pytest.raises(waypost.UnsupportedOperation):
        session.producer(queue).send("x", destination=queue)
    with pytest.raises(waypost.UnsupportedOperation):
        session.producer().send("x")
    for bad in (None, 7, Queue(""), Queue("a\nb")):
        with pytest.raises(waypost.InvalidDestination):
            session.send(bad, "x")
    with pytest.raises(waypost.InvalidDestination):
        session.producer(unique("unbound"))
    session.producer().send("sent", destination=queue)
    assert bodies(session.browse(queue)) == ["sent"]


def test_property_and_map_names():
    """MSG-6"""
    for name in (None, "", "a-b", "1a", "a b", "not", "JMSXMine", "JMS_x", "JMSPriority"):
        with pytest.raises(waypost.IllegalArgument):
            Message(properties={name: 1})
    for name in (None, ""):
        with pytest.raises(waypost.IllegalArgument):
            MapMessage().write(name, 1)
        with pytest.raises(waypost.IllegalArgument):
            Message({name: 1})
    message = Message(properties={"заказ_1": 1, "$x": 2, "_y": 3}, correlation_id="c")
    assert list(message.properties) == ["заказ_1", "$x", "_y"]


def test_jmsx_properties(server, client, queue):
    """MSG-7"""
    login = server.login("application")
    sender = client.session(user=login.user, password=login.password)
    sender.send(queue, "x", properties={"JMSXGroupID": "g", "JMSXGroupSeq": 1})
    with pytest.raises(waypost.MessageFormat):
        sender.send(queue, "x", properties={"JMSXGroupID": 1})
    with pytest.raises(waypost.IllegalArgument):
        sender.send(queue, "x", properties={"JMSXUserID": "admin"})
    properties = take(client.session().consumer(queue)).properties
    assert properties == {"JMSXGroupID": "g", "JMSXGroupSeq": 1}
    assert (properties["JMSXUserID"], properties["JMSXDeliveryCount"]) == (login.user, 1)


def test_every_body_type_survives(every_client, queue):
    """MSG-8"""
    cases = [
        (None, BodyType.NONE, None),
        ("héllo \U0001f600", BodyType.TEXT, "héllo \U0001f600"),
        ("", BodyType.TEXT, ""),
        (TextMessage(), BodyType.TEXT, None),
        (b"\x80\x04pickle?", BodyType.BYTES, b"\x80\x04pickle?"),
        ({"a": 1, "b": None}, BodyType.MAP, {"a": 1, "b": None}),
        ([1, "two", b"3"], BodyType.STREAM, [1, "two", b"3"]),
        ({"a": [1, {"b": 2}]}, BodyType.OBJECT, {"a": [1, {"b": 2}]}),
        (Order(7, ["tea"]), BodyType.OBJECT, {"id": 7, "lines": ["tea"]}),
    ]
    session = every_client.session()
    session.send_batch(queue, [sent for sent, _, _ in cases])
    received = take(session.consumer(queue), len(cases))
    assert [(each.body_type, each.body) for each in received] == [case[1:] for case in cases]


def test_a_received_message_is_read_only_until_cleared(session, queue):
    """MSG-9, MSG-10"""
    session.send(queue, {"a": 1}, properties={"p": 1})
    message = take(session.consumer(queue))
    with pytest.raises(waypost.MessageNotWriteable):
        message.properties["p"] = 2
    with pytest.raises(waypost.MessageNotWriteable):
        message.write("a", 2)
    message.correlation_id = "headers stay writable"
    message.clear_properties()
    message.properties["q"] = 2
    assert (message.properties, message.body) == ({"q": 2}, {"a": 1})
    with pytest.raises(waypost.MessageNotWriteable):
        message.body = {"b": 2}
    message.clear_body()
    message.write("b", 2)
    assert (message.properties, message.body) == ({"q": 2}, {"b": 2})
    assert message.correlation_id == "headers stay writable"


@pytest.mark.parametrize("kind", [BytesMessage, StreamMessage])
def test_sequential_bodies_are_written_then_read(kind):
    """MSG-11"""
    message = kind()
    for _ in range(2):
        message.write(b"\x07")
        with pytest.raises(waypost.MessageNotReadable):
            message.read_into(bytearray(2))
        for _ in range(2):
            message.reset()
            assert message.read_into(bytearray(2)) == 1
        with pytest.raises(waypost.MessageNotWriteable):
            message.write(b"\x08")
        message.clear_body()
    with pytest.raises(waypost.MessageNotReadable):
        _ = BytesMessage(b"x").body_length


def test_a_failed_read_does_not_move():
    """MSG-12"""
    data, stream = BytesMessage(b"\x00\x09a"), StreamMessage(["text"])
    data.reset()
    stream.reset()
    for kind in ("int", "string"):
        with pytest.raises(waypost.MessageEOF):
            data.read(kind)
    assert (data.read("short"), data.read("byte"), data.read_into(bytearray(1))) == (9, 97, -1)
    with pytest.raises(waypost.NumberFormat):
        stream.read("int")
    assert stream.read("string") == "text"
    with pytest.raises(waypost.MessageEOF):
        stream.read()


def test_bytes_are_laid_out_as_in_java():
    """MSG-13"""
    values = {"boolean": True, "char": "é", "int": 258, "double": 1.0, "string": "a\0\U0001f600"}
    message = BytesMessage()
    for kind, value in values.items():
        message.write(value, kind)
    assert message.body.hex() == "0100e9000001023ff0000000000000000961c080eda0bdedb880"
    with pytest.raises(waypost.NullPointer):
        message.write(None, "string")
    with pytest.raises(waypost.MessageFormat):
        message.write("x" * 65536, "string")
    message.reset()
    assert {kind: message.read(kind) for kind in values} == values


def test_a_streams_bytes_field_is_read_in_parts():
    """MSG-14"""
    message, buffer = StreamMessage([None, b"", b"abcd", b"efg", 5]), bytearray(2)
    message.reset()
    assert [message.read_into(buffer) for _ in range(3)] == [-1, 0, 2]
    with pytest.raises(waypost.MessageFormat):
        message.read()
    assert [message.read_into(buffer) for _ in range(4)] == [2, -1, 2, 1]
    assert (buffer, message.read()) == (b"gf", 5)


def test_reading_the_body_as_a_type():
    """MSG-15"""
    assert Message().body_as(str) is None
    assert TextMessage().body_as(str) is None
    assert Message("x").body_as(str) == "x"
    assert Message({"a": 1}).body_as(dict) == {"a": 1}
    assert Message(Order(7, ["tea"])).body_as(Order) == Order(7, ["tea"])
    for body, kind in [("x", bytes), ([1], list), ({"id": "7"}, Order), (Order(7, []), str)]:
        with pytest.raises(waypost.MessageFormat):
            Message(body).body_as(kind)


def test_values_are_copied_in_and_out(connection, queue):
    """MSG-16"""
    session = connection.session("transacted")
    data, properties = bytearray(b"1"), {"p": 1}
    message = Message({"data": data}, properties=properties)
    data[0], properties["p"] = ord("x"), "edited"
    session.send(queue, message)
    message.body, message.properties["p"] = "second", 2
    session.send(queue, message)
    message.body = "never sent"
    session.commit()
    consumer = session.consumer(queue)
    first = take(consumer)
    first.body["data"] = "edited"
    assert first.body == {"data": b"1"}
    first.clear_body()
    first.clear_properties()
    session.rollback()
    again = [(each.body, each.properties["p"]) for each in take(consumer, 2)]
    assert again == [({"data": b"1"}, 1), ("second", 2)]


def test_a_reply_is_correlated_by_the_requests_id(server, session, queue):
    """MSG-17"""
    replies = Queue(server.queue())
    sent = session.send(queue, "question", reply_to=replies)
    session.reply(take(session.consumer(queue)), "answer")
    assert take(session.consumer(replies)).correlation_id == sent.id


def test_a_producers_headers_override_the_messages(session, queue):
    """MSG-18"""
    producer = session.producer(queue, type="producer", properties={"a": "producer"})
    producer.send(Message("x", type="own", correlation_id="own", properties={"a": 1, "b": "own"}))
    message = take(session.consumer(queue))
    assert (message.type, message.correlation_id) == ("producer", "own")
    assert message.properties == {"a": "producer", "b": "own"}
