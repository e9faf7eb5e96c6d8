"""Opening the catalog file, and saying what is wrong when that fails."""

from __future__ import annotations

import os
import sqlite3
import stat
from collections.abc import Iterator
from contextlib import closing, contextmanager

from crawler.catalog.upgrades import format_version, overlay, upgrade
from crawler.model.errors import CannotTellError, InputError

BUSY_SECONDS = 60
_OLDEST_RELEASED = 2
_DAMAGED = (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR)
_UNWRITABLE = (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_IOERR)


def damage_error(path: str, fault: object) -> InputError:
    return InputError(
        f"{path} is damaged: {fault}.\nRestore a backup, or save what can be read into a new"
        f" catalog: torch-nightlies import --salvage {path} --db NEW.db"
    )


@contextmanager
def storage_errors(path: str) -> Iterator[None]:
    """Report SQLite's failures as ours."""
    try:
        yield
    except (sqlite3.ProgrammingError, sqlite3.IntegrityError):
        raise  # A bug, not a fault of the file.
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
        if code == sqlite3.SQLITE_NOTADB:
            raise InputError(f"{path} is not a catalog, or is damaged: {error}") from None
        if code in _DAMAGED:
            raise damage_error(path, error) from None
        if code in _UNWRITABLE and os.path.exists(f"{path}-journal") and not _can_write(path):
            raise CannotTellError(
                f"A writer of {path} was killed, and its last step must be undone before anyone"
                " can read. Have someone who may write there run: torch-nightlies status"
            ) from None
        raise CannotTellError(
            f"cannot use the catalog {path}: {error}. What it held is unchanged."
        ) from None


def open_for_reading(path: str) -> sqlite3.Connection:
    """A connection in today's format that never changes the file, which need not exist."""
    with storage_errors(path):
        connection = _connect(path if _has_content(path) else ":memory:")
        try:
            connection.execute("PRAGMA temp_store = MEMORY")
            if format_version(connection, path) >= _OLDEST_RELEASED:
                overlay(connection, path)
            else:  # The file is missing, or its first writer has only just begun.
                connection.close()
                connection = _connect(":memory:")
                upgrade(connection, path)
            connection.execute("PRAGMA query_only = ON")
        except BaseException:
            connection.close()
            raise
        return connection


def prepare_for_writing(path: str) -> None:
    """Create or upgrade the catalog, refusing a file that is not ours before touching it."""
    with storage_errors(path):
        if not _has_content(path):
            try:
                os.makedirs(os.path.dirname(path), exist_ok=True)
            except OSError as error:
                raise InputError(f"cannot create {path}: {error.strerror}") from None
        with closing(_connect(path)) as connection:
            upgrade(connection, path)


def _connect(path: str) -> sqlite3.Connection:
    # Not read-only, which could not roll back the journal of a killed writer.
    return sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None)


def _has_content(path: str) -> bool:
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError as error:
        raise CannotTellError(f"cannot read the catalog {path}: {error.strerror}") from None
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"{path} is not a catalog: it is not a file")
    if not os.access(path, os.R_OK):
        raise CannotTellError(f"cannot read the catalog {path}: Permission denied")
    # SQLite takes a one-byte file for an empty database, and would overwrite it.
    if status.st_size == 1:
        raise InputError(f"{path} is not a catalog")
    return status.st_size > 0


def _can_write(path: str) -> bool:
    places = (path, f"{path}-journal", os.path.dirname(path))
    return all(os.access(place, os.W_OK) for place in places)
