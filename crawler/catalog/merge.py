"""Merge another catalog into this one. Of two pieces of evidence, the newer is kept.

The other file is outside text like any page, so its rows are parsed again rather than copied.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from crawler.catalog.commits import merge_commits
from crawler.catalog.evidence import Evidence
from crawler.catalog.listings import store_page_records
from crawler.catalog.pages import all_pages
from crawler.catalog.pins import add_pending_pins, pending_pins
from crawler.catalog.reader import Reader
from crawler.catalog.refusals import packages_with_refusals, refused_guesses, store_refusals
from crawler.catalog.wheel_facts import record_reuploads, store_dependencies
from crawler.catalog.writer import FILE_ID, FILE_IS, FileKey, Writer
from crawler.model.days import CLOCK_SLACK, Span, now
from crawler.model.names import WheelPath, parse_wheel_path
from crawler.model.wheel import Dependencies

_BATCH = 5000
_TIMES = ("first_seen", "last_seen", "probed_at", "uploaded_at")
_HASH_OF = "(SELECT sha256 FROM metadata WHERE id = {})"
# In an UPDATE, every column on the right still has its old value.
_THEIR_PROBE_IS_NEWER = (
    ":answered IS NOT NULL AND :probed_at > coalesce(probed_at, 0)"
    " AND :probed_at >= coalesce(last_seen, 0)"
)
_THEIR_FILE_IS_NEWER = "coalesce(:last_seen, 0) > coalesce(last_seen, 0)"
_REUPLOADED = "(:advertised != sidecar_id OR :uploaded_at != uploaded_at)"
_THIS_FILE = "release_id = :release AND folder_id = :folder AND tag_id = :tag"


def wheels_of(other: Reader) -> Iterator[WheelPath]:
    for batch in _batches(other, "SELECT folder || filename FROM file_facts"):
        yield from (wheel for wheel, _ in batch)


async def add_wheels(writer: Writer, wheels: Iterable[WheelPath]) -> None:
    """Put wheels on record. What is known of any of them stays as it is."""
    pending = iter(wheels)
    while batch := list(islice(pending, _BATCH)):
        await writer.add_files(await writer.file_keys(batch))


async def merge_catalog(writer: Writer, other: Reader) -> None:
    """Merge a catalog of the same index, inside the caller's transaction."""
    await add_wheels(writer, wheels_of(other))
    await _merge_dependencies(writer, other)
    # Listings first: a wheel that left its page loses its probe, which theirs may then replace.
    await _merge_listings(writer, other)
    await _note_changed_hashes(writer, other)
    await _merge_files(writer, other)
    await _merge_reuploads(writer, other)
    await _merge_contents(writer, other)
    spans = defaultdict(list)
    settled = Evidence(other).settled_day
    for scope, (first, last) in other.covered_spans():
        if first <= settled:
            spans[scope].append(Span(first, min(last, settled)))
    for scope, of_scope in spans.items():
        await writer.cover(scope, of_scope)
    await writer.db.executemany(
        "INSERT OR IGNORE INTO unreadable_days VALUES (?, ?, ?)",
        other.rows("SELECT * FROM unreadable_days"),
    )
    for package in packages_with_refusals(other):
        guesses = (g for g in refused_guesses(other, package) if g.date and g.date <= settled)
        await store_refusals(writer, (guess for guess in guesses if parse_wheel_path(str(guess))))
    await add_pending_pins(writer, pending_pins(other))
    await merge_commits(writer, other)


def _batches(other: Reader, sql: str) -> Iterator[list[tuple[WheelPath, Any]]]:
    """Yield batches of (wheel, other columns), leaving out rows whose path is not a wheel's."""
    rows = ((parse_wheel_path(str(path)), rest) for path, *rest in other.stream(sql))
    valid = ((wheel, rest) for wheel, rest in rows if wheel)
    while batch := list(islice(valid, _BATCH)):
        yield batch


async def _keyed(writer: Writer, batch: list[tuple[WheelPath, Any]]) -> list[tuple[FileKey, Any]]:
    keys = await writer.file_keys([wheel for wheel, _ in batch])
    return [(key, rest) for key, (_, rest) in zip(keys, batch, strict=True)]


async def _merge_dependencies(writer: Writer, other: Reader) -> None:
    rows = other.stream(
        "SELECT sha256, requires, requires_python FROM metadata WHERE requires IS NOT NULL"
    )
    while batch := list(islice(rows, _BATCH)):
        records = {
            digest: Dependencies(tuple(requires.splitlines()), python)
            for digest, requires, python in batch
        }
        await store_dependencies(writer, records)


async def _merge_files(writer: Writer, other: Reader) -> None:
    # What a wrong clock dated in the future is no newer than anything.
    limit = now() + CLOCK_SLACK
    numbers = {
        **{name: f"CASE WHEN {name} <= {limit} THEN {name} END" for name in _TIMES},
        "answered": "answered",
        "due": "due",
    }
    sql = f"""SELECT folder || filename,
        {_HASH_OF.format("sidecar_id")}, {_HASH_OF.format("metadata_id")},
        {", ".join(numbers.values())} FROM file_facts"""
    for batch in _batches(other, sql):
        files = await _keyed(writer, batch)
        ids = await writer.metadata_ids(
            digest for _, (advertised, metadata, *_) in files for digest in (advertised, metadata)
        )
        rows = [
            dict(zip(("release", "folder", "tag", *numbers), (*key, *values), strict=True))
            | {"advertised": ids.get(advertised), "metadata": ids.get(metadata)}
            for key, (advertised, metadata, *values) in files
        ]
        await writer.db.executemany(
            f"""INSERT OR IGNORE INTO reuploads
            SELECT id, :last_seen, uploaded_at, coalesce(metadata_id, sidecar_id) FROM files
            WHERE {_THIS_FILE} AND {_REUPLOADED} AND {_THEIR_FILE_IS_NEWER}""",
            rows,
        )
        await writer.db.executemany(
            f"""UPDATE files SET
                {_of_newer_upload("sidecar_id", ":advertised")},
                {_of_newer_upload("metadata_id", ":metadata")},
                {_of_newer_upload("uploaded_at", ":uploaded_at")},
                answered = CASE WHEN {_THEIR_PROBE_IS_NEWER} THEN :answered ELSE answered END,
                probed_at = CASE WHEN {_THEIR_PROBE_IS_NEWER} THEN :probed_at ELSE probed_at END,
                due = CASE WHEN {_THEIR_PROBE_IS_NEWER} THEN :due IS 1 ELSE due END,
                first_seen = coalesce(min(first_seen, :first_seen), first_seen, :first_seen),
                last_seen = coalesce(max(last_seen, :last_seen), last_seen, :last_seen)
            WHERE {_THIS_FILE}""",
            rows,
        )


def _of_newer_upload(ours: str, theirs: str) -> str:
    return f"""{ours} = CASE
        WHEN {_REUPLOADED} IS NOT 1 THEN coalesce({ours}, {theirs})
        WHEN {_THEIR_FILE_IS_NEWER} THEN {theirs} ELSE {ours} END"""


async def _merge_listings(writer: Writer, other: Reader) -> None:
    """Take the other catalog's listing of each page that it read later than this one."""
    ours = dict(await writer.rows("SELECT path, read_at FROM pages"))
    limit = now() + CLOCK_SLACK
    pages = (p if p.read_at <= limit else p._replace(read_at=0) for p in all_pages(other))
    newer = [page for page in pages if page.read_at > ours.get(page.path, -1)]
    page_ids = await store_page_records(writer, newer)
    read_at = {page.path: page.read_at for page in newer}
    theirs: dict[str, set[FileKey]] = {page.path: set() for page in newer}
    sql = """SELECT folder || filename, pages.path FROM file_facts
        CROSS JOIN listings ON file_id = file_facts.id CROSS JOIN pages ON pages.id = page_id"""
    for batch in _batches(other, sql):
        for key, (path,) in await _keyed(writer, batch):
            theirs.get(path, set()).add(key)
    for path, listed in theirs.items():
        page_id = page_ids[path]
        before = set(
            await writer.rows(
                "SELECT release_id, folder_id, tag_id FROM files"
                " WHERE id IN (SELECT file_id FROM listings WHERE page_id = ?)",
                (page_id,),
            )
        )
        await writer.db.executemany(
            # Not a wheel that we have probed since, which we do only once it has left its pages.
            f"INSERT INTO listings SELECT id, ? FROM files WHERE {FILE_IS}"
            " AND NOT (answered IS 1 AND probed_at > ?"
            " AND NOT EXISTS (SELECT 1 FROM listings WHERE file_id = files.id))",
            [(page_id, *key, read_at[path]) for key in sorted(listed - before)],
        )
        await writer.db.executemany(
            f"DELETE FROM listings WHERE file_id = {FILE_ID} AND page_id = ?",
            [(*key, page_id) for key in sorted(before - listed)],
        )


async def _note_changed_hashes(writer: Writer, other: Reader) -> None:
    """Forget what was read from bytes that the other catalog has since seen replaced.

    A release candidate is overwritten with no sign but its hash.
    """
    sql = f"""SELECT folder || filename, sha256, last_seen
        FROM file_facts CROSS JOIN contents ON file_id = file_facts.id
        WHERE channel != 'nightly' AND sha256 NOT NULL AND last_seen <= {now() + CLOCK_SLACK}"""
    changed = f"""SELECT id FROM files CROSS JOIN contents ON file_id = id
        WHERE sha256 != ? AND coalesce(last_seen, 0) < ? AND {FILE_IS}"""
    for batch in _batches(other, sql):
        for key, row in await _keyed(writer, batch):
            if rows := await writer.rows(changed, (*row, *key)):
                await record_reuploads(writer, [file_id for (file_id,) in rows])


async def _merge_reuploads(writer: Writer, other: Reader) -> None:
    sql = f"""SELECT folder || filename, noticed_at, earlier_uploaded_at,
        {_HASH_OF.format("earlier_metadata_id")}
        FROM file_facts CROSS JOIN reuploads ON file_id = file_facts.id"""
    for batch in _batches(other, sql):
        ids = await writer.metadata_ids(digest for _, (*_, digest) in batch)
        await writer.db.executemany(
            f"INSERT OR IGNORE INTO reuploads VALUES ({FILE_ID}, ?, ?, ?)",
            [
                (*key, *times, ids.get(digest))
                for key, (*times, digest) in await _keyed(writer, batch)
            ],
        )


async def _merge_contents(writer: Writer, other: Reader) -> None:
    """Take the other catalog's hashes and sizes, where it saw the file at least as lately."""
    for table, columns in (
        ("contents", "sha256, size, etag"),
        ("link_marks", "yanked, unhashed_sidecar"),
        ("architectures", "names"),
    ):
        sql = f"""SELECT folder || filename, {columns}, coalesce(last_seen, 0)
            FROM file_facts CROSS JOIN {table} ON file_id = file_facts.id"""
        marks = ", ".join("?" for _ in columns.split(","))
        for batch in _batches(other, sql):
            await writer.db.executemany(
                f"""INSERT OR REPLACE INTO {table} SELECT id, {marks} FROM files
                WHERE (coalesce(last_seen, 0) <= ? OR id NOT IN (SELECT file_id FROM {table}))
                    AND {FILE_IS}""",
                [(*row, *key) for key, row in await _keyed(writer, batch)],
            )
