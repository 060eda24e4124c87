"""A layered mapping, against a plain dict."""

from hypothesis import given, settings
from hypothesis import strategies as st

from registry.layered import changed

KEYS = st.integers(480, 520).map(str)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.dictionaries(KEYS, st.none() | st.integers(), max_size=3), max_size=12))
def test_each_version_keeps_its_own_content(steps):
    first = {str(number): number for number in range(500)}
    versions = [(first, dict(first))]
    for changes in steps:
        latest, plain = versions[-1]
        plain = {key: value for key, value in (plain | changes).items() if value is not None}
        versions.append((changed(latest, changes), plain))
    for mapping, plain in versions:
        for key in map(str, range(480, 521)):
            assert (mapping.get(key), key in mapping) == (plain.get(key), key in plain)
        assert (dict(mapping), len(mapping)) == (plain, len(plain))
