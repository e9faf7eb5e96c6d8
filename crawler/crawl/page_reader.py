"""Fetching pages into the catalog: many workers download, and one parses and stores."""

from __future__ import annotations

import asyncio
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from typing import IO, NamedTuple

from crawler.catalog.listings import Listing, adopt_index, store_listings
from crawler.catalog.pages import PagePath, PageRecord, known_pages
from crawler.context import Run
from crawler.crawl.page_coverage import describe_page, interpret
from crawler.formats.pages import MAX_PAGE_BYTES, Page, parse_page
from crawler.formats.urls import LinkScope, encode_path, without_query
from crawler.http.client import Reply
from crawler.http.download import Download
from crawler.http.failures import FetchError
from crawler.model.days import now
from crawler.model.errors import CannotTellError, InputError
from crawler.model.text import printable
from crawler.model.variants import plain_variant
from crawler.workers import for_each, together

_IN_MEMORY_BYTES = 2**18  # Larger pages wait on disk, so memory holds one parsed batch at most.
_QUEUED_PAGES = 128
_BATCH_LINKS = 5000
_IDLE_SECONDS = 0.25
_NO_SUCH_PAGE = (403, 404)
_PAGE_HEADERS = {"Accept": "text/html, */*;q=0.1", "Accept-Encoding": "gzip"}


class _Fetched(NamedTuple):
    path: str
    reply: Reply
    body: IO[bytes]


class PageReader:
    """`pages` is what is known of each page, this run's listings included."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._index = run.client.index
        self._is_own_index = run.is_own_index
        self.pages = known_pages(run.reader)
        if not self._is_own_index:
            self.pages = {p: page._replace(etag=None, read_at=0) for p, page in self.pages.items()}
        self.asked: set[str] = set()
        self._entry = ""
        self._held: list[Listing] = []
        self._refused: list[str] = []

    async def read_entry(self, path: str) -> PageRecord:
        """Read the page that all else hangs on, or fail with one line."""
        self._entry = path
        self.asked.add(path)
        try:
            listing = await self._read_entry()
        except FetchError as error:
            raise CannotTellError(
                f"Cannot read {self._index.url_of(path)}: {error}. Lookups still work offline"
                " (python -m crawler.query --date 2023-06-01), and so does `make demo`."
            ) from None
        await self._store([listing])
        return listing.page

    async def read(self, paths: Iterable[str]) -> None:
        """Read each page once a run. A page that fails is reported, and changes nothing."""
        fresh = [path for path in dict.fromkeys(paths) if path not in self.asked]
        self.asked.update(fresh)
        queue: asyncio.Queue[_Fetched | None] = asyncio.Queue(_QUEUED_PAGES)

        async def download(path: str) -> None:
            try:
                await queue.put(await self._fetch(path, bodies))
            except FetchError as error:
                self._fail(path, error)
            self._run.progress("pages")

        async def download_all() -> None:
            await for_each(fresh, download, self._run.workers)
            await queue.put(None)

        with ExitStack() as bodies:
            await together(download_all(), self._store_all(queue))

    async def finish(self) -> None:
        """Believe the refusals only if the root still answers: a block refuses everything."""
        if self._refused and self._is_own_index:
            try:
                await self._read_entry()
            except FetchError as error:
                self._fail(self._entry, f"it stopped answering during the crawl ({error})")
                return
            await self._store([Listing(PageRecord(p, "absent", now()), []) for p in self._refused])

    @property
    def stored_anything(self) -> bool:
        return self._is_own_index

    async def _read_entry(self) -> Listing:
        with ExitStack() as bodies:
            listing = self._interpret(await self._fetch(self._entry, bodies))
        if not listing:
            raise FetchError("it was refused (HTTP 403 or 404)")
        return listing

    async def _fetch(self, path: str, bodies: ExitStack) -> _Fetched:
        url = self._index.url_of(path)
        etag = self.pages[path].etag if path in self.pages else None
        headers = {**_PAGE_HEADERS, "If-None-Match": etag} if etag else _PAGE_HEADERS
        body = bodies.enter_context(tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES))  # noqa: SIM115
        try:
            reply = await self._run.client.get(path, Download(body, MAX_PAGE_BYTES), headers)
            if reply.status in _NO_SUCH_PAGE and _page_name(reply.url) != _page_name(url):
                raise FetchError(f"it redirects to {without_query(reply.url)}, which refuses")
            if reply.status not in (200, *_NO_SUCH_PAGE) and not (reply.status == 304 and etag):
                wanted = "; check the credentials" if reply.status in (401, 407) else ""
                raise FetchError(f"HTTP {reply.status}{wanted}")
        except FetchError:
            body.close()
            raise
        return _Fetched(path, reply, body)

    async def _store_all(self, queue: asyncio.Queue[_Fetched | None]) -> None:
        """In batches, since each commit waits for the disk."""
        batch: list[Listing] = []
        while True:
            try:
                async with asyncio.timeout(_IDLE_SECONDS if batch else None):
                    fetched = await queue.get()
            except TimeoutError:
                await self._store(batch)
                batch = []
                continue
            if not fetched:
                return await self._store(batch)
            batch += self._accept(fetched)
            if sum(len(listing.links or ()) for listing in batch) >= _BATCH_LINKS:
                await self._store(batch)
                batch = []

    def _accept(self, fetched: _Fetched) -> list[Listing]:
        try:
            if listing := self._interpret(fetched):
                return [listing]
            self._refused.append(fetched.path)
        except FetchError as error:
            self._fail(fetched.path, error)
        return []

    def _interpret(self, fetched: _Fetched) -> Listing | None:
        """None for a page that was refused."""
        path, reply, body = fetched
        package_page = self.pages.get(PagePath.parse(path).top)
        has_full_listing = bool(package_page and package_page.days)
        with body:
            if reply.status in _NO_SUCH_PAGE:
                return None
            if reply.status == 304:
                return interpret(self.pages[path]._replace(read_at=now()), None, has_full_listing)
            moved_root = reply.url.removesuffix("index.html").removesuffix(encode_path(path))
            scope = LinkScope(self._index.root, moved_root.removesuffix("/") + "/")
            try:
                page = parse_page(iter(partial(body.read, 2**16), b""), reply.url, scope)
            except InputError as error:
                raise FetchError(str(error)) from None
        etag = reply.headers.get("ETag")
        record = describe_page(path, page, now(), etag if etag and etag.isascii() else None)
        if not self._is_plausible(record, page):
            raise FetchError("not an index page")
        self._run.report.invalid_names += page.invalid
        return interpret(record, page.links, has_full_listing)

    def _is_plausible(self, record: PageRecord, page: Page) -> bool:
        """Error and login pages have links too, but not the ones that belong here."""
        known = self.pages.get(record.path) if self._is_own_index else None
        if not record.path:
            is_familiar = not known or not set(known.names).isdisjoint(record.names)
            return record.kind == "folder" and is_familiar
        if record.kind != "folder":
            had_ours = known and (known.names or known.days) and known.kind != "folder"
            return bool(page.links) or not had_ours or page.wheels_elsewhere > 0
        name = record.path.removesuffix("/")
        if "/" in name or name.endswith(".html") or (known and known.kind == "package"):
            return False
        return bool(plain_variant(name)) or not set(record.names).isdisjoint(self.pages[""].names)

    async def _store(self, listings: list[Listing]) -> None:
        for listing in listings:
            self.pages[listing.page.path] = listing.page
            self._run.report.pages += listing.page.kind != "absent"
            self._run.report.unchanged_pages += listing.links is None
        # An index is adopted only once it has shown a wheel, so a wrong URL binds nothing.
        self._held += listings
        if not self._held or not (self._is_own_index or any(listing.links for listing in listings)):
            return
        writer = self._run.writer
        async with writer.transaction():
            if not self._is_own_index:
                await adopt_index(writer, self._index.root)
                await writer.set("flat_page", self._entry)
            await store_listings(writer, self._held)
        self._is_own_index = True
        self._held = []

    def _fail(self, path: str, reason: object) -> None:
        self._run.report.failures.append(printable(f"{self._index.url_of(path)}: {reason}"))


def _page_name(url: str) -> str:
    """The same for a page on another host or under another spelling, but not for a login page."""
    return PagePath.parse(without_query(url).removesuffix("index.html").rstrip("/")).package
