"""Open, create and upgrade the catalog file, and say what is wrong when that fails."""

from __future__ import annotations

import os
import re
import sqlite3
import stat
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from crawler.model.errors import CannotTellError, InputError

APPLICATION_ID = int.from_bytes(b"TNly")
_WRITES = r"(?:ALTER TABLE|UPDATE|DELETE FROM|INSERT (?:OR \w+ )?INTO) (\w+)"
BUSY_SECONDS = 60
_OLDEST_RELEASED = 2
_DAMAGED = (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR)
_UNWRITABLE = (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_IOERR)


def format_version(connection: sqlite3.Connection, path: str) -> int:
    # One statement, so that a racing first run cannot commit between the three readings.
    version, application, objects = connection.execute(
        "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_user_version, pragma_application_id"
    ).fetchone()
    if application != APPLICATION_ID and (version or application or objects):
        raise InputError(f"{path} is not a catalog: it is another program's database")
    if version > (known := len(migration_files())):
        raise InputError(
            f"{path} was written by a newer torch-nightlies (format {version}; this one reads up"
            f" to {known}). Upgrade to use it."
        )
    return int(version)


def migration_files() -> list[str]:
    package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    folder = os.path.join(package, "migrations")
    if not os.path.isdir(folder):  # In a checkout they lie beside the package.
        folder = os.path.join(os.path.dirname(package), "migrations")
    names = sorted(name for name in os.listdir(folder) if name.endswith(".sql"))
    return [os.path.join(folder, name) for name in names]


def upgrade(connection: sqlite3.Connection, path: str, to: int | None = None) -> None:
    """Apply each new migration in a transaction of its own."""
    files = migration_files()[:to]
    while format_version(connection, path) < len(files):
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            version = format_version(connection, path)  # Another run may have got there first.
            if version < len(files):
                _apply(files[version], connection.execute, path)
                connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                connection.execute(f"PRAGMA user_version = {version + 1}")


def overlay(connection: sqlite3.Connection, path: str) -> None:
    """Show an older file in today's format, without changing it or copying its large tables.

    The new migrations are applied to temporary tables and views, which hide the file's own.
    """
    with connection:
        connection.execute("BEGIN")  # One snapshot, in case a writer is upgrading the file.
        for file in migration_files()[format_version(connection, path) :]:
            _apply(file, lambda statement: _execute_aside(connection, statement), path)


def _execute_aside(connection: sqlite3.Connection, statement: str) -> None:
    if re.match("(CREATE|DROP) (INDEX|TRIGGER)", statement):
        return
    if written := re.match(_WRITES, statement):
        table = written[1]
        for (definition,) in connection.execute(
            "SELECT sql FROM sqlite_master WHERE name = ?"
            " AND name NOT IN (SELECT name FROM sqlite_temp_master)",
            (table,),
        ).fetchall():
            connection.execute(_as_temporary(definition))
            connection.execute(f"INSERT INTO temp.{table} SELECT * FROM main.{table}")
    connection.execute(_as_temporary(statement))


def _as_temporary(statement: str) -> str:
    statement = re.sub("^DROP (TABLE|VIEW) ", r"DROP \1 IF EXISTS temp.", statement)
    return re.sub("^CREATE (TABLE|VIEW)", r"CREATE TEMP \1", statement)


def _apply(file: str, execute: Callable[[str], object], path: str) -> None:
    try:
        for statement in _statements(file):
            execute(statement)
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT):
            raise
        raise CannotTellError(
            f"The migration {os.path.basename(file)} of torch-nightlies failed: {error}."
            f" {path} is unchanged."
        ) from None


def _statements(file: str) -> Iterator[str]:
    """Yield a script's statements one by one, because executescript would commit."""
    statement = ""
    with open(file, encoding="utf-8") as lines:
        for line in lines:
            if statement or not (line.isspace() or line.startswith("--")):
                statement += line
            if ";" in line and sqlite3.complete_statement(statement):
                yield statement
                statement = ""
    yield statement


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
    """Open a read-only connection in today's format. The file need not exist."""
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
