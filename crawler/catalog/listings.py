"""Store the wheels that index pages list."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from crawler.catalog.coverage import Unreadable
from crawler.catalog.pages import PagePath, PageRecord
from crawler.catalog.reader import Reader
from crawler.catalog.wheel_facts import record_reuploads, store_contents
from crawler.catalog.writer import FILE_ID, Writer, insert_many
from crawler.model.days import Span
from crawler.model.selection import Selection
from crawler.model.wheel import Content, Link


@dataclass(frozen=True)
class Listing:
    """A page, and the wheels on it."""

    page: PageRecord
    links: Sequence[Link] | None  # None if the page has not changed.
    unreadable: Collection[Unreadable] = ()


async def store_listings(writer: Writer, listings: Sequence[Listing]) -> None:
    """Store whole pages, each with its ETag, in the caller's transaction."""
    page_ids = await store_page_records(writer, [listing.page for listing in listings])
    changed = {page_ids[one.page.path]: one.links for one in listings if one.links is not None}
    if changed:
        await _stage(writer, changed)
        await _note_reuploads(writer)
        await _upsert_staged(writer, list(changed))
        await _store_marks(writer, list(chain(*changed.values())))
        await _store_unreadable(writer, [one for one in listings if one.links is not None])
    await writer.db.executemany(
        "UPDATE files SET last_seen = ?"
        " WHERE id IN (SELECT file_id FROM listings WHERE page_id = ?)",
        [(one.page.read_at, page_ids[one.page.path]) for one in listings if one.links is None],
    )


async def store_release_listings(writer: Writer, listings: Sequence[Listing]) -> None:
    """Store whole pages of a release channel, in the caller's transaction."""
    await store_listings(writer, listings)
    for page in (listing.page for listing in listings if listing.page.kind == "package"):
        # No crawl probes a release, so one that was gone is back as soon as it is listed anew.
        await writer.db.execute(
            """UPDATE files SET answered = NULL, due = 0 WHERE due AND id IN (
                SELECT file_id FROM listings WHERE page_id = (SELECT id FROM pages WHERE path = ?)
            )""",
            (page.path,),
        )
        # The package's own page speaks for its variants' pages, which are not read again.
        pattern = f"{page.place.folder}/*/{page.place.name}/"
        stale = await writer.rows("SELECT path FROM pages WHERE path GLOB ?", (pattern,))
        await forget_pages(writer, [path for (path,) in stale])


async def store_page_records(writer: Writer, pages: Sequence[PageRecord]) -> dict[str, int]:
    """Store the pages' own rows, and return the id of every page by its path."""
    await writer.db.executemany(
        """INSERT INTO pages
            (path, kind, read_at, etag, names, frozen, first_day, last_day, settled_day)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
        ON CONFLICT (path) DO UPDATE SET
            kind = excluded.kind, read_at = excluded.read_at, etag = excluded.etag,
            names = excluded.names, frozen = excluded.frozen, first_day = excluded.first_day,
            last_day = excluded.last_day, settled_day = excluded.settled_day""",
        [
            (p.path, p.kind, p.read_at, p.etag, "\n".join(p.names), p.frozen, *_day_columns(p))
            for p in pages
        ],
    )
    return dict(await writer.rows("SELECT path, id FROM pages"))


def _day_columns(page: PageRecord) -> list[str | None]:
    return [str(day) if day else None for day in (*(page.days or (None, None)), page.settled_day)]


def share_unlisted(reader: Reader, page: PageRecord, days: Span) -> float:
    """Return the share of these days' known wheels that belong on the page but are not on it."""
    folder, _ = page.place
    selection = Selection(*days, (page.place.package,), (folder,) if folder else ())
    condition, parameters = reader.where(selection)
    share = reader.value(
        f"""SELECT avg(NOT EXISTS (SELECT 1 FROM listings WHERE file_id = file_facts.id))
        FROM file_facts WHERE last_seen NOT NULL AND answered IS NOT 0 AND {condition}""",
        parameters,
    )
    return float(share or 0)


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
    if await writer.get("index_url") == root:
        return
    await writer.set("index_url", root)
    await writer.db.execute("UPDATE pages SET etag = NULL, read_at = 0")
    await writer.db.execute("UPDATE contents SET etag = NULL")
    await writer.db.execute("DELETE FROM settings WHERE name IN ('files_url', 'checked_links_url')")
    for table in ("refusals", "refusal_rechecks", "gone_rechecks", "missing_pins"):
        await writer.db.execute(f"DELETE FROM {table}")


async def _stage(writer: Writer, pages: Mapping[int, Sequence[Link]]) -> None:
    await writer.db.execute(
        """CREATE TEMP TABLE IF NOT EXISTS staged
        (page_id INT, release_id INT, folder_id INT, tag_id INT, sidecar_id INT, uploaded_at INT)"""
    )
    await writer.db.execute("DELETE FROM staged")
    links = [link for page in pages.values() for link in page]
    owners = (page_id for page_id, page in pages.items() for _ in page)
    keys = await writer.file_keys([link.wheel for link in links])
    metadata_ids = await writer.metadata_ids(link.metadata_hash for link in links)
    await insert_many(
        writer.db,
        "INSERT INTO staged",
        [
            (page_id, *key, metadata_ids.get(link.metadata_hash), link.uploaded_at)
            for page_id, key, link in zip(owners, keys, links, strict=True)
        ],
    )


_STAGED_FILES = "staged AS s CROSS JOIN files AS f USING (release_id, folder_id, tag_id)"


async def _note_reuploads(writer: Writer) -> None:
    # A frozen page's stale hash must not undo what another page has said since.
    changed = await writer.rows(
        f"""SELECT f.id, s.sidecar_id, s.uploaded_at
        FROM {_STAGED_FILES} CROSS JOIN pages AS p ON p.id = s.page_id
        WHERE (s.sidecar_id != f.sidecar_id OR s.uploaded_at != f.uploaded_at)
            AND NOT (p.frozen AND EXISTS
                (SELECT 1 FROM listings WHERE file_id = f.id AND page_id != p.id))
        GROUP BY f.id"""
    )
    if changed:
        await record_reuploads(writer, [file_id for file_id, *_ in changed])
        await writer.db.executemany(
            "UPDATE files SET sidecar_id = ?, uploaded_at = ?, due = answered IS 0 WHERE id = ?",
            [
                (metadata_hash, uploaded_at, file_id)
                for file_id, metadata_hash, uploaded_at in changed
            ],
        )


async def _store_marks(writer: Writer, links: Sequence[Link]) -> None:
    await writer.db.execute(
        f"""DELETE FROM link_marks WHERE EXISTS (SELECT 1 FROM link_marks)
        AND file_id IN (SELECT f.id FROM {_STAGED_FILES})"""
    )
    if marked := [link for link in links if link.yanked or link.has_unhashed_metadata]:
        keys = await writer.file_keys([link.wheel for link in marked])
        await writer.db.executemany(
            f"INSERT OR REPLACE INTO link_marks VALUES ({FILE_ID}, ?, ?)",
            [
                (*key, m.yanked, m.has_unhashed_metadata)
                for key, m in zip(keys, marked, strict=True)
            ],
        )
    await store_contents(
        writer, {link.wheel: Content(link.sha256) for link in links if link.sha256}
    )


async def _store_unreadable(writer: Writer, listings: Sequence[Listing]) -> None:
    """Record the days that have an invalid wheel name on a page.

    A day stays in doubt after it has left the page, since its names were never read.
    """
    await writer.db.executemany(
        "DELETE FROM unreadable_days WHERE package = ? AND ? IN ('', variant)"
        " AND day BETWEEN ? AND ?",
        [
            (page.place.package, page.place.folder, *map(str, page.days))
            for listing in listings
            if (page := listing.page).days
        ],
    )
    await writer.db.executemany(
        "INSERT OR IGNORE INTO unreadable_days VALUES (?, ?, ?)",
        [(name, variant, str(day)) for one in listings for name, variant, day in one.unreadable],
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
