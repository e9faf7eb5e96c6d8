"""Copy a catalog: what can still be read of a damaged one, or what is fit to publish."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from typing import Any

from crawler.catalog.integrity import TIME_RULES, VALUE_RULES, add_rule_functions
from crawler.catalog.reader import Reader
from crawler.catalog.storage import prepare_for_writing, storage_errors
from crawler.catalog.writer import describe_folder, describe_release

# Pages, coverage and refusals are left behind: with wheels lost, an absence would prove nothing.
_NUMBERED = ("folders", "releases", "tags", "metadata", "files", "contents", "architectures")
_OTHERS = ("settings", "reuploads", "commits", "built_commits")
# A table's index has a second copy of these columns, which is enough to name a wheel.
_INDEXED = {
    "folders": ("path",),
    "releases": ("spelling", "version"),
    "tags": ("build", "python", "abi", "platform"),
    "metadata": ("sha256",),
    "files": ("release_id", "folder_id", "tag_id"),
}
_DERIVED: dict[str, Callable[..., tuple[object, ...]]] = {
    "folders": describe_folder,
    "releases": describe_release,
}
_STEP = 32
_LEAST_BYTES_A_ROW = 16
# A failure's text can name a proxy or a path, and the pins come from people's own files.
_SCRUB = """
UPDATE crawls SET failures = 'It failed.' WHERE failures != '';
DELETE FROM leads;
DELETE FROM missing_pins;
"""


def salvage(damaged: str, into: str) -> None:
    """Make a sound catalog at `into`, which must be new."""
    prepare_for_writing(into)
    with closing(sqlite3.connect(damaged)) as source, closing(sqlite3.connect(into)) as copy, copy:
        source.text_factory = lambda data: data.decode(errors="replace")
        source.execute("PRAGMA writable_schema = ON")  # Lets a file that is cut short be read.
        add_rule_functions(copy)
        for table in (*_NUMBERED, *_OTHERS):
            copy.execute(f"DELETE FROM {table}")
            rows = _table_rows(source, table, os.path.getsize(damaged))
            _insert(copy, table, _in_todays_format(rows) if table == "folders" else rows)
            if table in _INDEXED:
                _insert(copy, table, _index_rows(source, copy, table))
        _drop_orphans(copy)


def _table_rows(source: sqlite3.Connection, table: str, size: int) -> Iterator[Sequence[object]]:
    if table in _OTHERS:
        return _readable(source, f"SELECT * FROM {table}")
    [(last,)] = list(_readable(source, f"SELECT max(rowid) FROM {table}")) or [(size,)]
    # A few at a time, so that a bad page costs only its own rows.
    starts = range(0, min(last or 0, size // _LEAST_BYTES_A_ROW) + 1, _STEP)
    ranged = f"SELECT * FROM {table} WHERE rowid >= ? AND rowid < ?"
    return (row for start in starts for row in _readable(source, ranged, start, start + _STEP))


def _in_todays_format(folders: Iterable[Sequence[Any]]) -> Iterator[Sequence[object]]:
    """Describe each folder anew, as those before format 6 have no channel."""
    for row_id, path, *_ in folders:
        if isinstance(path, str):
            yield row_id, path, *describe_folder(path)


def _index_rows(
    source: sqlite3.Connection, copy: sqlite3.Connection, table: str
) -> Iterator[Sequence[object]]:
    columns = _INDEXED[table]
    defaults = copy.execute("SELECT dflt_value FROM pragma_table_info(?)", (table,)).fetchall()
    for direction in ("ASC", "DESC"):
        for row_id, *key in _readable(
            source,
            f"SELECT id, {', '.join(columns)} FROM {table} INDEXED BY sqlite_autoindex_{table}_1"
            f" ORDER BY {', '.join(f'{column} {direction}' for column in columns)}",
        ):
            with suppress(TypeError, AttributeError):
                row = [row_id, *key, *(_DERIVED[table](*key) if table in _DERIVED else ())]
                yield [*row, *(default for (default,) in defaults[len(row) :])]


def _readable(source: sqlite3.Connection, sql: str, *parameters: object) -> Iterator[Any]:
    with suppress(sqlite3.DatabaseError):
        yield from source.execute(sql, parameters)


def _insert(copy: sqlite3.Connection, table: str, rows: Iterable[Sequence[object]]) -> None:
    for row in rows:
        with suppress(sqlite3.IntegrityError):
            copy.execute(f"INSERT INTO {table} VALUES ({', '.join('?' for _ in row)})", row)
    for rule in filter(None, (VALUE_RULES.get(table), TIME_RULES.get(table))):
        copy.execute(f"DELETE FROM {table} WHERE ({rule}) IS NOT 1")


def _drop_orphans(copy: sqlite3.Connection) -> None:
    for column in ("sidecar_id", "metadata_id"):
        copy.execute(
            f"UPDATE files SET {column} = NULL WHERE {column} NOT IN (SELECT id FROM metadata)"
        )
    for table, column, parent in (
        ("files", "release_id", "releases"),
        ("files", "folder_id", "folders"),
        ("files", "tag_id", "tags"),
        ("contents", "file_id", "files"),
        ("architectures", "file_id", "files"),
        ("reuploads", "file_id", "files"),
        ("reuploads", "earlier_metadata_id", "metadata"),
    ):
        copy.execute(f"DELETE FROM {table} WHERE {column} NOT IN (SELECT id FROM {parent})")


def write_public_copy(reader: Reader, scratch: str, path: str) -> None:
    """Write the catalog to `path`, without its private data.

    `scratch` gets what is private, so it must not be published.
    """
    reader.copy_to(scratch)
    prepare_for_writing(scratch)
    with storage_errors(path), closing(sqlite3.connect(scratch, isolation_level=None)) as copy:
        copy.executescript(_SCRUB)
        copy.execute("VACUUM INTO ?", (path,))  # Which leaves no trace of what was deleted.
