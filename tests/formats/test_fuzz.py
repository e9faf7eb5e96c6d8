"""Whatever goes into a parser, only a value or the project's own error may come out."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler import InputError
from crawler.formats import selectors
from crawler.formats.metadata import parse_metadata
from crawler.formats.pins import pins_for
from crawler.formats.remote_zip import MissingPiece, PartialFile, read_member
from crawler.formats.urls import LinkScope, parse_index_url
from crawler.formats.user_text import decode
from crawler.formats.wheel_urls import parse_wheel_urls
from crawler.model.names import parse_wheel_path
from tests.support import wheels
from tests.support.pages import parse_page
from tests.support.standin import StandIn

ROOT = "https://host.example/whl/nightly/"
PATH = wheels.nightly("2025-01-01")
INERT = set("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-+!/ ()")
_ODD = [b"\0", b"\xff", b"%", b"[", b"//[", b"<", b'"', b"\n", b"9" * 30, b"\xff" * 8, b"(" * 900]


@st.composite
def damaged(draw, sample):
    """A valid sample with a few stretches replaced, which reaches deeper than noise does."""
    data = bytearray(sample)
    for _ in range(draw(st.integers(0, 4))):
        start, patch = (
            draw(st.integers(0, len(data))),
            draw(st.binary(max_size=6) | st.sampled_from(_ODD)),
        )
        data[start : start + draw(st.sampled_from([len(patch), 0, 1, 20]))] = patch
    return bytes(data)


def damaged_text(*samples):
    edited = st.one_of([damaged(sample.encode()) for sample in samples])
    return edited.map(lambda data: data.decode(errors="surrogateescape")) | st.text()


@given(damaged_text(PATH))
def test_file_names(text):
    if wheel := parse_wheel_path(text):
        assert str(wheel) == text
        assert set(text) <= INERT
        assert wheel.date is None or wheel.date.year >= 2000


@pytest.mark.parametrize(
    "parse",
    [
        selectors.parse_date,
        selectors.parse_package,
        selectors.parse_variant,
        selectors.parse_python,
        selectors.parse_platform,
        selectors.parse_state,
    ],
)
@given(damaged_text("2023-06-01", "cuda12.1", "3.13.1t", "manylinux_2_28_x86_64", "gone"))
def test_selectors_mean_the_same_when_printed(parse, text):
    try:
        value = parse(text)
    except InputError:
        return
    assert str(parse(str(value))) == str(value)


@given(damaged_text("12h"))
def test_durations(text):
    with suppress(InputError):
        assert selectors.parse_duration(text).total_seconds() >= 0


@given(damaged_text("https://me:pw@host.example:8/whl/nightly/cu121/torch_nightly.html"))
def test_index_urls(text):
    try:
        root = parse_index_url(text).root
    except InputError:
        return
    assert root.isascii()
    assert root.isprintable()
    assert not set(root) & set(' "$\\#')


@given(damaged(StandIn().listing([PATH, PATH]).encode()))
def test_pages(data):
    with suppress(InputError):
        page = parse_page([data[:50], data[50:]], f"{ROOT}torch/", LinkScope(ROOT))
        assert all(set(str(link.wheel)) <= INERT for link in page.links)


LOCK = f'[[package]]\nfile = "{PATH[6:]}"\n[package.source]\nurl = "{ROOT}cu130"\n{ROOT}{PATH}'


@given(damaged(LOCK.encode()))
def test_imports(data):
    assert all(
        set(str(wheel)) <= INERT
        for wheel in parse_wheel_urls(decode(data).text, LinkScope(ROOT)).wheels
    )


@given(damaged(wheels.metadata(PATH, ['triton==3.0+git1; python_version != "3.13t"', "a[b]>=1"])))
def test_metadata(data):
    with suppress(InputError):
        requires = parse_metadata(data, "torch").requires
        assert "\n".join(requires).splitlines() == list(requires)
        assert all(pin.name.isascii() for pin in pins_for(requires, {}).applicable)


@given(damaged(wheels.wheel(PATH)))
def test_remote_zips(data):
    file = PartialFile(len(data))
    for _ in range(50):
        try:
            assert len(read_member(file, lambda name: name.endswith("METADATA"), 1000)) <= 1000
        except MissingPiece as missing:
            file.pieces[missing.start] = data[missing.start :]
            continue
        except InputError:
            pass
        return
    pytest.fail("it never stopped asking for pieces")
