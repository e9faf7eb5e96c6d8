"""Walk the index: choose which pages to read, and in what order."""

from __future__ import annotations

from collections.abc import Iterable

from crawler.catalog.listings import doubt_older_listings, forget_pages
from crawler.catalog.pages import PagePath, PageRecord
from crawler.crawl.page_reader import PageReader
from crawler.crawl.session import Session
from crawler.model.days import CLOCK_SLACK, now
from crawler.model.errors import CannotTellError, InputError
from crawler.model.names import normalize_name
from crawler.model.packages import COMPANIONS, CORE_PACKAGES, KNOWN_NIGHTLIES
from crawler.model.selection import Selection
from crawler.model.text import suggestion
from crawler.model.variants import family_of, plain_variant

MAX_PAGES = 700
_MONTH = 30 * 24 * 3600 * 1000


async def walk_index(session: Session, selection: Selection) -> None:
    """Read the whole index, or the own pages of the selected packages and variants."""
    pages = PageReader(session, selection.folders)
    entry = await pages.read_entry(session.client.index.flat_page or "")
    if entry.kind == "folder":
        walk = _Walk(session, pages, entry)
        await (walk.variants(selection) if selection.variants else walk.packages(selection))
        await pages.read(walk.rocm_folders(selection))
    await pages.finish()
    if selection.variants and pages.stored_anything:
        async with session.writer.transaction():
            await doubt_older_listings(
                session.writer, [p for p in pages.asked if PagePath.parse(p).folder]
            )
    if entry.kind == "folder":
        _check_names(session, pages, selection)
    if not pages.stored_anything and not session.report.failures:
        raise _lists_nothing(session, pages)


async def read_folders(session: Session, variants: Iterable[str]) -> None:
    """Read these variants' own pages, which name their packages."""
    pages = PageReader(session)
    await pages.read_entry("")
    await pages.read(f"{variant}/" for variant in variants)
    await pages.finish()


def _lists_nothing(session: Session, pages: PageReader) -> CannotTellError:
    message = f"No page of {session.client.index.root} lists a wheel of that index."
    if pages.links_elsewhere:
        message += (
            " Its links lead outside it, as a PyPI-style proxy's do, and so do not say which"
            " variant a wheel is. A mirror of the index's folders (cu128/torch-...) is needed."
        )
    return CannotTellError(message)


async def read_pages_of(session: Session, selection: Selection, *, to_probe: bool = False) -> None:
    """Read just the selected packages' pages, at the top level and in the selected variants."""
    pages = PageReader(session)
    entry = await pages.read_entry(session.client.index.flat_page or "")
    if entry.kind == "folder":
        walk = _Walk(session, pages, entry)
        tops = [f"{package}/" for package in selection.packages]
        # torch's variants and Pythons guide the search for any package.
        await pages.read([*tops, "torch/"] if to_probe else tops)
        await pages.read(walk.uncovered_pages(tops, selection.folders))
        if to_probe and not selection.variants:
            await pages.read(walk.doubtful_folders())
    await pages.finish()
    if not pages.stored_anything and pages.links_elsewhere:
        raise _lists_nothing(session, pages)
    if to_probe and entry.kind == "folder":
        # A variant that is shaped like one may well be too old for the root to name.
        odd = tuple(variant for variant in selection.variants if not plain_variant(variant))
        # A companion may be looked for only in case it is needed, and a mirror may lack it.
        named = (name for name in selection.packages if name not in COMPANIONS)
        _check_names(session, pages, selection._replace(variants=odd).of(*named))


class _Walk:
    def __init__(self, session: Session, pages: PageReader, root: PageRecord) -> None:
        self._run = session
        self._pages = pages
        self._root = root

    async def packages(self, selection: Selection) -> None:
        if selection.packages:
            tops = deep = self._top_pages(selection.packages)
        else:
            # Known pages too: the root can lose a link for a day.
            known = [p for p, page in self._pages.pages.items() if page.kind == "package"]
            tops = [f"{name}/" for name in self._root.names]
            tops += [path for path in known if not PagePath.parse(path).folder]
            tops = [path for path in tops if not self._is_resting_folder(path)]
            deep = self._top_pages(CORE_PACKAGES)
        # The second round is mostly waiting for refusals, so some large pages are parsed meanwhile.
        later = [top for top in self._top_pages(KNOWN_NIGHTLIES) if top in tops and top not in deep]
        await self._pages.read([top for top in (*deep, *tops) if top in tops and top not in later])
        await self._read_what_fits(later, self.uncovered_pages(deep, self._folders()))
        await self._forget_superseded()
        wanted = self.uncovered_pages(deep, self._folders())
        if not selection.packages:
            wanted += filter(self._is_due, self._variant_pages())
        await self._read_what_fits([], wanted)

    async def _read_what_fits(self, needed: list[str], wanted: list[str]) -> None:
        """Read the needed pages, and as many wanted ones as the limit allows.

        Those that do not fit go first next time, being the longest unread.
        """
        room = max(0, MAX_PAGES - len(self._pages.asked) - len(needed) - 1)
        fresh = (path for path in dict.fromkeys(wanted) if path not in self._pages.asked)
        await self._pages.read([*needed, *sorted(fresh, key=self._read_at)[:room]])

    async def variants(self, selection: Selection) -> None:
        folders = selection.folders
        if selection.packages:
            await self._pages.read(f"{v}/{name}/" for v in folders for name in selection.packages)
            return
        await self._pages.read(f"{folder}/" for folder in folders)
        linked = [
            f"{folder}/{name}/"
            for folder in folders
            if (page := self._pages.pages.get(f"{folder}/")) and page.kind == "folder"
            for name in page.names
        ]
        known = [path for path in self._variant_pages() if PagePath.parse(path).folder in folders]
        await self._pages.read([*linked, *known])

    def uncovered_pages(self, tops: Iterable[str], folders: Iterable[str]) -> list[str]:
        """Return the variants' pages that are due, and that no top-level package page covers."""
        paths = []
        for top in tops:
            page = self._pages.pages.get(top)
            current = page.names if page and page.kind == "package" else ()
            paths += [f"{folder}/{top}" for folder in folders if folder not in current]
        return list(filter(self._is_due, paths))

    def rocm_folders(self, selection: Selection) -> list[str]:
        """Return the ROCm variants, whose pages name the runtime libraries that torch needs."""
        torch = self._pages.pages.get("torch/")
        current = selection.folders or (torch.names if torch else ())
        return [f"{variant}/" for variant in current if family_of(variant) == "rocm"]

    def doubtful_folders(self) -> list[str]:
        """Return the variant links that may misspell their folder, which only asking shows."""
        paths = (f"{name}/" for name in self._root.names if "-" in name and plain_variant(name))
        return list(filter(self._is_due, paths))

    def _top_pages(self, packages: Iterable[str]) -> list[str]:
        spellings = {normalize_name(name): name for name in self._root.names}
        return [f"{spellings.get(package, package)}/" for package in packages]

    def _folders(self) -> list[str]:
        """Return the root's variants by their real names, and those seen only in wheels' paths."""
        folders = []
        for name in dict.fromkeys((*self._root.names, *self._run.reader.variants())):
            page = self._pages.pages.get(f"{name}/")
            if page and page.kind != "absent":
                folders += [name] if page.kind == "folder" else []
            elif plain_variant(name):
                folders += dict.fromkeys((name, name.replace("-", "_")))
        return folders

    def _variant_pages(self) -> list[str]:
        pages = self._pages.pages.items()
        return [path for path, page in pages if page.kind == "package" and page.place.folder]

    async def _forget_superseded(self) -> None:
        """Drop the pages that a narrowed crawl read, and that a full one never returns to."""
        pages = self._pages.pages
        stale = [
            path
            for path in self._variant_pages()
            if (top := pages.get(pages[path].place.top))
            and top.kind == "package"
            and top.read_at > pages[path].read_at
            and _speaks_for(top, pages[path])
        ]
        if stale and self._pages.stored_anything:
            async with self._run.writer.transaction():
                await forget_pages(self._run.writer, stale)
            for path in stale:
                del pages[path]

    def _is_resting_folder(self, path: str) -> bool:
        page = self._pages.pages.get(path)
        if not page or page.kind == "package" or self._is_due(path):
            return False
        return page.kind == "folder" or bool(plain_variant(path.removesuffix("/")))

    def _read_at(self, path: str) -> int:
        return self._pages.pages[path].read_at if path in self._pages.pages else 0

    def _is_due(self, path: str) -> bool:
        return not -CLOCK_SLACK <= now() - self._read_at(path) <= _MONTH


def _speaks_for(top: PageRecord, page: PageRecord) -> bool:
    only_top_level_files = not page.names and not page.days
    return page.place.folder in top.names or only_top_level_files


def _check_names(session: Session, pages: PageReader, selection: Selection) -> None:
    """Point out names that led to no page. If none led anywhere, they are the error."""
    if session.report.failures:
        return
    found = {
        normalize_name(part)
        for path in pages.asked
        if path in pages.pages and pages.pages[path].kind != "absent"
        for part in path.split("/")
    }
    links = {*pages.pages[""].names, *session.reader.packages(), *session.reader.variants()}
    known = set(map(normalize_name, links)) | found
    for kind, names in (("package", selection.packages), ("variant", selection.variants)):
        unknown = [name for name in names if normalize_name(name) not in known]
        messages = [f"The index has no {kind} {n!r}.{suggestion(n, links)}" for n in unknown]
        if unknown and len(unknown) == len(names):
            raise InputError("\n".join(messages))
        session.report.warnings += messages
