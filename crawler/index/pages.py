"""Parse index pages into links, and check that a page is whole."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from urllib.parse import unquote, urljoin, urlsplit

from lxml import etree

from crawler.model.errors import InputError
from crawler.model.names import WheelPath, parse_wheel_path
from crawler.model.urls import LinkScope, encode_path, without_query
from crawler.model.wheel import Link

MAX_PAGE_BYTES = 64 * 2**20
MAX_PAGE_LINKS = 250_000
_ARCHIVES = (".whl", ".tar.gz", ".zip", ".tar.bz2", ".egg")
_CHILD_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,199}", re.ASCII)
_EDGE_BYTES = 4096


class NoLinksError(InputError):
    """A page with no link to a file, or to a folder below it."""


@dataclass
class Page:
    links: list[Link] = field(default_factory=list)
    children: list[str] = field(default_factory=list)
    files: int = 0  # Links to distributions of any kind, on any index.
    wheels_elsewhere: int = 0
    invalid: list[str] = field(default_factory=list)  # Paths that name no valid wheel.
    roots: set[str] = field(default_factory=set)  # Where the links say that the index's files are.


class PageParser:
    """A parser of the page at `url`, which raises InputError if that is not a whole index page."""

    def __init__(self, url: str, scope: LinkScope) -> None:
        self._collector = _Collector(url, scope)
        # A parser target, because a tree silently drops links that are nested too deeply.
        # The stubs demand every callback of one; lxml skips the missing ones, which is faster.
        self._parser = etree.HTMLParser(target=self._collector, encoding="utf-8")  # type: ignore[call-overload]
        self._head = self._tail = b""

    def feed(self, chunk: bytes) -> None:
        self._head += chunk[: _EDGE_BYTES - len(self._head)]
        self._tail = (self._tail + chunk[-_EDGE_BYTES:])[-_EDGE_BYTES:]
        with _as_html():
            self._parser.feed(chunk)

    def finish(self) -> Page:
        if self._head.strip():
            with _as_html():
                self._parser.close()
        page = self._collector.page
        if self._collector.asks_password:
            raise InputError("a login page")
        if not page.files and not page.children:
            raise NoLinksError("an empty page, or not an index page")
        if not _is_whole(self._head.lower(), self._tail.lower()):
            raise InputError("the page is cut off")
        page.children = list(dict.fromkeys(page.children))
        return page


@contextmanager
def _as_html() -> Iterator[None]:
    try:
        yield
    except etree.LxmlError as error:
        raise InputError(f"not HTML: {error}") from None


def _is_whole(head: bytes, tail: bytes) -> bool:
    if b"<html" in head or b"<body" in head:
        return b"</html>" in tail or b"</body>" in tail
    # The flat layout is bare links, so all that can be seen is a cut inside one.
    return tail.rstrip().endswith(b">") and tail.rfind(b"<a ") <= tail.rfind(b"</a>")


class _Collector:
    def __init__(self, url: str, scope: LinkScope) -> None:
        self.page = Page()
        self.asks_password = False
        self._url = url if url.endswith(("/", ".html")) else f"{url}/"
        self._own_path = scope.path_below(urljoin(self._url, "."))
        self._scope = scope
        self._folders: dict[str, str | None] = {}
        self._anchors = 0

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if tag == "a" and (href := attributes.get("href")):
            self._anchors += 1
            if self._anchors > MAX_PAGE_LINKS:
                raise InputError(f"more than {MAX_PAGE_LINKS:,} links")
            self._add(href.strip(), attributes)
        elif tag == "input" and attributes.get("type", "").lower() == "password":
            self.asks_password = True

    def close(self) -> None:
        """Do nothing. lxml requires this method of a target."""

    def _add(self, link: str, attributes: Mapping[str, str]) -> None:
        address, _, fragment = link.partition("#")
        href = without_query(address) if "?" in address else address
        if not href.endswith(_ARCHIVES):
            self._add_child(href)
            return
        self.page.files += 1
        cut = href.rfind("/") + 1
        folder = self._folder(href[:cut])
        if not href.endswith(".whl"):
            return
        if folder is None:
            self.page.wheels_elsewhere += 1
        elif wheel := parse_wheel_path(path := folder + unquote(href[cut:].replace("%2B", "+"))):
            self.page.links.append(_link(wheel, fragment, attributes))
        else:
            self.page.invalid.append(path)

    def _add_child(self, href: str) -> None:
        parent, slash, name = href.removesuffix("index.html").removesuffix("/").rpartition("/")
        if not _CHILD_NAME.fullmatch(name) or name.endswith(".html"):
            return
        if not slash or (
            self._own_path is not None and self._folder(f"{parent}/") == self._own_path
        ):
            self.page.children.append(name)

    def _folder(self, href: str) -> str | None:
        """Return where a link's folder lies below the index. Thousands of links share a few."""
        if href not in self._folders:
            if href.startswith(("https://", "http://")) and not self._scope.may_hold(href):
                return None  # Each link to a public registry has a folder of its own.
            try:
                # urljoin drops the doubled slash that some real keys have.
                relative = not href.startswith("/") and not urlsplit(href).scheme
                url = urljoin(self._url, href or ".") if relative else href
                if href.startswith("/") and not href.startswith("//"):
                    url = urljoin(self._url, "/") + href[1:]
                below = self._folders[href] = self._scope.path_below(url)
                if below is not None:
                    self.page.roots.add(urljoin(self._url, url).removesuffix(encode_path(below)))
            except ValueError:
                self._folders[href] = None
        return self._folders[href]


def _link(wheel: WheelPath, fragment: str, attributes: Mapping[str, str]) -> Link:
    said = attributes.get("data-core-metadata") or attributes.get("data-dist-info-metadata")
    metadata_hash = _digest(said)
    return Link(
        wheel,
        metadata_hash,
        _milliseconds(attributes.get("data-upload-time")),
        _digest(fragment),
        "data-yanked" in attributes,
        not metadata_hash and said not in (None, "false"),
    )


@lru_cache(maxsize=4096)
def _digest(attribute: str | None) -> bytes | None:
    if not attribute or not attribute.startswith("sha256=") or len(attribute) != 71:
        return None
    try:
        return bytes.fromhex(attribute[7:])
    except ValueError:
        return None


@lru_cache(maxsize=4096)
def _milliseconds(attribute: str | None) -> int | None:
    if not attribute:
        return None
    try:
        moment = dt.datetime.fromisoformat(attribute)
    except ValueError:
        return None
    if not 2000 <= moment.year < 2100:
        return None
    return int((moment if moment.tzinfo else moment.replace(tzinfo=dt.UTC)).timestamp()) * 1000
