"""The one writer: its lock, its transactions, and the rows that many wheels share."""

from __future__ import annotations

import asyncio
import os
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import AbstractContextManager, asynccontextmanager
from itertools import chain
from operator import attrgetter
from typing import Any

import aiosqlite

from crawler.catalog.coverage import Scope
from crawler.catalog.integrity import find_damage
from crawler.catalog.reader import Reader, span_of
from crawler.catalog.storage import BUSY_SECONDS, damage_error, prepare_for_writing, storage_errors
from crawler.files import try_lock
from crawler.model import log
from crawler.model.days import Span, merge_spans, spans_of
from crawler.model.errors import CannotTellError
from crawler.model.names import WheelPath, build_date, channel_of, normalize_name
from crawler.model.settings import Settings, catalog_path
from crawler.model.variants import cuda_of, variant_of

FileKey = tuple[int, int, int]  # A release, a folder and a tag.
FILE_IS = "release_id = ? AND folder_id = ? AND tag_id = ?"
FILE_ID = f"(SELECT id FROM files WHERE {FILE_IS})"
_MAX_PARAMETERS = 6000 if sqlite3.sqlite_version_info >= (3, 32) else 999
_UNWRITTEN_PAGES = 125_001  # 500 MB. SQLite also reads the low byte as on or off.
_LONGEST_WAIT, _POLL_SECONDS = 600, 0.1
_Key = tuple[Any, ...]
_tag_of = attrgetter("build", "python", "abi", "platform")


@asynccontextmanager
async def open_writer(settings: Settings) -> AsyncIterator[Writer]:
    """Lock the catalog and open it for writing.

    Raises CannotTellError if another writer has it: at once, unless told to wait.
    """
    path = catalog_path(settings.db)
    with await _lock(path, settings), storage_errors(path):
        with Reader(path) as reader:
            if fault := find_damage(reader, times=False):
                raise damage_error(path, fault)
        prepare_for_writing(path)
        async with aiosqlite.connect(path, timeout=BUSY_SECONDS, isolation_level=None) as db:
            await db.execute("PRAGMA cache_size = -16000")
            # Readers are locked out from the first page that is written to the file, so the pages
            # of even a large import wait in memory for the commit.
            await db.execute(f"PRAGMA cache_spill = {_UNWRITTEN_PAGES}")
            await db.execute("PRAGMA temp_store = MEMORY")
            with Reader(path) as reader:
                yield Writer(db, reader)


async def _lock(path: str, settings: Settings) -> AbstractContextManager[object]:
    # Open to all, since the catalog's own mode decides who may write, and that can change.
    lock_file = f"{os.path.realpath(path)}.lock"  # noqa: ASYNC240
    _prepare_for_lock(path, lock_file)
    for attempt in range(int(_LONGEST_WAIT / _POLL_SECONDS) if settings.waits else 1):
        try:
            if held := try_lock(lock_file, shared=True):
                return held
        except OSError as error:
            raise CannotTellError(f"cannot take the lock {lock_file}: {error.strerror}") from None
        if attempt == int(1 / _POLL_SECONDS):
            log.info("Waiting for another writer of the catalog to finish.")
        await asyncio.sleep(_POLL_SECONDS if settings.waits else 0)
    raise CannotTellError(f"Another writer is using {path}; try again when it ends.")


def _prepare_for_lock(path: str, lock_file: str) -> None:
    if not os.path.exists(lock_file):
        Reader(path).close()  # First, so that no lock file lands beside a stranger's file.
        if not os.path.exists(path):
            prepare_for_writing(path)


class Writer:
    """A connection that writes the catalog. Call its other methods inside a `transaction`.

    `reader` blocks the event loop, so it must not be used while any task has a transaction open.
    """

    def __init__(self, db: aiosqlite.Connection, reader: Reader) -> None:
        self.db = db
        self.reader = reader
        self._turn = asyncio.Lock()
        self._folders = _SharedRows("folders", "path", "variant, cuda, channel", describe_folder)
        self._releases = _SharedRows(
            "releases", "spelling, version", "package, day", describe_release
        )
        self._tags = _SharedRows("tags", "build, python, abi, platform")
        self._metadata = _SharedRows("metadata", "sha256")

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[None]:
        """Commit the block's writes together.

        Never await the network inside one: readers would wait for it too.
        """
        async with self._turn:
            with storage_errors(self.reader.path):
                try:
                    await self.db.execute("BEGIN IMMEDIATE")
                    yield
                    await self.db.commit()
                except BaseException:
                    for shared in (self._folders, self._releases, self._tags, self._metadata):
                        shared.forget()
                    await self.db.rollback()
                    raise

    async def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        return list(await self.db.execute_fetchall(sql, parameters))

    async def file_keys(self, wheels: Sequence[WheelPath]) -> list[FileKey]:
        releases = await self._releases.ids(self.db, [(w.spelling, w.version) for w in wheels])
        folders = await self._folders.ids(self.db, [(w.folder,) for w in wheels])
        tags = await self._tags.ids(self.db, list(map(_tag_of, wheels)))
        return list(zip(releases, folders, tags, strict=True))

    async def metadata_ids(self, digests: Iterable[bytes | None]) -> dict[bytes | None, int]:
        distinct = [digest for digest in dict.fromkeys(digests) if digest]
        ids = await self._metadata.ids(self.db, [(digest,) for digest in distinct])
        return dict(zip(distinct, ids, strict=True))

    async def add_files(self, keys: Iterable[FileKey]) -> None:
        await self.db.executemany(
            "INSERT OR IGNORE INTO files (release_id, folder_id, tag_id) VALUES (?, ?, ?)", keys
        )

    async def count_wheels(self) -> int:
        [(wheels,)] = await self.rows("SELECT count(*) FROM files")
        return int(wheels)

    async def get(self, name: str) -> str | None:
        rows = await self.rows("SELECT value FROM settings WHERE name = ?", (name,))
        return next((value for (value,) in rows), None)

    async def set(self, name: str, value: str | None) -> None:
        await self.db.execute("DELETE FROM settings WHERE name = ?", (name,))
        if value is not None:
            await self.db.execute("INSERT INTO settings VALUES (?, ?)", (name, value))

    async def cover(self, scope: Scope, spans: Iterable[Span]) -> None:
        await self.replace_coverage(scope, [*await self.covered(scope), *spans])

    async def uncover(self, scope: Scope, span: Span) -> None:
        days = (day for covered in await self.covered(scope) for day in covered.days())
        await self.replace_coverage(scope, spans_of(day for day in days if not span.includes(day)))

    async def covered(self, scope: Scope) -> list[Span]:
        rows = await self.rows(f"SELECT first_day, last_day FROM coverage WHERE {_SCOPE_IS}", scope)
        return [span_of(first, last) for first, last in rows]

    async def replace_coverage(self, scope: Scope, spans: Iterable[Span]) -> None:
        await self.db.execute(f"DELETE FROM coverage WHERE {_SCOPE_IS}", scope)
        await self.db.executemany(
            "INSERT INTO coverage VALUES (?, ?, ?, ?, ?, ?, ?)",
            [(*scope, str(first), str(last)) for first, last in merge_spans(spans)],
        )


_SCOPE_IS = "(package, variant, python, platform, source) = (?, ?, ?, ?, ?)"


class _SharedRows:
    """The ids of a lookup table's rows, which are added on first use."""

    def __init__(
        self, table: str, key: str, derived: str = "", derive: Callable[..., _Key] = lambda *_: ()
    ) -> None:
        self._table, self._key, self._derive = table, key, derive
        columns = f"{key}, {derived}" if derived else key
        self._insert = f"INSERT OR IGNORE INTO {table} ({columns})"
        self._ids: dict[_Key, int] = {}

    def forget(self) -> None:
        self._ids.clear()

    async def ids(self, db: aiosqlite.Connection, keys: list[_Key]) -> list[int]:
        new = [key for key in dict.fromkeys(keys) if key not in self._ids]
        if new:
            await insert_many(db, self._insert, [(*key, *self._derive(*key)) for key in new])
            step = _MAX_PARAMETERS // len(self._key.split(","))
            for start in range(0, len(new), step):
                await self._look_up(db, new[start : start + step])
        return [self._ids[key] for key in keys]

    async def _look_up(self, db: aiosqlite.Connection, keys: list[_Key]) -> None:
        values = ", ".join([_marks(self._key)] * len(keys))
        rows = await db.execute_fetchall(
            f"WITH wanted ({self._key}) AS (VALUES {values})"
            f" SELECT id, {self._key} FROM wanted CROSS JOIN {self._table} USING ({self._key})",
            [part for key in keys for part in key],
        )
        self._ids.update((tuple(key), row_id) for row_id, *key in rows)


async def insert_many(db: aiosqlite.Connection, insert: str, rows: Sequence[_Key]) -> None:
    """Insert many rows with each statement.

    After each one, SQLite's thread must win the GIL back from a busy loop.
    """
    if not rows:
        return
    width = len(rows[0])
    marks, step = f"({', '.join('?' * width)})", _MAX_PARAMETERS // width
    values = list(chain.from_iterable(rows))
    whole, rest = divmod(len(rows), step)
    size = step * width
    if whole:
        groups = (values[start : start + size] for start in range(0, whole * size, size))
        await db.executemany(f"{insert} VALUES {', '.join([marks] * step)}", list(groups))
    if rest:
        await db.execute(f"{insert} VALUES {', '.join([marks] * rest)}", values[whole * size :])


def _marks(columns: str) -> str:
    return f"({', '.join('?' for _ in columns.split(','))})"


def describe_folder(path: str) -> _Key:
    variant = variant_of(path)
    return variant, cuda_of(variant), channel_of(path)


def describe_release(spelling: str, version: str) -> _Key:
    package = normalize_name(spelling)
    day = build_date(package, version)
    return package, day and str(day)
