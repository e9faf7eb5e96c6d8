"""Check that a response is the page asked for, on the index meant, and find the wheels' host."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

from crawler.catalog.pages import PagePath, PageRecord, paths_that_list_wheels
from crawler.crawl.session import Session
from crawler.index.pages import Page
from crawler.index.retries import FetchError
from crawler.model import log
from crawler.model.errors import InputError
from crawler.model.names import WheelPath, build_date
from crawler.model.packages import CORE_PACKAGES
from crawler.model.urls import UPSTREAM_INDEX, parse_index_url, without_query
from crawler.model.variants import plain_variant

_NOT_NIGHTLY = "{} is not the nightly index: {}. PyTorch's ends in /whl/nightly/."
_SAMPLES = 3


def check_channel(root: str, record: PageRecord, page: Page) -> None:
    """Raise InputError for the index of releases or of release candidates.

    /whl/ and /whl/test/ look like the nightly index, and would misfile every wheel.
    """
    if not record.path and "nightly" in record.names:
        raise InputError(_NOT_NIGHTLY.format(root, "it links to one"))
    if record.kind == "package" and record.place.package == "torch" and page.links:
        versions = {link.wheel.version for link in page.links}
        if 2 * sum(build_date("torch", version) is None for version in versions) > len(versions):
            raise InputError(_NOT_NIGHTLY.format(root, "its torch builds have no dates"))


def is_plausible(
    record: PageRecord, page: Page, before: PageRecord | None, root_names: Collection[str]
) -> bool:
    """Return whether a page has the links that belong on it, as error and login pages do not."""
    if not record.path:
        is_familiar = not before or not set(before.names).isdisjoint(record.names)
        return record.kind == "folder" and is_familiar
    if record.kind != "folder":
        had_ours = before and (before.names or before.days) and before.kind != "folder"
        return bool(page.links or page.invalid) or not had_ours or page.wheels_elsewhere > 0
    folder, name = record.place
    if folder or name.endswith(".html") or (before and before.kind == "package"):
        return False
    return bool(plain_variant(name)) or not set(record.names).isdisjoint(root_names)


def is_same_page(url: str, other: str) -> bool:
    """Return whether two URLs name one page, on any host or under any spelling."""
    name, other_name = (
        PagePath.parse(without_query(one).removesuffix("index.html").rstrip("/")).package
        for one in (url, other)
    )
    return name == other_name


class ExpectedPages:
    """The pages whose refusal is a failure. `pages` may grow as the run reads more."""

    def __init__(
        self, session: Session, pages: Mapping[str, PageRecord], wanted_variants: Collection[str]
    ) -> None:
        self._pages = pages
        self._wanted_variants = wanted_variants
        self._had_wheels = paths_that_list_wheels(session.reader) if session.is_own_index else set()
        self._known_variants = session.reader.variants_with_wheels()

    def among(self, paths: Iterable[str], entry: str) -> list[str]:
        """Return those of the paths that should exist. `entry` is the run's first page."""
        return [path for path in paths if self._must_answer(path, entry)]

    def _must_answer(self, path: str, entry: str) -> bool:
        folder, name = PagePath.parse(path)
        before = self._pages.get(path)
        if folder:
            top = self._pages.get(f"{name}/")
            has_wheels = path in self._had_wheels or (top is not None and folder in top.names)
            return has_wheels and folder in self._wanted_variants
        if name in self._wanted_variants:
            return before is not None and before.kind == "folder"
        if name in self._pages[entry].names:
            return path in self._had_wheels or name in CORE_PACKAGES
        return path in self._had_wheels and name == "torch"

    def is_of_new_variant(self, path: str) -> bool:
        """Return whether a page belongs to a new variant.

        Upstream has put up a variant's page a week before it led anywhere.
        """
        folder, name = PagePath.parse(path)
        variant = folder or name
        is_new = self._pages[path].kind == "absent" if path in self._pages else True
        is_empty = not folder or variant not in self._known_variants
        return is_new and is_empty and bool(plain_variant(variant))


async def find_file_host(session: Session, links: Mapping[str, Sequence[WheelPath]]) -> None:
    """Find and store the root that serves the wheels, where a mirror has only pages.

    `links` has, for each root that this run's pages link to, some of their wheels.
    """
    index = session.client.index
    linked = max(links, key=lambda root: (root == UPSTREAM_INDEX, root != index.root), default="")
    try:
        root = parse_index_url(linked).root
    except InputError:
        return
    if not index.files_root and root in (index.root, session.reader.setting("checked_links_url")):
        return
    wheels = links[linked][:: len(links[linked]) // _SAMPLES + 1]
    try:
        is_own = await _serves(session, None, wheels)
        if not is_own and not await _serves(session, root, wheels):
            return
    except FetchError:
        return
    finally:
        session.client.index = index
    session.client.index = index._replace(files_root=None if is_own else root)
    async with session.writer.transaction():
        await session.writer.set("checked_links_url", root)
        await session.writer.set("files_url", None if is_own else root)
    if not is_own and root != index.files_root:
        log.info(f"{index.root} has only pages, so wheels' URLs are under {root}.")


async def _serves(session: Session, files_root: str | None, wheels: Sequence[WheelPath]) -> bool:
    session.client.index = session.client.index._replace(files_root=files_root)
    for wheel in wheels:
        reply = await session.client.peek(str(wheel))
        if reply.status in (200, 206) and "html" not in reply.headers.get("Content-Type", ""):
            return True
    return False
