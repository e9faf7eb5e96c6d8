"""`version_key` against `packaging`."""

from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.version import Version

from crawler.model.builds import Release
from crawler.model.names import version_key

SEPARATORS = st.sampled_from(["", ".", "-", "_"])
NUMBERS = st.sampled_from(["0", "1", "2", "02", "10"])


def joined(*parts):
    return st.tuples(*parts).map("".join)


def optional(part):
    return st.just("") | part


def suffix(*labels):
    return joined(SEPARATORS, st.sampled_from(labels), optional(joined(SEPARATORS, NUMBERS)))


LOCAL = st.lists(NUMBERS | st.sampled_from(["cpu", "CU128", "cu92", "1a"]), min_size=1, max_size=3)
RELEASES = joined(
    st.sampled_from(["", "", "v", "1!"]), st.lists(NUMBERS, min_size=1, max_size=3).map(".".join)
)
SUFFIXES = joined(
    optional(suffix("a", "alpha", "b", "beta", "c", "RC", "pre", "preview")),
    optional(suffix("post", "rev", "r") | NUMBERS.map("-{}".format)),
    optional(suffix("dev")),
    optional(LOCAL.map(lambda parts: "+" + ".".join(parts))),
)


@settings(max_examples=200)
@given(st.lists(RELEASES, min_size=1, max_size=3), st.lists(SUFFIXES, min_size=2, max_size=6))
def test_it_orders_and_equates_as_packaging_does(releases, suffixes):
    versions = [release + suffix for release in releases for suffix in suffixes]
    keys = [(version_key(text), Version(text), text) for text in versions]
    for ours, theirs, text in keys:
        for our_other, their_other, other in keys:
            expected = theirs < their_other, theirs == their_other
            assert (ours < our_other, ours == our_other) == expected, (text, other)


def test_an_invalid_version_sorts_first():
    assert version_key("next") < version_key("0.dev0")


def test_a_candidate_comes_before_its_release():
    ordered = [Release("2.9.1"), Release("2.10.0", "test"), Release("2.10.0")]
    assert sorted([*ordered[1:], ordered[0]]) == ordered
    assert list(map(str, ordered)) == ["2.9.1", "2.10.0rc", "2.10.0"]
