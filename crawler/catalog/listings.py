"""Storing what index pages say."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from crawler.catalog.coverage import Scope
from crawler.catalog.pages import PagePath, PageRecord
from crawler.catalog.writer import Writer
from crawler.formats.pages import Link
from crawler.model.days import Span


@dataclass(frozen=True)
class Listing:
    """A page, the wheels on it, and the days for which it speaks."""

    page: PageRecord
    links: Sequence[Link] | None  # None if the page has not changed.
    covers: Mapping[Scope, Span] = field(default_factory=dict)


async def store_listings(writer: Writer, listings: Sequence[Listing]) -> None:
    """Store whole pages, each with its ETag, in the caller's transaction."""
    page_ids = await store_page_records(writer, [listing.page for listing in listings])
    changed = {
        page_ids[listing.page.path]: listing.links
        for listing in listings
        if listing.links is not None
    }
    if changed:
        await _stage(writer, changed)
        await _note_reuploads(writer)
        await _upsert_staged(writer, list(changed))
    await writer.db.executemany(
        "UPDATE files SET last_seen = ?"
        " WHERE id IN (SELECT file_id FROM listings WHERE page_id = ?)",
        [
            (listing.page.read_at, page_ids[listing.page.path])
            for listing in listings
            if listing.links is None
        ],
    )
    for listing in listings:
        for scope, span in listing.covers.items():
            await writer.cover(scope, [span])


async def store_page_records(writer: Writer, pages: Sequence[PageRecord]) -> dict[str, int]:
    """Returns the id of every page, by path."""
    await writer.db.executemany(
        """INSERT INTO pages (path, kind, read_at, etag, names, frozen, first_day, last_day)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?)
        ON CONFLICT (path) DO UPDATE SET
            kind = excluded.kind, read_at = excluded.read_at, etag = excluded.etag,
            names = excluded.names, frozen = excluded.frozen,
            first_day = excluded.first_day, last_day = excluded.last_day""",
        [
            (p.path, p.kind, p.read_at, p.etag, "\n".join(p.names), p.frozen, *_day_columns(p))
            for p in pages
        ],
    )
    return dict(await writer.rows("SELECT path, id FROM pages"))


def _day_columns(page: PageRecord) -> tuple[str | None, str | None]:
    return (str(page.days.first), str(page.days.last)) if page.days else (None, None)


async def forget_pages(writer: Writer, paths: Sequence[str]) -> None:
    """Drop pages that another page now speaks for, so that their old links hold nothing listed."""
    rows = [(path,) for path in paths]
    await writer.db.executemany(
        "DELETE FROM listings WHERE page_id = (SELECT id FROM pages WHERE path = ?)", rows
    )
    await writer.db.executemany("DELETE FROM pages WHERE path = ?", rows)


async def doubt_older_listings(writer: Writer, paths: Sequence[str]) -> None:
    """Have wheels probed that these variant pages lack, but an older package page still lists."""
    await writer.db.executemany(
        """UPDATE files SET due = 1 WHERE id IN (
            SELECT f.id FROM pages AS own, pages AS top
            CROSS JOIN listings ON page_id = top.id
            CROSS JOIN files AS f ON f.id = file_id
            CROSS JOIN folders ON folders.id = folder_id
            WHERE own.path = ? AND variant = ? AND top.path = ? AND top.read_at < own.read_at
                AND coalesce(probed_at, 0) < top.read_at
                AND NOT EXISTS (SELECT 1 FROM listings WHERE file_id = f.id AND page_id = own.id)
        )""",
        [(path, (place := PagePath.parse(path)).folder, place.top) for path in paths],
    )


async def adopt_index(writer: Writer, root: str) -> None:
    """Make this the catalog's index. What only held for the previous one is asked again."""
    await writer.set("index_url", root)
    await writer.db.execute("UPDATE pages SET etag = NULL, read_at = 0")
    await writer.db.execute("DELETE FROM refusals")


async def _stage(writer: Writer, pages: Mapping[int, Sequence[Link]]) -> None:
    await writer.db.execute(
        """CREATE TEMP TABLE IF NOT EXISTS staged
        (page_id INT, release_id INT, folder_id INT, tag_id INT, sidecar_id INT, uploaded_at INT)"""
    )
    await writer.db.execute("DELETE FROM staged")
    links = [link for page in pages.values() for link in page]
    owners = (page_id for page_id, page in pages.items() for _ in page)
    keys = await writer.file_keys([link.wheel for link in links])
    sidecars = await writer.metadata_ids(link.sidecar for link in links)
    await writer.db.executemany(
        "INSERT INTO staged VALUES (?, ?, ?, ?, ?, ?)",
        [
            (page_id, *key, sidecars.get(link.sidecar), link.uploaded_at)
            for page_id, key, link in zip(owners, keys, links, strict=True)
        ],
    )


_STAGED_FILES = "staged AS s CROSS JOIN files AS f USING (release_id, folder_id, tag_id)"


async def _note_reuploads(writer: Writer) -> None:
    # A frozen page's stale hash must not undo what another page has said since.
    changed = await writer.rows(
        f"""SELECT f.id, p.read_at, f.uploaded_at, coalesce(f.metadata_id, f.sidecar_id),
            s.sidecar_id, s.uploaded_at
        FROM {_STAGED_FILES} CROSS JOIN pages AS p ON p.id = s.page_id
        WHERE (s.sidecar_id != f.sidecar_id OR s.uploaded_at != f.uploaded_at)
            AND NOT (p.frozen AND EXISTS
                (SELECT 1 FROM listings WHERE file_id = f.id AND page_id != p.id))
        GROUP BY f.id"""
    )
    if changed:
        await writer.db.executemany(
            "INSERT OR IGNORE INTO reuploads VALUES (?, ?, ?, ?)",
            [earlier for *earlier, _, _ in changed],
        )
        await writer.db.executemany(
            "UPDATE files SET sidecar_id = ?, uploaded_at = ?, metadata_id = NULL,"
            " due = answered IS 0 WHERE id = ?",
            [(sidecar, uploaded_at, file_id) for file_id, *_, sidecar, uploaded_at in changed],
        )


async def _upsert_staged(writer: Writer, page_ids: list[int]) -> None:
    await writer.db.execute(
        """INSERT INTO files
            (release_id, folder_id, tag_id, sidecar_id, uploaded_at, first_seen, last_seen)
        SELECT release_id, folder_id, tag_id, sidecar_id, uploaded_at, read_at, read_at
        FROM staged CROSS JOIN pages ON pages.id = page_id WHERE 1
        ON CONFLICT (release_id, folder_id, tag_id) DO UPDATE SET
            sidecar_id = coalesce(sidecar_id, excluded.sidecar_id),
            uploaded_at = coalesce(uploaded_at, excluded.uploaded_at),
            first_seen = coalesce(first_seen, excluded.first_seen),
            last_seen = excluded.last_seen"""
    )
    current = f"SELECT f.id, s.page_id FROM {_STAGED_FILES}"
    # Links that left go last, so that a wheel which only moved between pages never looks dropped.
    left = await writer.rows(
        f"SELECT file_id, page_id FROM listings WHERE page_id IN ({', '.join(map(str, page_ids))})"
        f" EXCEPT {current}"
    )
    await writer.db.execute(f"INSERT OR IGNORE INTO listings {current}")
    await writer.db.executemany("DELETE FROM listings WHERE file_id = ? AND page_id = ?", left)
