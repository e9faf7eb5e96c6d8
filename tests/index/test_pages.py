import pytest

from crawler import InputError
from crawler.index import pages
from crawler.model.urls import LinkScope, parse_index_url
from tests.support.pages import parse_page
from tests.support.standin import html

WHEEL = "a-1%2Bcpu-py3-none-any.whl"


def read(text, root="https://host.example/mirror/", page="cu121/a/"):
    return parse_page([text.encode()], root + page, LinkScope(root))


def paths(text, **where):
    return [str(link.wheel) for link in read(text, **where).links]


@pytest.mark.parametrize(
    "href",
    [
        f"/mirror/cu121/{WHEEL}",
        f"/whl/nightly/cu121/{WHEEL}#sha256=00",
        f"https://other.example/whl/nightly/cu121/{WHEEL}",
        f"//other.example/mirror/cu121/{WHEEL}?download",
        f"../{WHEEL}",
        "../a-1+cpu-py3-none-any.whl",
    ],
)
def test_a_link_is_ours_by_its_path(href):
    assert paths(html(href)) == ["cu121/a-1+cpu-py3-none-any.whl"]


def test_other_indexes_and_archives_are_not_wheels_of_ours():
    page = read(
        html(f"https://other.example/packages/{WHEEL}", f"/whl/cu121/{WHEEL}", "a-1.tar.gz")
    )
    assert (page.links, page.files, page.invalid) == ([], 3, [])


def test_an_index_at_a_hosts_root_does_not_claim_other_hosts():
    text = html(f"/cpu/{WHEEL}", f"https://other.example/packages/{WHEEL}")
    assert paths(text, root="https://host.example/") == ["cpu/a-1+cpu-py3-none-any.whl"]


def test_a_doubled_slash_is_part_of_the_path():
    assert paths(html(f"/whl/nightly//{WHEEL}")) == ["/a-1+cpu-py3-none-any.whl"]


def test_deep_nesting_loses_no_link():
    links = "".join(f'<div><a href="a-{n}-py3-none-any.whl">a</a>' for n in range(5000))
    assert len(paths(f"<html><body>{links}</body></html>")) == 5000


def test_children_are_only_what_lies_directly_below():
    text = html("torch/", "torch/", "/mirror/cpu/", "numpy", "../", "/login/", "a/b/", "x.html")
    assert read(text, page="").children == ["torch", "cpu", "numpy"]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "empty"),
        (html(), "empty"),
        (html(WHEEL, WHEEL)[:-20], "cut off"),
        (f'<a href="{WHEEL}">a</a><br><a href="{WHEEL}">', "cut off"),
        ('<html><input type="password"><a href="help/">?</a></html>', "login"),
    ],
)
def test_pages_that_prove_nothing(text, reason):
    with pytest.raises(InputError, match=reason):
        read(text)


def test_too_many_links(monkeypatch):
    monkeypatch.setattr(pages, "MAX_PAGE_LINKS", 3)
    with pytest.raises(InputError, match="more than 3 links"):
        read(html(*[WHEEL] * 4))


@pytest.mark.parametrize(
    ("url", "variant", "flat"),
    [
        ("HTTPS://Host.example:443/whl/nightly", None, None),
        ("https://host.example/whl/nightly/index.html", None, None),
        (" https://me:p%40ss@host.example/whl/nightly/cu121 ", "cu121", None),
        (
            "https://host.example/whl/nightly/cu102/torch_nightly.html",
            "cu102",
            "cu102/torch_nightly.html",
        ),
    ],
)
def test_index_urls(url, variant, flat):
    address = parse_index_url(url)
    assert address.root == "https://host.example/whl/nightly/"
    assert (address.variant, address.flat_page) == (variant, flat)


@pytest.mark.parametrize(
    "url",
    [
        "me:secret@host/x",
        "ftp://me:secret@host",
        "http://me:secret/x@host",
        "http://me:1/secret@h",
        "http://h/?t=secret",
    ],
)
def test_a_bad_index_url_is_refused_without_its_secret(url):
    with pytest.raises(InputError) as caught:
        parse_index_url(url)
    assert "secret" not in str(caught.value)
