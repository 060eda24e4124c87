"""The JSON form of a message."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from messaging.operations import documents
from waypost import envelope as envelopes
from waypost.envelope import JAVA_OBJECT, JSON, BodyType, Envelope
from waypost.errors import IllegalArgument, MessageFormat
from waypost.model.bodies import decode_body, encode_body
from waypost.model.destinations import Queue, TemporaryQueue, Topic
from waypost.model.values import Byte, Char, Float, Long, Short

ORDERS = Queue("orders")

reals = st.floats(allow_nan=False) | st.just(float("nan"))
property_values = st.one_of(
    st.none(),
    st.booleans(),
    st.text(),
    reals,
    st.integers(-(2**63), 2**63 - 1),
    st.integers(-128, 127).map(Byte),
    st.integers(-(2**15), 2**15 - 1).map(Short),
    st.integers(-(2**63), 2**63 - 1).map(Long),
    st.floats(width=32, allow_nan=False).map(Float),
)
fields = property_values | st.binary() | st.integers(0, 0xFFFF).map(chr).map(Char)
well_formed = st.one_of(
    st.none(),
    st.text(st.characters()),
    st.binary(),
    st.dictionaries(st.text(min_size=1), fields),
    st.lists(fields),
    st.just({"nested": [1, {"a": None}]}),
).map(encode_body)
any_bytes = st.tuples(
    st.sampled_from(BodyType),
    st.none() | st.binary() | st.sampled_from([b'{ "a" : 1.50 }', b"null", b"\x81\xa0\x01"]),
    st.sampled_from([None, JSON, JAVA_OBJECT]),
)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(
    body=well_formed | any_bytes,
    properties=st.dictionaries(st.text(), property_values, max_size=4),
    reply_to=st.sampled_from([None, Topic("a://b"), TemporaryQueue("ID:1")]),
    foreign=st.none() | st.binary(),
)
def test_a_message_comes_back_from_json_byte_for_byte(body, properties, reply_to, foreign):
    original = Envelope(
        "ID:1", Topic("events"), 5, body[0], body[1], properties, False, 9, 7, 6,
        "", reply_to, "kind", body[2], "ann", foreign,
    )  # fmt: skip
    line = json.dumps(documents.dump(original), ensure_ascii=False, allow_nan=False).encode()
    copy = documents.load(documents.parse(line), ORDERS)
    assert envelopes.encode(copy) == envelopes.encode(original)


def test_ordinary_messages_read_as_plain_json():
    body_type, data, _ = encode_body({"id": 7, "n": Short(2)})
    document = documents.dump(Envelope("ID:1", ORDERS, 1, body_type, data, {"region": "eu"}))
    assert document["body"] == {"id": 7, "n": {"short": 2}}
    assert document["properties"] == {"region": "eu"}
    assert "body_base64" not in document


def test_an_edited_body_wins_over_the_bytes_beside_it():
    document = documents.dump(Envelope("ID:1", ORDERS, 1, BodyType.TEXT, b"caf\xe9"))
    edited = json.dumps(document | {"body": "tea"}).encode()
    assert documents.load(documents.parse(edited), ORDERS).body == b"tea"


def test_sending_overwrites_the_id_and_the_times():
    """MSG-1, QUEUE-6, QUEUE-7"""
    line = b'{"id": "ID:old", "expires_ms": 1, "ttl": 60, "delay": 0.5, "body": {"a": [1]}}'
    sent = documents.compose(documents.parse(line), ORDERS)
    assert sent.id.startswith("ID:") and sent.id != "ID:old"
    assert (sent.expires_ms, sent.deliver_ms) == (
        sent.timestamp_ms + 60_000,
        sent.timestamp_ms + 500,
    )
    assert decode_body(sent.body_type, sent.body, sent.content_type) == {"a": [1]}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"priority": 10}', "priority"),
        ('{"bodyy": 1}', "bodyy"),
        ('{"properties": {"n": {"byte": 300}}}', "does not fit"),
        ('{"properties": {"n": {"short": "7"}}}', "not a JMS short"),
        ('{"properties": {"n": [1]}}', "must be plain"),
        ('{"properties": {"a b": 1}}', "cannot name a property"),
        ('{"body_type": "map", "body": [1]}', "map message"),
        pytest.param('{"body": ' + "[" * 100_000, "not a message", id="deep"),
    ],
)
def test_a_mistake_is_named(line, cause):
    with pytest.raises((MessageFormat, IllegalArgument), match=cause):
        documents.compose(documents.parse(line.encode()), ORDERS)
