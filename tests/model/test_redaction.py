"""What redaction hides, and what it leaves."""

import json
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler.cli.output import print_json
from crawler.model.text import redact, redact_stream
from crawler.model.urls import without_credentials

HIDDEN = {
    "http://bob:s3cret@host/x": "http://****@host/x",
    "https://s3cret@host": "https://****@host",
    "https://s3cret:x-oauth-basic@host:8443/": "https://****@host:8443/",
    "https://bob@corp.example:s3@cr:et%40@host/": "https://****@host/",
    "https://bob:123@[::1]:80/": "https://****@[::1]:80/",
    "a @ git+https://bob:s3cret@git.example/a@v1.2": "a @ git+https://****@git.example/a@v1.2",
    "https://bob:s3/cr#et@host/x": "https://****@host/x",
    "https://bob:s3@cr/et@host.example/x": "https://****@host.example/x",
    "https://bob:/s3cret@host/x": "https://****@host/x",
    "'https://bob:my s3cret@host/x' is bad": "'https://****@host/x' is bad",
    "'https://bob:s3cr' is cut short": "'https://****' is cut short",
    "http://a:s3@one.example,http://b:s3@two.example": (
        "http://****@one.example,http://****@two.example"
    ),
    "cannot read /a/https:/s3cret@host/x": "cannot read /a/https:/****@host/x",
    r"cannot read http:\bob:s3cret@host\x": r"cannot read http:\****@host\x",
    r"--proxy CORP\bob:s3cret@proxy:80": "--proxy ****@proxy:80",
    "pip --proxy=bob:s3cret@proxy:3128 install": "pip --proxy=****@proxy:3128 install",
    "(https://host/a.whl?token=s3cret&b=2).": "(https://host/a.whl?****).",
    "https://host/a.whl?s3cret#sha256=00": "https://host/a.whl?****#sha256=00",
    "with url: /a.whl?sig=s3cret (Caused by": "with url: /a.whl?**** (Caused by",
}
KEPT = [
    "torch @ https://host:8443/cu128/torch-2.9.0%2Bcu128.whl#sha256=00 ; os_name == 'nt'",
    "https://host.example/feed@Local/simple/",
    "a @ git+ssh://git@host.example/a.git@main",
    "a @ git+https://host.example:8443/a@v1",
    "-i https://__token__:${TOKEN}@host.example/simple",
    "-i https://${USER}:${PASSWORD}@host/ -f http://host:${PORT}/ a@b",
    "http://127.0.0.1:80: refused; write to bob@corp.example",
    "http://host: refused, as was http://[::1]:80 and http://host:80.",
    "file:///C:/Users/bob@corp/a.whl",
    "FAILED test_mail.py::test_address[bob@corp.example]",
    r"/data/why?not/a.whl and C:\Users\bob@corp/a.whl",
    "FROM python:3.12@sha256:00",
    "Did you mean http://host/a? Give http(s)://host:port",
]


@pytest.mark.parametrize(("text", "shown"), HIDDEN.items())
def test_secrets_are_masked(text, shown):
    assert redact(text) == shown
    assert redact(shown) == shown


@pytest.mark.parametrize("text", KEPT)
def test_other_text_is_kept(text):
    assert redact(text) == text


@given(
    st.text(string.punctuation + "aZ9é", max_size=6).filter(lambda text: "://" not in text),
    st.sampled_from(["http", "git+https", "socks5"]),
    st.sampled_from(["host.example", "127.0.0.1:8080", "localhost"]),
    st.sampled_from(["{}", "-i {} # x", "'{}'", "a @ {}\n", "url=({}),"]),
)
def test_no_part_of_any_password_is_left(middle, scheme, host, around):
    text = around.format(f"{scheme}://bob:s3{middle}cret@{host}/simple/")
    assert redact(text) == around.format(f"{scheme}://****@{host}/simple/")


@given(st.lists(st.integers(0, 1500), max_size=200))
def test_a_stream_is_redacted_wherever_it_is_split(cuts):
    text = "\n".join([*HIDDEN, *KEPT, "Räder\r50%"])
    data, ends = b"\xff " + text.encode(), sorted(cuts)
    chunks = [data[start:end] for start, end in zip([0, *ends], [*ends, None], strict=True)]
    assert b"".join(redact_stream(chunks)) == b"\xff " + redact(text).encode()


def test_a_stream_is_not_held_up():
    assert next(redact_stream([b"Building the whe", b"el"])) == b"Building the "
    assert next(redact_stream([b"." * 100_000, b"."])) == b"." * 100_000


def test_json_stays_json(capsys):
    print_json({"diff": ['-i "http://bob:s3\\"cret@host/?a=\\"\n+a@b', 1, None, True]})
    assert json.loads(capsys.readouterr().out) == {
        "diff": ['-i "http://****@host/?****"\n+a@b', 1, None, True]
    }


def test_a_request_keeps_its_query():
    assert without_credentials("https://bob:s3@cret@host/a@b?sig=1") == "https://host/a@b?sig=1"
