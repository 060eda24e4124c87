"""The CONV rules, on properties, map entries and stream fields alike."""

import math

import pytest

import waypost
from tests.support.clients import take
from waypost import Byte, Char, Float, Long, MapMessage, Message, Short, StreamMessage
from waypost.model.values import type_name

SAMPLES = {
    "boolean": True, "byte": Byte(1), "short": Short(1), "int": 1, "long": Long(1),
    "float": Float(1), "double": 1.0, "char": Char("1"), "string": "1", "bytes": b"1",
}  # fmt: skip
ALSO_READABLE = {
    "boolean": "string", "char": "string", "long": "string", "double": "string",
    "byte": "short int long string", "short": "int long string", "int": "long string",
    "float": "double string", "string": "boolean byte short int long float double", "bytes": "",
}  # fmt: skip


def from_map(value, as_type):
    return MapMessage({"x": value}).read("x", as_type)


def from_stream(value, as_type):
    message = StreamMessage([value])
    message.reset()
    return message.read(as_type)


def from_property(value, as_type):
    return Message(properties={"x": value}).properties.read("x", as_type)


@pytest.fixture(params=[from_map, from_stream, from_property])
def read(request):
    return request.param


def test_what_each_part_may_hold():
    """CONV-1"""
    for value in (Char("c"), b"x", [1], {"a": 1}, object()):
        with pytest.raises(waypost.MessageFormat):
            Message(properties={"x": value})
    for value in ([1], {"a": 1}, object()):
        with pytest.raises(waypost.MessageFormat):
            MapMessage().write("x", value)
        with pytest.raises(waypost.MessageFormat):
            StreamMessage().write(value)
    assert MapMessage(SAMPLES).body == SAMPLES


def test_the_conversion_table(read):
    """CONV-2"""
    for stored, value in SAMPLES.items():
        if read is from_property and stored in ("char", "bytes"):
            continue
        for wanted in SAMPLES:
            if wanted == stored or wanted in ALSO_READABLE[stored].split():
                assert type_name(read(value, wanted)) == wanted
            else:
                with pytest.raises(waypost.MessageFormat):
                    read(value, wanted)


def test_string_to_boolean(read):
    """CONV-3"""
    texts = ["true", "TRUE", "tRuE", "false", "yes", "1", " true", ""]
    assert [read(text, "boolean") for text in texts] == [True] * 3 + [False] * 5


def test_string_to_number(read):
    """CONV-4"""
    assert [read(text, "byte") for text in ("+7", "-128", "007")] == [7, -128, 7]
    assert read("-9223372036854775808", "long") == -(2**63)
    for text in ("128", " 1", "1 ", "1_0", "0x1", "1.0", "", "-", "1\n", "9" * 5000):
        with pytest.raises(waypost.NumberFormat):
            read(text, "byte")
    texts = (" 1.5 ", "1e3", "2f", ".5D", "7.", "-Infinity")
    assert [read(text, "double") for text in texts] == [1.5, 1000, 2, 0.5, 7, -math.inf]
    assert math.isnan(read("NaN", "float"))
    assert read("1e99", "float") == math.inf
    for text in ("nan", "inf", "1_0", "", "1e", "NaNf"):
        with pytest.raises(waypost.NumberFormat):
            read(text, "double")


def test_null_and_missing_values(read):
    """CONV-5"""
    assert [read(None, kind) for kind in ("string", "bytes", "boolean")] == [None, None, False]
    for kind in ("byte", "short", "int", "long"):
        with pytest.raises(waypost.NumberFormat):
            read(None, kind)
    for kind in ("float", "double", "char"):
        with pytest.raises(waypost.NullPointer):
            read(None, kind)
    assert MapMessage().read("missing") is None
    assert Message().properties.read("missing", "boolean") is False


def test_values_are_spelled_as_in_java(read):
    """CONV-6"""
    spellings = [
        (True, "true"), (False, "false"), (1.0, "1.0"), (0.0, "0.0"), (0.001, "0.001"),
        (9999999.0, "9999999.0"), (1e7, "1.0E7"), (-0.00012, "-1.2E-4"), (Float(1.1), "1.1"),
        (Float(1e10), "1.0E10"), (math.inf, "Infinity"), (math.nan, "NaN"), (Short(-3), "-3"),
    ]  # fmt: skip
    assert [read(value, "string") for value, _ in spellings] == [text for _, text in spellings]


def test_python_types_and_their_ranges():
    """CONV-7"""
    values = (True, 2**31 - 1, 2**31, -(2**31) - 1, 0.5)
    assert [type_name(value) for value in values] == ["boolean", "int", "long", "long", "double"]
    for make in (
        lambda: Byte(128),
        lambda: Float(1e39),
        lambda: Message({"x": 2**63}),
        lambda: Message([2**63]),
        lambda: Message(properties={"x": 2**63}),
    ):
        with pytest.raises(waypost.MessageFormat):
            make()


def test_types_survive_transit(session, queue):
    """CONV-7"""
    properties = {f"a_{k}": v for k, v in SAMPLES.items() if k not in ("char", "bytes")}
    session.send(queue, SAMPLES, properties=properties)
    session.send(queue, list(SAMPLES.values()))
    as_map, as_stream = take(session.consumer(queue), 2)
    assert {name: type_name(value) for name, value in as_map.body.items()} == {
        k: k for k in SAMPLES
    }
    assert [type_name(value) for value in as_stream.body] == list(SAMPLES)
    assert [f"a_{type_name(value)}" for value in as_map.properties.values()] == list(properties)
