"""Download one index page of any channel, and parse it."""

from __future__ import annotations

import asyncio
import re
import tempfile
from contextlib import ExitStack
from typing import IO, NamedTuple

from crawler.crawl.page_checks import is_same_page
from crawler.index.bodies import Download
from crawler.index.client import Client, Reply
from crawler.index.pages import MAX_PAGE_BYTES, NoLinksError, Page, PageParser
from crawler.index.retries import FetchError
from crawler.model.errors import InputError
from crawler.model.names import without_channel
from crawler.model.urls import LinkScope, encode_path, without_query

REFUSED = "it was refused, though it should be there, as happens behind a block"
_IN_MEMORY_BYTES = 2**18  # Larger pages wait on disk, so memory holds two parsed batches at most.
_PARSED_AT_A_TIME = 2**14
_NO_SUCH_PAGE = (403, 404)
_PAGE_HEADERS = {"Accept": "text/html, */*;q=0.1", "Accept-Encoding": "gzip"}


class NoLinksFetchError(FetchError):
    pass


class Fetched(NamedTuple):
    path: str
    reply: Reply
    body: IO[bytes]

    @property
    def was_refused(self) -> bool:
        return self.reply.status in _NO_SUCH_PAGE

    @property
    def is_unchanged(self) -> bool:
        return self.reply.status == 304

    @property
    def etag(self) -> str | None:
        """The ETag, if it is fit to be sent back."""
        etag = self.reply.headers.get("ETag", "")
        return etag if re.fullmatch("[ -~]+", etag) else None

    @property
    def root(self) -> str:
        """The root of the page's channel, after any redirect."""
        below = encode_path(without_channel(self.path))
        return self.reply.url.removesuffix("index.html").removesuffix(below).removesuffix("/") + "/"


async def fetch_page(client: Client, path: str, etag: str | None, bodies: ExitStack) -> Fetched:
    """Download a page, unless it still has this ETag. A refusal is an answer, and no error."""
    url = client.index.url_of(path)
    headers = {**_PAGE_HEADERS, "If-None-Match": etag} if etag else _PAGE_HEADERS
    body = bodies.enter_context(tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES))  # noqa: SIM115
    try:
        reply = await client.get(path, Download(body, MAX_PAGE_BYTES), headers)
        if reply.status in _NO_SUCH_PAGE and not is_same_page(reply.url, url):
            raise FetchError(f"it redirects to {without_query(reply.url)}, which refuses")
        if reply.status not in (200, *_NO_SUCH_PAGE) and not (reply.status == 304 and etag):
            wanted = "; check the credentials" if reply.status in (401, 407) else ""
            raise FetchError(f"HTTP {reply.status}{wanted}")
    except FetchError:
        body.close()
        raise
    return Fetched(path, reply, body)


async def parse_page(fetched: Fetched, scope: LinkScope) -> Page:
    """Parse a downloaded page. Raise FetchError unless it is a whole index page."""
    try:
        parser = PageParser(fetched.reply.url, scope)
        while chunk := fetched.body.read(_PARSED_AT_A_TIME):
            parser.feed(chunk)
            await asyncio.sleep(0)  # So that the downloads go on meanwhile.
        return parser.finish()
    except InputError as error:
        kind = NoLinksFetchError if isinstance(error, NoLinksError) else FetchError
        raise kind(str(error)) from None
