"""Index pages as they were last read."""

from typing import Literal, NamedTuple

from crawler.catalog.reader import Reader, span_of
from crawler.model.days import Span
from crawler.model.names import normalize_name

PageKind = Literal["folder", "package", "flat", "absent"]


class PagePath(NamedTuple):
    """`cu128/torch/` is torch in the folder cu128. A page that the root links has no folder."""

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
    """The columns of `pages` say what the fields mean."""

    path: str
    kind: PageKind
    read_at: int
    etag: str | None = None
    names: tuple[str, ...] = ()
    days: Span | None = None
    frozen: bool = False

    @property
    def place(self) -> PagePath:
        return PagePath.parse(self.path)


def known_pages(reader: Reader) -> dict[str, PageRecord]:
    rows = reader.rows(
        "SELECT path, kind, read_at, etag, names, first_day, last_day, frozen FROM pages"
    )
    return {
        path: PageRecord(
            path,
            kind,
            read_at,
            etag,
            tuple(names.splitlines()),
            first and span_of(first, last),
            bool(frozen),
        )
        for path, kind, read_at, etag, names, first, last, frozen in rows
    }


def variant_folders(reader: Reader) -> list[str]:
    """The variants under their real names: a root link that is dead prints `_` as `-`."""
    dead = set(reader.column("SELECT path FROM pages WHERE kind = 'absent'"))
    return sorted({v.replace("-", "_") if f"{v}/" in dead else v for v in reader.variants()})
