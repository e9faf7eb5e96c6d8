"""Bringing a catalog's format up to date: in the file for a writer, and beside it for a reader."""

from __future__ import annotations

import os
import re
import sqlite3
from collections.abc import Callable, Iterator

from crawler.model.errors import CannotTellError, InputError

APPLICATION_ID = int.from_bytes(b"TNly")
_WRITES = r"(?:ALTER TABLE|UPDATE|DELETE FROM|INSERT (?:OR \w+ )?INTO) (\w+)"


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
    """A script's statements one by one, because executescript would commit."""
    statement = ""
    with open(file, encoding="utf-8") as lines:
        for line in lines:
            if statement or not (line.isspace() or line.startswith("--")):
                statement += line
            if ";" in line and sqlite3.complete_statement(statement):
                yield statement
                statement = ""
    yield statement
