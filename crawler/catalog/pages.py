"""Look up index pages as they were last read."""

import datetime as dt
from collections.abc import Collection
from itertools import starmap
from typing import Any, Literal, NamedTuple

from crawler.catalog.reader import Reader, day_of, span_of
from crawler.model.days import Span, moment_of, tomorrow
from crawler.model.names import Channel, channel_of, normalize_name

PageKind = Literal["folder", "package", "flat", "absent"]


_STALE_AFTER = dt.timedelta(days=7)
_SELECT = """SELECT path, kind, read_at, etag, names, first_day, last_day, frozen, settled_day
    FROM pages"""


class PagePath(NamedTuple):
    """A page's place on the index.

    `cu128/torch/` is torch in the folder cu128. A page that the root links has no folder.
    """

    folder: str
    name: str

    @classmethod
    def parse(cls, path: str) -> "PagePath":
        folder, _, name = path.removesuffix("/").rpartition("/")
        return cls(folder, name)

    @property
    def package(self) -> str:
        return normalize_name(self.name)

    @property
    def top(self) -> str:
        """The path of the package's own page, which lists every variant."""
        return f"{self.name}/"


class PageRecord(NamedTuple):
    """A row of `pages`, whose columns say what the fields mean."""

    path: str
    kind: PageKind
    read_at: int
    etag: str | None = None
    names: tuple[str, ...] = ()
    days: Span | None = None
    frozen: bool = False
    settled_day: dt.date | None = None

    @property
    def place(self) -> PagePath:
        return PagePath.parse(self.path)


def all_pages(reader: Reader) -> list[PageRecord]:
    return list(starmap(_page, reader.rows(_SELECT)))


def known_pages(reader: Reader, channel: Channel = "nightly") -> dict[str, PageRecord]:
    return {page.path: page for page in all_pages(reader) if channel_of(page.path) == channel}


def known_page(reader: Reader, path: str) -> PageRecord | None:
    return next(starmap(_page, reader.rows(f"{_SELECT} WHERE path = ?", (path,))), None)


def newest_listed_day(reader: Reader) -> dt.date | None:
    day = reader.value("SELECT max(last_day) FROM pages WHERE last_day <= ?", (str(tomorrow()),))
    return day_of(day) if day else None


def last_settled_day(reader: Reader) -> dt.date | None:
    day = reader.value("SELECT max(settled_day) FROM pages")
    return day_of(day) if day else None


def paths_that_list_wheels(reader: Reader) -> set[str]:
    lists = "EXISTS (SELECT 1 FROM listings WHERE page_id = pages.id)"
    return set(reader.column(f"SELECT path FROM pages WHERE {lists}"))


def _page(path: str, kind: PageKind, read_at: int, etag: str | None, *columns: Any) -> PageRecord:
    names, first, last, frozen, settled = columns
    days, settled_day = first and span_of(first, last), settled and day_of(settled)
    return PageRecord(
        path, kind, read_at, etag, tuple(names.splitlines()), days, bool(frozen), settled_day
    )


def variant_folders(reader: Reader) -> list[str]:
    """Return the variants by their real names. A dead link on the root prints `_` as `-`."""
    dead = set(reader.column("SELECT path FROM pages WHERE kind = 'absent'"))
    return sorted({v.replace("-", "_") if f"{v}/" in dead else v for v in reader.variants()})


def stale_since(pages: Collection[PageRecord]) -> dt.date | None:
    """Return the pages' newest build day, if over a week old when torch's page was last read."""
    torch = [page.read_at for page in pages if page.days and page.place.package == "torch"]
    newest = max((page.days.last for page in pages if page.days), default=None)
    is_stale = torch and newest and moment_of(max(torch)).date() - newest > _STALE_AFTER
    return newest if is_stale else None
