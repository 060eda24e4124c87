"""The STOMP codec, without sockets."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from messaging.gateways.stomp.addresses import AddressBook
from messaging.gateways.stomp.frames import MAX_HEAD_BYTES, VERSIONS, Decoder, Frame, pack
from messaging.gateways.stomp.messages import write_message
from tests.protocols import fuzz
from waypost.envelope import BodyType, Envelope
from waypost.errors import MessageTooLarge, ProtocolError
from waypost.model.destinations import Name, Queue, TemporaryQueue, Topic

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)

texts = st.text("ab :\\\n\rcé😀", max_size=6)
frames = st.tuples(st.dictionaries(texts.filter(bool), texts, max_size=3), st.binary(max_size=9))


def decode(version, *chunks):
    decoder, result = Decoder(100), []
    decoder.version = version
    for chunk in chunks:
        decoder.feed(chunk)
        result.extend(decoder)
    return result


@seeded
@given(st.lists(frames, max_size=4), st.sampled_from(["1.1", "1.2"]), st.data())
def test_frames_survive_being_cut_anywhere(contents, version, data):
    sent = [
        Frame("SEND", headers | ({"content-length": str(len(body))} if 0 in body else {}), body)
        for headers, body in contents
    ]
    stream = b"\r\n\n".join(pack(*frame, version=version) for frame in sent)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(stream)))))
    chunks = (stream[a:b] for a, b in itertools.pairwise([0, *cuts, len(stream)]))
    assert decode(version, *chunks) == sent


@pytest.mark.parametrize(
    ("version", "data", "headers"),
    [
        ("1.0", b"SEND\na: b\\c \n\n\0", {"a": "b\\c"}),
        ("1.1", b"SEND\na: b\\c\r\n\n\0", {"a": " b:\r"}),
        ("1.1", b"SEND\r\na:b\r\n\r\n\0", {"a": "b"}),
        ("1.2", b"SEND\na:b:c\r\na:second\n\n\0", {"a": "b:c"}),
        ("1.2", b"STOMP\npasscode:a\\b \n\n\0", {"passcode": "a\\b "}),
    ],
)
def test_each_version_reads_headers_its_way(version, data, headers):
    assert [frame.headers for frame in decode(version, data)] == [headers]


@pytest.mark.parametrize(
    ("data", "error", "reason"),
    [
        (b"SEND\na:\\t\n\n", ProtocolError, "not an escape"),
        (b"SEND\nnothing\n\n", ProtocolError, "not name:value"),
        (b"SEND\na:b\0", ProtocolError, "blank line"),
        (b"SEND\ncontent-length:1\n\n\xc3\xa9\0", ProtocolError, "counts bytes"),
        (b"SEND\ncontent-length:-1\n\n", ProtocolError, "whole number"),
        (b"SEND\ncontent-length:101\n\n", MessageTooLarge, "100 bytes"),
        (b"SEND\n\n" + b"x" * 101, MessageTooLarge, "100 bytes"),
        (b"x" * MAX_HEAD_BYTES, MessageTooLarge, "headers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_frames_are_refused_before_they_end(data, error, reason):
    with pytest.raises(error, match=reason):
        decode("1.2", data)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_senders_text_cannot_forge_headers_or_frames(version):
    properties = {"a": "x\nforged:1\n\n\0ERROR\n\n\0", "content-length": "1", "reply-to:x\nb": ""}
    envelope = Envelope("ID:1", Queue("q"), 0, BodyType.TEXT, b"a\0b", properties)
    headers, body = write_message(envelope, 1, AddressBook("c", print))
    (frame,) = decode(version, pack("MESSAGE", headers, body, version=version))
    assert frame.body == b"a\0b"
    assert not {"forged", "reply-to", "b"} & set(frame.headers)


def test_addresses():
    created = []
    addresses = AddressBook("ID:c", created.append)
    assert addresses.read("orders") == Queue("orders")
    assert addresses.read("/name/jms/a,b") == Name("jms/a,b")
    assert addresses.read("/topic/a, /queue/b,/topic/c") == Topic("a,queue://b,c")
    assert addresses.read("/temp-queue/r") == addresses.read("/remote-temp-queue/ID:c:1")
    assert addresses.write(addresses.read("/temp-queue/r")) == "/temp-queue/r"
    assert created == [TemporaryQueue("ID:c:1")]


def test_mutants_give_frames_or_waypost_errors():
    _, outcomes = fuzz.fuzz("stomp", 1, range(2000))
    assert outcomes > 20
