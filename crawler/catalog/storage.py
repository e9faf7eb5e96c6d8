"""The catalog file: where it is, whether it is one, and bringing its format up to date."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from crawler.model.errors import CannotTellError, InputError

APPLICATION_ID = int.from_bytes(b"TNly")
BUSY_SECONDS = 60
_DAMAGED = (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR)


def catalog_path(given: str | os.PathLike[str] | None = None) -> str:
    if given is not None and not os.fspath(given):
        raise InputError("the catalog's path is empty")
    data_home = os.environ.get("XDG_DATA_HOME") or "~/.local/share"
    default = os.path.join(data_home, "torch-nightlies", "catalog.db")
    return os.path.abspath(os.path.expanduser(given or os.environ.get("CRAWLER_DB") or default))


@contextmanager
def storage_errors(path: str) -> Iterator[None]:
    """Report SQLite's failures as ours."""
    try:
        yield
    except (sqlite3.ProgrammingError, sqlite3.IntegrityError):
        raise  # A bug, not a fault of the file.
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF in _DAMAGED:
            raise InputError(f"{path} is not a catalog, or is damaged: {error}") from None
        raise CannotTellError(
            f"cannot use the catalog {path}: {error}. What it held is unchanged."
        ) from None


def open_for_reading(path: str) -> sqlite3.Connection:
    """A connection in today's format that never changes the file, which need not exist."""
    with storage_errors(path):
        connection = _connect_existing(path) if os.path.exists(path) else _scratch()
        try:
            if _format_version(connection, path) < len(_migration_files()):
                with closing(connection) as older:
                    connection = _scratch()
                    older.backup(connection)
                _migrate(connection, path)
            connection.execute("PRAGMA query_only = ON")
        except BaseException:
            connection.close()
            raise
        return connection


def prepare_for_writing(path: str) -> None:
    """Create or upgrade the catalog, refusing a file that is not ours before touching it."""
    with storage_errors(path):
        if os.path.exists(path):
            connection = _connect_existing(path)
        else:
            try:
                os.makedirs(os.path.dirname(path), exist_ok=True)
            except OSError as error:
                raise InputError(f"cannot create {path}: {error.strerror}") from None
            connection = sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None)
        with closing(connection):
            _migrate(connection, path)


def _scratch() -> sqlite3.Connection:
    return sqlite3.connect(":memory:", isolation_level=None)


def _connect_existing(path: str) -> sqlite3.Connection:
    if not os.path.isfile(path):
        raise InputError(f"{path} is not a catalog: it is not a file")
    # SQLite takes a one-byte file for an empty database, and would overwrite it.
    if os.path.getsize(path) == 1:
        raise InputError(f"{path} is not a catalog")
    # Not read-only, which could not roll back the journal of a killed writer.
    return sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None)


def _format_version(connection: sqlite3.Connection, path: str) -> int:
    # One statement, so that a racing first run cannot commit between the three readings.
    version, application, objects = connection.execute(
        "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_user_version, pragma_application_id"
    ).fetchone()
    if application != APPLICATION_ID and (version or application or objects):
        raise InputError(f"{path} is not a catalog: it is another program's database")
    if version > (known := len(_migration_files())):
        raise InputError(
            f"{path} was written by a newer torch-nightlies (format {version}; this one reads up"
            f" to {known}). Upgrade to use it."
        )
    return int(version)


def _migration_files() -> list[str]:
    package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    folder = os.path.join(package, "migrations")
    if not os.path.isdir(folder):  # In a checkout they lie beside the package.
        folder = os.path.join(os.path.dirname(package), "migrations")
    names = sorted(name for name in os.listdir(folder) if name.endswith(".sql"))
    return [os.path.join(folder, name) for name in names]


def _migrate(connection: sqlite3.Connection, path: str) -> None:
    files = _migration_files()
    while _format_version(connection, path) < len(files):
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            version = _format_version(connection, path)  # Another run may have got there first.
            if version < len(files):
                for statement in _statements(files[version]):
                    connection.execute(statement)
                connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                connection.execute(f"PRAGMA user_version = {version + 1}")


def _statements(file: str) -> Iterator[str]:
    """A script's statements one by one, because executescript would commit."""
    statement = ""
    with open(file, encoding="utf-8") as lines:
        for line in lines:
            statement += line
            if sqlite3.complete_statement(statement):
                yield statement
                statement = ""
    yield statement
