"""Read the pages of the stable and test channels.

A package's page there lists every wheel of every variant, so nothing is probed and no day is
covered. A page is stored whole, or not at all.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from contextlib import ExitStack

from crawler.catalog.channels import follow_channel, listed_counts
from crawler.catalog.listings import Listing, adopt_index, store_release_listings
from crawler.catalog.pages import PageRecord, known_pages
from crawler.crawl.page_fetch import REFUSED, Fetched, NoLinksFetchError, fetch_page, parse_page
from crawler.crawl.session import Session
from crawler.index.pages import Page
from crawler.index.retries import FetchError, TransientError
from crawler.model.days import now
from crawler.model.names import Channel, build_date, normalize_name, without_channel
from crawler.model.packages import CORE_PACKAGES
from crawler.model.selection import Selection
from crawler.model.text import count, printable, suggestion
from crawler.model.urls import OTHER_CHANNELS, LinkScope, without_query
from crawler.model.variants import plain_variant, variant_spellings
from crawler.model.wheel import Link
from crawler.workers import for_each

_MAX_PAGES = 700
_BATCH_LINKS = 5000
_MOST_UNLISTED = (
    0.1  # Files are withdrawn now and then. A page that loses more is having a bad day.
)


async def crawl_channel(session: Session, channel: Channel, packages: Collection[str]) -> bool:
    """Read these packages' pages, or all that the root links. Tell whether the channel is there."""
    pages = _ChannelPages(session, channel)
    if not (names := await pages.read_root()):
        return False
    spellings = {normalize_name(name): name for name in (*names, *pages.packages_with_wheels())}
    for package in packages:
        if package not in spellings:
            session.report.warnings.append(
                f"The {channel} channel has no package {package!r}.{suggestion(package, spellings)}"
            )
    wanted = [name for name in spellings if not packages or name in packages]
    wanted.sort(key=lambda name: name not in CORE_PACKAGES)
    if len(wanted) > _MAX_PAGES:
        session.report.warnings.append(
            f"The {channel} channel links {len(wanted):,} packages. The first {_MAX_PAGES} were"
            " read; name the others with --package."
        )
    await pages.read(f"{name}/" for name in wanted[:_MAX_PAGES])
    await pages.finish()
    if not session.is_bound:
        return False
    async with session.writer.transaction():
        await follow_channel(session.writer, channel)
    return True


async def read_release_pages(session: Session, selections: Collection[Selection]) -> None:
    """Read the selected packages' pages, with one request for each where all goes well."""
    for channel in sorted({selection.channel for selection in selections}):
        own = [selection for selection in selections if selection.channel == channel]
        pages = _ChannelPages(session, channel)
        await pages.read(f"{name}/" for selection in own for name in selection.packages)
        if pages.refused and not pages.has_answered:
            await pages.read(["torch/"])  # It tells a missing package from a missing channel.
        if "torch/" in pages.refused:  # A mirror may hold just some variants' folders.
            await pages.read(
                f"{folder}/{name}/"
                for selection in own
                for variant in selection.variants
                for folder in variant_spellings(variant)
                for name in selection.packages
            )
        await pages.finish()


async def read_release_folders(session: Session, channel: Channel, variants: Iterable[str]) -> None:
    """Read these variants' own pages, which name their packages."""
    pages = _ChannelPages(session, channel)
    await pages.read(f"{variant}/" for variant in variants)
    await pages.finish()


class _ChannelPages:
    """A reader of one channel's pages. Its paths lie below that channel's root."""

    def __init__(self, session: Session, channel: Channel) -> None:
        self._run, self._channel = session, channel
        self._is_bound = session.is_bound
        known = known_pages(session.reader, channel).values() if self._is_bound else ()
        # After a switch of index, what the old one had proves nothing of the new one.
        self._before = {without_channel(page.path): page for page in known if page.read_at}
        counts = listed_counts(session.reader, channel)
        self._listed = {path: counts.get(page.path, 0) for path, page in self._before.items()}
        self._root_names = self._before[""].names if "" in self._before else ()
        self._asked: set[str] = set()
        self._held: list[Listing] = []
        self.refused: list[str] = []
        self.has_answered = False

    def packages_with_wheels(self) -> list[str]:
        """Return the packages whose pages listed wheels, as the root can lose a link for a day."""
        names = (path.removesuffix("/") for path, wheels in self._listed.items() if wheels)
        return [name for name in names if "/" not in name]

    async def read_root(self) -> list[str]:
        """Return the packages that the root links, or none if the channel cannot be read."""
        try:
            if not (listing := await self._listing("")):
                raise FetchError("it was refused (HTTP 403 or 404)")
        except FetchError as error:
            if "" in self._before or isinstance(error, TransientError) or self._run.client.given_up:
                self._fail("", error)
            else:
                self._say_unavailable("", error)
            return []
        self._root_names = listing.page.names
        await self._hold(listing)
        return [name for name in self._root_names if not plain_variant(name)]

    async def read(self, paths: Iterable[str]) -> None:
        """Read each page once. A page that fails is reported, and changes nothing."""
        fresh = [path for path in dict.fromkeys(paths) if path not in self._asked]
        self._asked.update(fresh)
        await for_each(fresh, self._read, self._run.workers)

    async def _read(self, path: str) -> None:
        try:
            listing = await self._listing(path)
        except NoLinksFetchError as error:
            self._fail(path, error, is_fatal=self._must_answer(path))
        except FetchError as error:
            self._fail(path, error)
        else:
            if listing:
                self.has_answered = True
                await self._hold(listing)
            else:
                self.refused.append(path)
        self._run.progress("pages")

    async def finish(self) -> None:
        """Store what was read. A refused page is absent only if nothing hints at a block."""
        if blocked := [path for path in self.refused if self._must_answer(path)]:
            for path in blocked:
                self._fail(path, REFUSED)
        elif self.refused and not self.has_answered:
            self._say_unavailable(min(self.refused), "it was refused (HTTP 403 or 404)")
        elif "torch/" not in self.refused:
            absent = (PageRecord(self._full(path), "absent", now()) for path in self.refused)
            self._held += (Listing(page, []) for page in absent)
        await self._store()

    def _must_answer(self, path: str) -> bool:
        name = path.removesuffix("/")
        return bool(self._listed.get(path)) or (name in CORE_PACKAGES and name in self._root_names)

    async def _listing(self, path: str) -> Listing | None:
        """Fetch and interpret a page, or return None if it was refused."""
        before = self._before.get(path)
        with ExitStack() as bodies:
            etag = before.etag if before else None
            fetched = await fetch_page(self._run.client, self._full(path), etag, bodies)
            if fetched.was_refused:
                return None
            if before and fetched.is_unchanged:
                return Listing(before._replace(read_at=now()), None)
            page = await parse_page(fetched, self._scope(fetched))
        record = PageRecord(fetched.path, "package", now(), fetched.etag)
        name = path.removesuffix("/").rpartition("/")[2]
        if not path or (plain_variant(name) and not page.links):
            names = tuple(child for child in page.children if child not in OTHER_CHANNELS)
            if not names or (not path and "torch" not in names and "" not in self._before):
                raise FetchError("it links no torch" if not path else "not an index page")
            return Listing(record._replace(kind="folder", names=names), [])
        self._check(path, name, page)
        self._run.report.invalid_names += len(page.invalid)
        return Listing(record, list(map(self._trusted, page.links)))

    def _scope(self, fetched: Fetched) -> LinkScope:
        """Return the scope of a page's links, which follows a redirect within the channel."""
        roots = [self._run.client.index.root]
        if fetched.root != self._run.client.index.url_of(self._full("")):
            parent = fetched.root.removesuffix("test/")
            if parent.endswith("/nightly/") or (parent != fetched.root) != (
                self._channel == "test"
            ):
                raise FetchError(f"it redirects to {without_query(fetched.reply.url)}")
            roots.append(f"{parent}nightly/")
        return LinkScope(*roots, channel=self._channel)

    def _check(self, path: str, name: str, page: Page) -> None:
        """Raise for a page that would make "never released" a guess, and warn if it shrank."""
        if not page.files:
            raise NoLinksFetchError("not an index page")
        if name in CORE_PACKAGES and not page.links:
            raise FetchError(f"it links no wheel of the {self._channel} channel")
        versions = {link.wheel.version for link in page.links} if name == "torch" else set()
        if 2 * sum(bool(build_date(name, version)) for version in versions) > len(versions):
            raise FetchError("it lists nightlies, not releases")
        before = self._listed.get(path, 0)
        if self._channel == "stable" and len(page.links) < before * (1 - _MOST_UNLISTED):
            self._run.report.warnings.append(
                f"{self._url(path)} shrank from {before:,} to {count(len(page.links), 'wheel')}."
                " The others stay on record, as unchecked."
            )

    def _trusted(self, link: Link) -> Link:
        """Drop a link's upload time, as a backfill resets it while the bytes stay the same.

        For a candidate with no hash, it is the only sign of a re-upload.
        """
        is_only_sign = self._channel == "test" and not link.sha256
        return link if is_only_sign else link._replace(uploaded_at=None)

    async def _hold(self, listing: Listing) -> None:
        """Gather pages into batches, since each commit waits for the disk."""
        self._run.report.pages += 1
        self._run.report.unchanged_pages += listing.links is None
        self._held.append(listing)
        if sum(len(one.links or ()) for one in self._held) >= _BATCH_LINKS:
            await self._store()

    async def _store(self) -> None:
        # An index is adopted only once it has shown a wheel, so a wrong URL binds nothing.
        if not (self._held and (self._is_bound or any(one.links for one in self._held))):
            return
        listings, self._held, writer = self._held, [], self._run.writer
        async with writer.transaction():
            await adopt_index(writer, self._run.client.index.root)
            await store_release_listings(writer, listings)
        self._is_bound = True

    def _full(self, path: str) -> str:
        return f"{self._channel}/{path}"

    def _url(self, path: str) -> str:
        return self._run.client.index.url_of(self._full(path))

    def _fail(self, path: str, reason: object, *, is_fatal: bool = True) -> None:
        report = self._run.report
        line = printable(f"{self._url(path)}: {reason}")
        (report.failures if is_fatal else report.warnings).append(line)

    def _say_unavailable(self, path: str, reason: object) -> None:
        line = f"The index seems to have no {self._channel} channel. {self._url(path)}: {reason}."
        self._run.report.warnings.append(printable(line))
