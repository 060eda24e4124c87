"""Bound names, physical names and wildcards, as text."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from registry import names, patterns
from waypost.errors import InvalidDestination, InvalidName


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("", []),
        ("jms/Orders", ["jms", "Orders"]),
        (r"a\/b/c", ["a/b", "c"]),
        ('"a/b"/c', ["a/b", "c"]),
        ("'it\\'s'", ["it's"]),
        ("it's", ["it's"]),
        (r"a\\/b", ["a\\", "b"]),
        (r"a\b", [r"a\b"]),
        ("java:comp/env/jms/x", ["jms", "x"]),
        ("java:/x", ["x"]),
    ],
)
def test_names_split_into_components(name, parts):
    """NAME-1, NAME-11"""
    assert names.split(name) == parts


@pytest.mark.parametrize(
    "name", ['"open', "'a'b", "a//b", "/a", "a/", '""', "a\\", "a\nb", "a/../b", "x" * 501]
)
def test_malformed_names_are_refused(name):
    """NAME-1"""
    with pytest.raises(InvalidName):
        names.split(name)


@settings(derandomize=True, max_examples=200)
@given(st.lists(st.text("ab/\\'\" я", min_size=1, max_size=6), max_size=4))
def test_any_components_survive_joining(parts):
    """NAME-1"""
    assert names.split(names.join(parts)) == parts


@pytest.mark.parametrize(
    ("pattern", "matched", "unmatched"),
    [
        ("a.*", ["a.b"], ["a", "a.b.c", "b.b"]),
        ("a.>", ["a", "a.b", "a.b.c"], ["ab", "b.a"]),
        ("*.b.>", ["a.b", "x.b.c"], ["b", "a.c"]),
        ("a*", ["a*"], ["ab"]),
    ],
)
def test_wildcards_match_words(pattern, matched, unmatched):
    """EXT-4"""
    assert [name for name in matched + unmatched if patterns.matches(pattern, name)] == matched


def test_a_pattern_covers_a_wildcard_only_if_it_matches_all_that_that_does():
    def spelled(words, most):
        return [".".join(w) for n in range(1, most + 1) for w in itertools.product(words, repeat=n)]

    every_name = spelled("abc", 4)
    wildcards = spelled("ab*", 2) + [f"{start}.>" for start in spelled("ab*", 2)] + [">"]
    reach = {w: {name for name in every_name if patterns.matches(w, name)} for w in wildcards}
    for grant, wanted in itertools.product(wildcards, repeat=2):
        if (grant, wanted) != ("*.>", ">"):  # the same names, but spelled apart: refused
            assert patterns.matches(grant, wanted) == (reach[wanted] <= reach[grant])


def test_in_a_bound_name_a_slash_also_ends_a_word():
    paths = ["jms", "jms/a", "jms/a/b", "jms/a.b", "jms.a", "jmsx"]

    def matched(pattern):
        return [path for path in paths if patterns.matches_bound_name(pattern, path)]

    assert matched("jms/>") == ["jms", "jms/a", "jms/a/b", "jms/a.b"]
    assert matched("jms/*") == ["jms/a"]
    assert matched("jms.>") == ["jms", "jms.a"]


@pytest.mark.parametrize("name", ["", "a,b", "a.*", ">", " a", "a\0", "queue://a", "..", "x" * 201])
def test_impossible_physical_names_are_refused(name):
    with pytest.raises(InvalidDestination):
        patterns.check_physical_name(name)


def test_the_longest_name_leaves_room_for_the_brokers_prefixes():
    name = "x" * patterns.MAX_NAME_LENGTH
    patterns.check_physical_name(f"DLQ.EXPIRED.{name}")
    with pytest.raises(InvalidDestination, match="limit is 200"):
        patterns.check_physical_name(f"DLQ.{name}x")
