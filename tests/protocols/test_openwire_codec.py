"""The OpenWire codec, without sockets."""

import codecs
import itertools
import time
import tracemalloc
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from messaging.gateways.openwire.bodies import pack_body, read_body
from messaging.gateways.openwire.commands import ShutdownInfo
from messaging.gateways.openwire.decoder import Decoder
from messaging.gateways.openwire.primitives import I32
from messaging.gateways.openwire.text import from_java, to_java
from tests.protocols import fuzz, wire
from waypost.envelope import BodyType, Envelope, encode
from waypost.errors import MessageFormat, MessageTooLarge, ProtocolError
from waypost.model.bodies import encode_body
from waypost.model.destinations import Topic
from waypost.model.values import Byte, Char, Float, Long, Short

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)

scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.text(max_size=8),
    st.integers(-(2**31), 2**31 - 1),
    st.integers(-128, 127).flatmap(lambda n: st.sampled_from([Byte(n), Short(n), Long(n)])),
    st.floats(allow_nan=False),
    st.floats(width=32, allow_nan=False).map(Float),
)
fields = scalars | st.binary(max_size=8) | st.characters(max_codepoint=0xFFFF).map(Char)
names = st.text(min_size=1, max_size=5)
bodies = st.one_of(
    st.none(),
    st.text(),
    st.binary(),
    st.dictionaries(names, fields, max_size=4),
    st.lists(fields, max_size=4),
)


def decode(*chunks, limit=100_000):
    decoder, commands = Decoder(limit), []
    for chunk in chunks:
        decoder.feed(chunk)
        commands.extend(decoder)
    return commands


@seeded
@given(st.data())
def test_a_conversation_may_be_cut_anywhere(data):
    samples = wire.openwire_samples()
    stream = b"".join(samples)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(stream)), max_size=30)))
    chunks = [stream[a:b] for a, b in itertools.pairwise([0, *cuts, len(stream)])]
    commands = fuzz.outcome("openwire", chunks)
    assert commands == fuzz.outcome("openwire", samples)
    assert len(commands) == len(samples)


@seeded
@given(bodies, st.dictionaries(names, scalars, max_size=4), st.none() | st.text(max_size=8))
def test_bodies_and_property_types_survive(value, properties, correlation_id):
    """MSG-8, CONV-7"""
    body_type, body, _ = encode_body(value)
    kind, content = pack_body(Envelope("ID:1", wire.QUEUE, 0, body_type, body))
    frame = wire.message(
        kind, content, properties=properties, correlation_id=correlation_id, reply_to=Topic("r")
    )
    (message,) = decode(*(bytes([byte]) for byte in frame))
    envelope = message.content
    assert (envelope.body_type, envelope.body) == (body_type, body)
    assert encode(envelope.properties) == encode(properties)
    assert (envelope.correlation_id, envelope.reply_to) == (correlation_id, Topic("r"))
    assert envelope.id == "ID:test-1:1:1:2:1"


def test_modified_utf8_is_javas():
    assert from_java(bytes.fromhex("61eda0bdedb880c080")) == "a😀\0"
    assert to_java("a😀") == bytes.fromhex("61eda0bdedb880")
    assert from_java(to_java("\ufeff\ud83d")) == "\ufeff\ud83d"


def as_java_writes(text):
    units = memoryview(text.encode("utf-16", "surrogatepass")[2:]).cast("H")
    return "".join(map(chr, units)).encode("utf-8", "surrogatepass")


def through_both_ways(text):
    stored, written = text.encode("utf-8", "surrogatepass"), as_java_writes(text)
    envelope = Envelope("ID:1", wire.QUEUE, 0, BodyType.TEXT, stored)
    assert pack_body(envelope)[1][4:] == written
    for sent in (written.replace(b"\0", b"\xc0\x80"), stored):  # Not every client is Java.
        assert read_body(28, I32.pack(len(sent)) + sent)[1] == stored


@seeded
@given(
    st.text("a\0é한\u1fff\ucfff\ud7ff\ue000\ufeff\uffff\ud83d😀\U0010ffff", min_size=1, max_size=9)
)
def test_a_long_text_is_converted_whatever_falls_on_the_edge_of_a_piece(pattern):
    through_both_ways(pattern * (140_000 // len(as_java_writes(pattern))))


@pytest.mark.parametrize("pattern", ["😀", "Grüße заказ 한국 😀 "], ids=["emoji", "mixed"])
def test_a_long_text_takes_no_step_of_python_for_each_emoji(pattern):
    """Such steps cost the node seconds for a text of 16 MiB."""
    text, steps = pattern * 50_000, itertools.count()
    stored, written = text.encode(), as_java_writes(text)
    envelope = Envelope("ID:1", wire.QUEUE, 0, BodyType.TEXT, stored)
    passing = codecs.lookup_error("surrogatepass")
    codecs.register_error("surrogatepass", lambda error: (next(steps), passing(error))[1])
    tracemalloc.start()
    try:
        assert read_body(28, I32.pack(len(written)) + written)[1] == stored
        assert pack_body(envelope)[1][4:] == written
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        codecs.register_error("surrogatepass", passing)
    assert next(steps) < 100
    assert peak < 5 * len(written)  # An object for each character would take far more.


@pytest.mark.parametrize("damage", [b"\xed\xa0", b"\x80", b"\xc0", b"\xff"])
def test_damage_deep_in_a_long_text_is_found(damage):
    text = (as_java_writes("😀") * 20_000 + damage) * 2
    (message,) = decode(wire.message(28, I32.pack(len(text)) + text), limit=1 << 20)
    assert isinstance(message.content, MessageFormat)
    with pytest.raises(MessageFormat, match="malformed"):
        pack_body(Envelope("ID:1", wire.QUEUE, 0, BodyType.TEXT, b"a" * 70_000 + damage))


def test_a_producer_may_change_its_destination():
    destinations = [Topic("a"), Topic("b"), wire.QUEUE, Topic("a")]
    messages = decode(*(wire.message(destination=each) for each in destinations))
    assert [message.content.destination for message in messages] == destinations


@pytest.mark.parametrize("size", [1, 1000, 1 << 20])
def test_an_oversized_message_is_skipped_and_the_stream_goes_on(size):
    stream = wire.message(content=bytes(280_000), call=7) + wire.command(11)
    chunks = (stream[at : at + size] for at in range(0, len(stream), size))
    refused, following = decode(*chunks, limit=100)
    assert (refused.call, type(refused.content)) == (7, MessageTooLarge)
    assert isinstance(following, ShutdownInfo)


def test_an_oversized_command_is_refused_by_its_length():
    with pytest.raises(ProtocolError, match="2147483647 bytes"):
        decode(b"\x7f\xff\xff\xff\x03")


def test_decompression_stops_at_the_limit():
    frame = wire.message(26, zlib.compress(bytes(50_000_000), 1), compressed=True)
    tracemalloc.start()
    (message,) = decode(frame)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert isinstance(message.content, MessageTooLarge)
    assert peak < 5_000_000


@pytest.mark.parametrize(
    ("frame", "reason"),
    [
        (wire.message(27, b"\x0c\0\0\0\1" * 5000), "nest at most"),
        (wire.message(27, bytes(250_001)), "at most 250000 values"),
        (wire.message(25, I32.pack(2**31 - 1)), "malformed"),
        (wire.message(28, I32.pack(1) + b"\xfe"), "malformed"),
        (wire.message(correlation_id="\ud800"), "malformed"),
        (wire.message(26, zlib.compress(b"abc")[:-3], compressed=True), "cut short"),
        (wire.message(properties={"AMQ_SCHEDULED_DELAY": "soon"}), "whole milliseconds"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_fails_alone(frame, reason):
    bad, good = decode(frame + wire.message())
    assert isinstance(bad.content, MessageFormat)
    assert reason in str(bad.content)
    assert isinstance(good.content, Envelope)


@pytest.mark.parametrize("fields", [[0] * 250_001, [[0] * 60_000] * 5], ids=["flat", "nested"])
def test_a_stored_stream_of_too_many_values_is_not_converted(fields):
    with pytest.raises(MessageFormat, match="at most 250000 values"):
        pack_body(Envelope("ID:1", wire.QUEUE, 0, BodyType.STREAM, encode(fields)))


def test_mutants_give_commands_or_waypost_errors():
    _, outcomes = fuzz.fuzz("openwire", 1, range(2000))
    assert outcomes > 20


def test_a_time_to_live_from_a_wrong_clock_counts_by_ours():
    """QUEUE-6. The sample's timestamp is years old."""
    [sent] = decode(wire.message(expires_ms=1_700_000_000_000 + 60_000))
    assert abs(sent.content.expires_ms - time.time() * 1000 - 60_000) < 10_000
