"""The native protocol's codec."""

from itertools import pairwise

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from waypost.envelope import BodyType, Envelope
from waypost.errors import MessageTooLarge, ProtocolError
from waypost.model import destinations, values
from waypost.wire import frames
from waypost.wire.framing import CLIENT_FRAMES, SERVER_FRAMES, FrameReader, pack

numbers = st.integers(0, 2**63 - 1)
addresses = st.one_of(st.builds(cls, st.text()) for cls in destinations.Destination.__args__)
typed = st.one_of(
    st.none(),
    st.booleans(),
    st.text(),
    st.floats(allow_nan=False),
    st.integers(-(2**63), 2**63 - 1),
    st.builds(values.Byte, st.integers(-128, 127)),
    st.builds(values.Short, st.integers(-(2**15), 2**15 - 1)),
    st.builds(values.Long, st.integers(-5, 5)),
    st.builds(values.Float, st.floats(width=32, allow_nan=False)),
)
envelopes = st.builds(
    Envelope,
    id=st.text(),
    destination=addresses,
    timestamp_ms=numbers,
    body_type=st.sampled_from(BodyType),
    body=st.none() | st.binary(),
    properties=st.dictionaries(st.text(), typed, max_size=4),
    reply_to=st.none() | addresses,
)
client_frames = st.one_of(
    st.builds(frames.Heartbeat),
    st.builds(frames.Hello, st.text(), st.none() | st.text()),
    st.builds(frames.Send, numbers, numbers, st.lists(envelopes, max_size=3)),
    st.builds(frames.Acknowledge, numbers, st.lists(numbers)),
    st.builds(frames.Subscribe, numbers, numbers, st.builds(frames.ConsumerSpec, addresses)),
)
deliveries = st.builds(frames.Delivered, numbers, numbers, numbers, st.booleans(), envelopes)
server_frames = st.one_of(
    st.builds(frames.Confirmed, numbers, numbers),
    st.builds(frames.Failed, numbers, st.text(), st.text()),
    st.builds(frames.Deliver, numbers, numbers, st.lists(deliveries, max_size=3)),
)
streams = st.one_of(
    st.tuples(st.just(CLIENT_FRAMES), st.lists(client_frames, min_size=1, max_size=4)),
    st.tuples(st.just(SERVER_FRAMES), st.lists(server_frames, min_size=1, max_size=4)),
)


@seed(1)
@given(streams, st.data())
def test_frames_survive_being_cut_anywhere(stream, data):
    decoder, sent = stream
    wire = b"".join(map(pack, sent))
    cuts = sorted(data.draw(st.lists(st.integers(0, len(wire)), max_size=12)))
    reader = FrameReader(decoder, len(wire))
    got = [f for a, b in pairwise([0, *cuts, len(wire)]) for f in reader.feed(wire[a:b])]
    assert got == sent
    assert b"".join(map(pack, got)) == wire  # so each value has kept its type too


@seed(1)
@given(streams, st.data())
def test_damaged_bytes_give_frames_or_a_protocol_error(stream, data):
    decoder, sent = stream
    wire = bytearray(b"".join(map(pack, sent)))
    for place in data.draw(st.lists(st.integers(0, len(wire) - 1), min_size=1, max_size=4)):
        wire[place] = data.draw(st.integers(0, 255))
    try:
        got = FrameReader(decoder, 1 << 20).feed(bytes(wire))
    except (ProtocolError, MessageTooLarge):
        return
    assert all(isinstance(frame, decoder.type) for frame in got)


def test_a_frame_over_the_limit_is_refused_by_its_length_alone():
    with pytest.raises(MessageTooLarge, match="1001 bytes"):
        FrameReader(CLIENT_FRAMES, 1000).feed((1001).to_bytes(4))
