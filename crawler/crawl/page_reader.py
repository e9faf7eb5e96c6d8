"""Fetch pages into the catalog: many workers download, one parses, and one stores."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Iterable
from contextlib import ExitStack

from crawler.catalog.listings import Listing, adopt_index, store_listings
from crawler.catalog.pages import (
    PagePath,
    PageRecord,
    known_pages,
    stale_since,
)
from crawler.crawl.page_checks import (
    ExpectedPages,
    check_channel,
    find_file_host,
    is_plausible,
)
from crawler.crawl.page_fetch import REFUSED, Fetched, NoLinksFetchError, fetch_page, parse_page
from crawler.crawl.page_meaning import as_read_now, cover_listed_days, describe_page
from crawler.crawl.session import Session
from crawler.index.pages import Page
from crawler.index.retries import FetchError
from crawler.model.days import describe_age, describe_days, now
from crawler.model.errors import CannotTellError
from crawler.model.names import RELEASE_CHANNELS, WheelPath
from crawler.model.text import count, printable
from crawler.model.urls import LinkScope
from crawler.workers import for_each, together

_QUEUED_PAGES = 256
_BATCH_LINKS = 5000
_IDLE_SECONDS = 0.25


class PageReader:
    """A pipeline that fetches, parses and stores pages.

    `pages` is what is known of each page, with what this run has read.
    """

    def __init__(self, session: Session, wanted_variants: Collection[str] = ()) -> None:
        """Set up the reader. A fault in a page of the wanted variants always fails the run."""
        self._run = session
        self._index = session.client.index
        self._is_own_index = session.is_own_index
        self.pages = known_pages(session.reader)
        if not self._is_own_index:
            self.pages = {p: page._replace(etag=None, read_at=0) for p, page in self.pages.items()}
        self._expected = ExpectedPages(session, self.pages, wanted_variants)
        self.asked: set[str] = set()
        self.links_elsewhere = 0
        self._entry = ""
        self._read: list[PageRecord] = []
        self._held: list[Listing] = []
        self._refused: list[str] = []
        self._awaited: set[str] = set()
        self._linked: dict[str, list[WheelPath]] = {}

    @property
    def stored_anything(self) -> bool:
        return self._is_own_index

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
        # torch's page shows whether the index and the clock are right, so the rest wait for it.
        self._awaited = {path for path in fresh if PagePath.parse(path).name == "torch"}
        fresh.sort(key=lambda path: path not in self._awaited)
        queue: asyncio.Queue[Fetched | None] = asyncio.Queue(_QUEUED_PAGES)

        async def download(path: str) -> None:
            try:
                await queue.put(await self._fetch(path, bodies))
            except FetchError as error:
                self._awaited.discard(path)
                self._fail(path, error)
            self._run.progress("pages")

        async def download_all() -> None:
            await for_each(fresh, download, self._run.workers)
            await queue.put(None)

        with ExitStack() as bodies:
            batches: asyncio.Queue[list[Listing] | None] = asyncio.Queue()
            await together(
                download_all(), self._parse_all(queue, batches), self._store_all(batches)
            )

    async def finish(self) -> None:
        if not self._is_own_index:
            for path in self._expected.among(self._refused, self._entry):
                self._fail(path, REFUSED)
            return
        await self._judge_refusals()
        await cover_listed_days(self._run, self._read, self.pages)
        await find_file_host(self._run, self._linked)
        if newest := stale_since(self._read):
            self._run.report.alert(
                f"The index looks stale: its newest build is from {newest},"
                f" {describe_age(newest)}. No later day is covered."
            )

    async def _judge_refusals(self) -> None:
        """Decide whether the refused pages are absent, or the host is blocking requests.

        A block refuses pages too, so it takes one that should be there to show a block.
        """
        if not self._refused:
            return
        try:
            await self._read_entry()
        except FetchError as error:
            self._fail(self._entry, f"it stopped answering during the crawl ({error})")
            return
        if blocked := self._expected.among(self._refused, self._entry):
            for path in blocked:
                self._fail(path, REFUSED)
        else:
            await self._store([Listing(PageRecord(p, "absent", now()), []) for p in self._refused])

    async def _read_entry(self) -> Listing:
        with ExitStack() as bodies:
            listing = await self._interpret(await self._fetch(self._entry, bodies))
        if not listing:
            raise FetchError("it was refused (HTTP 403 or 404)")
        return listing

    async def _fetch(self, path: str, bodies: ExitStack) -> Fetched:
        etag = self.pages[path].etag if path in self.pages else None
        return await fetch_page(self._run.client, path, etag, bodies)

    async def _parse_all(
        self, queue: asyncio.Queue[Fetched | None], batches: asyncio.Queue[list[Listing] | None]
    ) -> None:
        """Parse fetched pages into batches, since each commit waits for the disk."""
        batch: list[Listing] = []
        while True:
            try:
                async with asyncio.timeout(_IDLE_SECONDS if batch else None):
                    if not (fetched := await queue.get()):
                        break
            except TimeoutError:
                is_due = True
            else:
                batch += await self._accept(fetched)
                is_due = sum(len(listing.links or ()) for listing in batch) >= _BATCH_LINKS
            if is_due:
                await batches.join()  # One is stored while the next is parsed, and no more.
                batches.put_nowait(batch)
                batch = []
        batches.put_nowait(batch)
        batches.put_nowait(None)

    async def _store_all(self, batches: asyncio.Queue[list[Listing] | None]) -> None:
        while (batch := await batches.get()) is not None:
            await self._store(batch)
            batches.task_done()

    async def _accept(self, fetched: Fetched) -> list[Listing]:
        path, listing = fetched.path, None
        try:
            if not (listing := await self._interpret(fetched)):
                self._refused.append(path)
        except NoLinksFetchError as error:
            self._fail(path, error, is_fatal=not self._expected.is_of_new_variant(path))
        except FetchError as error:
            self._fail(path, error)
        self._awaited.discard(path)
        return [listing] if listing else []

    async def _interpret(self, fetched: Fetched) -> Listing | None:
        """Turn a fetched page into a listing, or None if it was refused."""
        path = fetched.path
        with fetched.body:
            if fetched.was_refused:
                return None
            if fetched.is_unchanged:
                return Listing(as_read_now(self.pages[path]), None)
            page = await parse_page(fetched, LinkScope(self._index.root, fetched.root))
        # These paths are reserved for the other channels, which are no packages.
        page.children = [name for name in page.children if path or name not in RELEASE_CHANNELS]
        before = self.pages.get(path) if self._is_own_index else None
        listing, future = describe_page(path, page, fetched.etag, before)
        check_channel(self._index.root, listing.page, page)
        root_names = self.pages[""].names if "" in self.pages else ()
        if not is_plausible(listing.page, page, before, root_names):
            raise FetchError("not an index page")
        self._report(page, listing, future)
        if listing.links and listing.page.days and not listing.page.frozen:
            for root in page.roots - self._linked.keys():
                self._linked[root] = [link.wheel for link in listing.links]
        return listing

    def _report(self, page: Page, listing: Listing, future: list[WheelPath]) -> None:
        report, path = self._run.report, listing.page.path
        report.invalid_names += len(page.invalid)
        self.links_elsewhere += page.wheels_elsewhere
        if days := describe_days(one.day for one in listing.unreadable):
            report.alert(
                f"{path} has names that cannot be read, such as {printable(max(page.invalid))}."
                f" These days stay in doubt: {days}."
            )
        if future:
            report.warnings.append(
                f"Set aside {count(len(future), 'wheel')} dated in the future: {max(future)}"
            )

    async def _store(self, listings: list[Listing]) -> None:
        for listing in listings:
            self.pages[listing.page.path] = listing.page
            self._read.append(listing.page)
            self._run.report.pages += listing.page.kind != "absent"
            self._run.report.unchanged_pages += listing.links is None
        # An index is adopted only once it has shown a wheel, so a wrong URL binds nothing.
        self._held += listings
        if not self._held or self._awaited:
            return
        if not (self._is_own_index or any(listing.links for listing in self._held)):
            return
        writer = self._run.writer
        async with writer.transaction():
            if not self._is_own_index:
                await adopt_index(writer, self._index.root)
                await writer.set("flat_page", self._entry)
            await store_listings(writer, self._held)
        self._is_own_index = True
        self._held = []

    def _fail(self, path: str, reason: object, *, is_fatal: bool = True) -> None:
        report = self._run.report
        line = printable(f"{self._index.url_of(path)}: {reason}")
        (report.failures if is_fatal else report.warnings).append(line)
