"""AMQP's types and frames, with bytes split anywhere, and with Proton as a second opinion."""

import itertools
import struct
import tracemalloc

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from messaging.gateways.amqp.codec import decoding, encoding, frames, repeated, sections
from messaging.gateways.amqp.codec import performatives as p
from messaging.gateways.amqp.codec.conditions import Malformed, TooComplex, Violation
from messaging.gateways.amqp.codec.values import Described, Symbol, Timestamp, UInt, ULong
from messaging.gateways.amqp.mapping import identifiers
from messaging.gateways.amqp.mapping.writing import write_message
from tests.protocols import amqp_client, fuzz
from waypost.envelope import decode, encode
from waypost.model.values import Byte, Char, Float, Long, Short

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)


def signed(bits):
    return st.integers(-(1 << bits - 1), (1 << bits - 1) - 1)


KEYS = st.one_of(
    st.text(max_size=300),
    st.text("abc:-").map(Symbol),
    st.integers(0, 2**32 - 1).map(UInt),
    st.integers(0, 2**64 - 1).map(ULong),
    st.uuids(),
    st.binary(max_size=300),
)
SCALARS = st.one_of(
    KEYS,
    st.none(),
    st.booleans(),
    signed(64),
    signed(8).map(Byte),
    signed(16).map(Short),
    signed(64).map(Long),
    signed(64).map(Timestamp),
    st.floats(allow_nan=False),
    st.floats(allow_nan=False, width=32).map(Float),
    st.characters(max_codepoint=0xD7FF).map(Char),
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner)
        | st.dictionaries(KEYS, inner)
        | st.builds(Described, st.integers(0x100, 0x200).map(ULong), inner)
    ),
    max_leaves=12,
)


def read_frames(chunks):
    decoder, found = frames.Decoder(), []
    for chunk in chunks:
        decoder.feed(chunk)
        found += iter(decoder.next, None)
    return found


@seeded
@given(VALUES, st.data())
def test_a_value_comes_back_and_no_start_of_it_passes_for_one(value, data):
    encoded = encoding.encode(value)
    assert decoding.read(encoded) == (value, len(encoded))
    assert decoding.skip(encoded, 0) == len(encoded)
    with pytest.raises(Malformed):
        decoding.read(encoded[: data.draw(st.integers(0, len(encoded) - 1))])


@seeded
@given(VALUES)
def test_proton_reads_what_we_write_and_we_read_what_it_writes(value):
    theirs = pytest.importorskip("proton").Data()
    encoded = encoding.encode(value)
    assert theirs.decode(encoded) == len(encoded)
    assert decoding.read(bytes(theirs.encode()))[0] == value


def test_the_types_that_only_others_write():
    proton = pytest.importorskip("proton")
    data = proton.Data()
    data.put_object([
        proton.ubyte(200), proton.ushort(60_000), proton.decimal32(1), proton.char("😀"),
        proton.Array(proton.UNDESCRIBED, proton.Data.STRING, "a", "b"),
        proton.Array(proton.symbol("d"), proton.Data.INT, 1),
        proton.Array(proton.UNDESCRIBED, proton.Data.LIST, [1], []),
    ])  # fmt: skip
    expected = [200, 60_000, b"\0\0\0\1", "😀", ["a", "b"], [Described("d", 1)], [[1], []]]
    assert decoding.read(bytes(data.encode()))[0] == expected


@seeded
@given(st.data())
def test_bytes_may_be_split_anywhere(data):
    samples = amqp_client.samples()
    stream = frames.HEARTBEAT.join(samples)
    cuts = [0, *sorted(data.draw(st.lists(st.integers(0, len(stream))))), len(stream)]
    found = read_frames(stream[a:b] for a, b in itertools.pairwise(cuts))
    assert found == read_frames(samples)
    assert len(found) == len(samples) + 3
    assert frames.pack(*found[5]) == samples[2]


def test_or_come_one_by_one():
    stream = b"".join(amqp_client.samples())
    assert read_frames(bytes([byte]) for byte in stream) == read_frames([stream])


@seeded
@given(st.integers(0, 2**32 - 1), st.booleans(), st.booleans(), st.binary())
def test_the_fixed_layouts_say_what_the_general_ones_do(number, settled, more, payload):
    stream = frames.transfer(1, 2, number, settled, more, len(payload)) + payload
    assert read_frames([stream + frames.settlement(1, 0, number, p.Accepted().encode())]) == [
        (1, p.Transfer(2, number, number.to_bytes(4), 0, settled, more), payload),
        (1, p.Disposition(p.RECEIVER, 0, number, True, p.Accepted()), b""),
    ]


U32 = st.sampled_from([0, 1, 255, 256, 2**32 - 1])
STATES = st.sampled_from([None, p.Accepted(), p.TransactionalState(b"1", p.Modified(True))])
FLAGS = st.none() | st.booleans()


@seeded
@given(
    st.builds(p.Transfer, U32, U32, st.binary(max_size=32), U32, FLAGS, FLAGS, state=STATES)
    | st.builds(p.Disposition, st.booleans(), U32, st.none() | U32, FLAGS, STATES),
    st.booleans(),
)
def test_the_quick_way_reads_what_the_general_way_does(performative, is_wide):
    body = performative.encode()
    if is_wide:
        body = body[:3] + struct.pack(">BII", 0xD0, body[4] + 3, body[5]) + body[6:]
    assert frames.read_performative(body + b"x") == (performative, b"x")
    quickly = repeated.read_common(body + b"x", 0, len(body) + 1)
    is_cut_short = performative == p.Disposition(*msgspec.structs.astuple(performative)[:2])
    assert quickly == (None if is_cut_short else (performative, len(body)))


@seeded
@given(VALUES, KEYS, st.dictionaries(st.text(), SCALARS))
def test_any_message_is_stored_and_delivered_unchanged(body, message_id, properties):
    sent = (
        sections.Properties(message_id).encode()
        + amqp_client.section(sections.APPLICATION, properties)
        + amqp_client.section(sections.VALUE, body)
    )
    stored = decode(encode(fuzz.amqp_reader().read(sent, fuzz.wire.QUEUE)))
    assert write_message(stored, 1, fuzz.AMQP_ADDRESSES).endswith(sent)
    assert identifiers.as_amqp(stored.id) == message_id


@pytest.mark.parametrize(
    "bomb",
    [
        b"\xf0" + struct.pack(">II", 5, 2**32 - 1) + b"\x40",
        b"\xf0" + struct.pack(">II", 5 + 9 * 500, 500) + b"\xf0"
        + (struct.pack(">II", 5, 1000) + b"\x40") * 500,
        b"\x00" * 100_000,
    ],
    ids=["an array of nulls", "arrays of those", "descriptors"],
)  # fmt: skip
def test_a_few_bytes_cannot_take_much_memory(bomb):
    tracemalloc.start()
    try:
        with pytest.raises(TooComplex):
            decoding.read(bomb)
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


def test_a_large_frame_is_refused_by_its_header():
    with pytest.raises(Violation, match="A frame may have"):
        read_frames([struct.pack(">IBBH", frames.MAX_BYTES + 1, 2, 0, 0)])


def test_a_short_fuzz():
    _, outcomes = fuzz.fuzz("amqp", 1, range(1500))
    assert outcomes > 30
