"""Feeds mutated conversations to a codec, outside CI:

    python -m tests.protocols.fuzz openwire --seconds 600

Any input must give commands or a Waypost error, the same ones however its bytes are cut. A message
that is accepted must be storable, and must be deliverable over each protocol or refused there
with MessageFormat. Inputs that reach a new outcome are kept and mutated further.
"""

import argparse
import contextlib
import itertools
import random
import re
import time

import msgspec

from messaging.gateways.amqp.codec import frames as amqp
from messaging.gateways.amqp.codec import repeated, sections
from messaging.gateways.amqp.codec.performatives import Transfer
from messaging.gateways.amqp.mapping import writing
from messaging.gateways.amqp.mapping.addresses import Addresses
from messaging.gateways.amqp.mapping.reading import MessageReader
from messaging.gateways.openwire import decoder as openwire
from messaging.gateways.openwire.dispatch import DispatchWriter
from messaging.gateways.openwire.identifiers import CONSUMER_ID, Id
from messaging.gateways.openwire.messages import Message
from messaging.gateways.stomp import frames as stomp
from messaging.gateways.stomp.addresses import AddressBook
from messaging.gateways.stomp.messages import read_message, write_message
from tests.protocols import amqp_client, wire
from waypost.envelope import Envelope, decode, encode
from waypost.errors import MessageFormat, WaypostError

SAMPLES = {
    "openwire": wire.openwire_samples,
    "stomp": wire.stomp_samples,
    "amqp": amqp_client.samples,
}
AMQP_ADDRESSES = Addresses(lambda name, kind: None)

_LIMIT = 2000
_TOKENS = [
    *(bytes([byte]) for byte in b'\0\1\x0b\x0c\x7f\x80\xff\n\r:\\,[{"-9'),
    b"\x7f\xff\xff\xff",
    b"\xff\xff\xff\xff",
    b"\xed\xa0\x80",
    b"\\ud800",
    b"9" * 30,
    b"\x0c\0\0\0\1" * 40,
    b"[" * 1500,
    b"\ncontent-length:",
    *(
        bytes([code])
        for code in b"\x40\x45\x53\x73\x80\x83\x98\xa0\xa1\xa3\xb1\xc0\xc1\xd0\xe0\xf0"
    ),
    b"\xe0\x02\xff\x40",
    b"\x00\x53\x77",
]
_DISPATCHER = DispatchWriter(Id(CONSUMER_ID, "c"), wire.QUEUE)


def mutate(rng, data, others):
    """A few random edits: overwritten, inserted, dropped or borrowed bytes."""
    data = bytearray(data)
    for _ in range(rng.choice((1, 1, 2, 3, 8))):
        at, other = rng.randrange(len(data) + 1), rng.choice(others)
        borrowed = other[rng.randrange(len(other) + 1) :][: rng.randrange(60)]
        piece = rng.choice((rng.choice(_TOKENS), rng.randbytes(1), borrowed, b""))
        data[at : at + rng.choice((len(piece), len(piece), 0, rng.randrange(8)))] = piece
    return bytes(data)


def _mutate_amqp(rng, data, others):
    """Half keep their size, since lists and maps state theirs too."""
    if rng.random() < 0.5 or not data:
        return mutate(rng, data, others)
    at = rng.randrange(len(data))
    return data[:at] + rng.choice((rng.choice(_TOKENS)[:1], rng.randbytes(1))) + data[at + 1 :]


def mutate_frame(rng, protocol, frame, others):
    """Most binary mutants get a true length, or they would never pass the framing."""
    if protocol == "amqp" and rng.random() < 0.9:
        return (len(data := _mutate_amqp(rng, frame[4:], others)) + 4).to_bytes(4) + data
    if protocol == "openwire" and rng.random() < 0.9:
        data = mutate(rng, frame[4:], others)
        return len(data).to_bytes(4) + data
    return mutate(rng, frame, others)


def _openwire(chunks, _version):
    decoder = openwire.Decoder(_LIMIT)
    for chunk in chunks:
        decoder.feed(chunk)
        for command in decoder:
            yield command.content if isinstance(command, Message) else command


def _stomp(chunks, version):
    decoder, addresses = stomp.Decoder(_LIMIT), AddressBook("c", lambda _: None)
    decoder.version = version
    for chunk in chunks:
        decoder.feed(chunk)
        for frame in decoder:
            yield read_message(frame, "ID:1", addresses) if frame.command == "SEND" else frame


def amqp_reader():
    return MessageReader(AMQP_ADDRESSES, "user")


def _amqp(chunks, _version):
    decoder, reader = amqp.Decoder(), amqp_reader()
    for start in re.finditer(b"\0\x53[\x14\x15]", whole := b"".join(chunks)):
        if quickly := repeated.read_common(whole, start.start(), len(whole)):
            generally = amqp.read_performative(whole[start.start() :])
            assert repr(generally) == repr((quickly[0], whole[quickly[1] :])), "the two ways differ"
    for chunk in chunks:
        decoder.feed(chunk)
        for _, performative, payload in iter(decoder.next, None):
            if isinstance(performative, Transfer):
                envelope = reader.read(payload, wire.QUEUE)
                delivered = sections.split(writing.write_message(envelope, 1, AMQP_ADDRESSES))
                assert delivered.body == sections.split(payload).body, "a body has changed"
                yield msgspec.structs.replace(envelope, id=envelope.id[:3], amqp=None)
            else:
                yield performative


def _deliver(envelope, version):
    stored = decode(encode(envelope))
    with contextlib.suppress(MessageFormat):
        _DISPATCHER.message(stored, DispatchWriter.key("lane", 1), 1, 0)
    with contextlib.suppress(MessageFormat):
        amqp_reader().read(writing.write_message(stored, 1, AMQP_ADDRESSES), wire.QUEUE)
    with contextlib.suppress(MessageFormat):
        headers, body = write_message(stored, 1, AddressBook("c", lambda _: None))
        decoder = stomp.Decoder(1 << 24)
        decoder.version = version
        decoder.feed(stomp.pack("MESSAGE", headers, body, version=version))
        (frame,) = decoder
        assert frame.body == body, "a message broke out of its STOMP frame"
        assert len(frame.headers) <= len(headers), "text became a header"


def outcome(protocol, chunks, version="1.2"):
    """What the codec makes of a stream, as comparable text."""
    results = []
    try:
        for result in {"openwire": _openwire, "stomp": _stomp, "amqp": _amqp}[protocol](
            chunks, version
        ):
            if isinstance(result, Envelope):
                _deliver(result, version)
                # These depend on the moment of decoding.
                result = msgspec.structs.replace(
                    result, timestamp_ms=0, deliver_ms=0, expires_ms=bool(result.expires_ms)
                )
            results.append(repr(result))
    except WaypostError as error:
        results.append(repr(error))
    return results


def _kind(result):
    """A result without its particulars: its class, then its wording if an error, else its size."""
    name, _, details = result.partition("(")
    if details.startswith(("'", '"')):
        return name, *re.findall(r"(?<= )[a-z]{2,12}(?= )", details)
    return name, len(details) // 25


def _is_one_command(protocol, data):
    """Only after such a start is the mutant's outcome the second."""
    return len(outcome(protocol, [data, data])) == 2


def fuzz(protocol, seed, rounds):
    """Try one input for each item of `rounds`. Gives the inputs tried and the outcomes seen."""
    rng, corpus, seen, tried = random.Random(seed), SAMPLES[protocol](), set(), 0
    firsts = [each for each in corpus if _is_one_command(protocol, each)]
    for _ in rounds:
        mutant = mutate_frame(rng, protocol, rng.choice(corpus), corpus)
        data, version = rng.choice(firsts) + mutant + rng.choice(corpus), rng.choice(stomp.VERSIONS)
        cuts = [0, *sorted(rng.choices(range(len(data) + 1), k=rng.randrange(1, 6))), len(data)]
        try:
            whole = outcome(protocol, [data], version)
            assert whole == outcome(
                protocol, [data[a:b] for a, b in itertools.pairwise(cuts)], version
            )
        except Exception as error:
            error.add_note(f"seed {seed}, version {version}, cuts {cuts}, input {data!r}")
            raise
        kind = _kind("".join(whole[1:2]))
        if kind not in seen and len(corpus) < 5000 and len(mutant) < 2 * _LIMIT:
            seen.add(kind)
            corpus.append(mutant)
        tried += 1
    return tried, len(seen)


def main():
    parser = argparse.ArgumentParser(description="Fuzz a protocol codec.")
    parser.add_argument("protocol", choices=SAMPLES)
    parser.add_argument("--seconds", type=float, default=600, help="of processor time")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    rounds = iter(lambda: time.process_time() < options.seconds, False)
    tried, outcomes = fuzz(options.protocol, options.seed, rounds)
    print(f"{options.protocol}: {tried} inputs, {outcomes} kinds of outcome, no failure")


if __name__ == "__main__":
    main()
