"""Selectors against SQLite, which shares their logic wherever the types agree."""

import contextlib
import sqlite3

from hypothesis import given, settings
from hypothesis import strategies as st

from waypost.envelope import Envelope
from waypost.errors import InvalidSelector
from waypost.model.destinations import Queue
from waypost.model.values import Byte, Float, Long
from waypost.selectors import compile_selector

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)


def spelled(template, *parts):
    return st.tuples(*parts).map(lambda values: template.format(*values))


def one_of(words):
    return st.sampled_from(words.split("|"))


numbers = st.recursive(
    one_of("x|y|0|1|2|7|-3"),
    lambda inner: (
        spelled("{} {} {}", inner, one_of("+|-|*|/"), inner)
        | spelled("{}({})", one_of("|- "), inner)
    ),
    max_leaves=4,
)
negated = one_of("|NOT")
comparisons = st.one_of(
    spelled("{} {} {}", numbers, one_of("=|<>|<|<=|>|>="), numbers),
    spelled("{} {} BETWEEN {} AND {}", numbers, negated, numbers, numbers),
    spelled("s {} LIKE '{}'", negated, st.text("ab%_.\n", max_size=6)),
    spelled("s {} IN ('a', '{}')", negated, st.text("ab", max_size=2)),
    spelled("{} IS {} NULL", one_of("x|s"), negated),
)
conditions = st.recursive(
    comparisons,
    lambda inner: (
        spelled("{} {} {}", inner, one_of("AND|OR"), inner)
        | spelled("{} ({})", negated, inner)
        | spelled("NOT {}", inner)
    ),
    max_leaves=5,
)
small = st.none() | st.integers(-9, 9)


@seeded
@given(conditions, small, small, st.none() | st.text("ab.\n", max_size=6))
def test_agrees_with_sqlite(text, x, y, s):
    """SEL-2, SEL-11, SEL-12, SEL-13, SEL-15, SEL-16, SEL-17"""
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        query = f"SELECT {text} FROM (SELECT ? AS x, ? AS y, ? AS s)"
        (expected,) = database.execute(query, (x, y, s)).fetchone()
    message = Envelope("ID:1", Queue("q"), 0, properties={"x": x, "y": y, "s": s})
    assert compile_selector(text)(message) is (expected == 1)
    assert compile_selector(f"NOT ({text})")(message) is (expected == 0)


values = st.one_of(
    st.none(),
    st.booleans(),
    st.text(max_size=3),
    one_of("1e999|-0|99999999999999999999|true"),
    st.integers(-(2**63), 2**63 - 1),
    st.integers(-(2**63), 2**63 - 1).map(Long),
    st.integers(-128, 127).map(Byte),
    st.floats(),
    st.floats(width=32).map(Float),
)
words = one_of("x|y|s|(|)|,|'a'|'|1|1f|0x|.|e|-|*|=|<|NOT|AND|OR|IN|IS|NULL|LIKE|ESCAPE|BETWEEN")


@seeded
@given(conditions, values, values, values, st.booleans())
def test_no_value_makes_a_selector_raise(text, x, y, s, coerce):
    """SEL-1, SEL-9: a condition and its negation never both select."""
    message = Envelope("ID:1", Queue("q"), 0, properties={"x": x, "y": y, "s": s})
    selects, rejects = (compile_selector(t, coerce=coerce) for t in (text, f"NOT ({text})"))
    assert not (selects(message) and rejects(message))


@seeded
@given(st.lists(words | st.text(min_size=1, max_size=2), max_size=8).map(" ".join))
def test_any_text_compiles_or_names_a_column(text):
    """SEL-1"""
    try:
        selects = compile_selector(f"x {text}")
    except InvalidSelector as error:
        assert "column " in str(error)
    else:
        assert selects(Envelope("ID:1", Queue("q"), 0)) in (True, False)
