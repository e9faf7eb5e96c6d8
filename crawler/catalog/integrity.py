"""Detect damage: to the file's structure, or to values that SQLite itself accepts."""

from __future__ import annotations

import datetime as dt
import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any

from crawler.catalog.reader import Reader
from crawler.catalog.storage import format_version, storage_errors, upgrade
from crawler.model.commits import is_hash
from crawler.model.names import WheelPath, channel_of, parse_wheel_path
from crawler.model.selectors import parse_platform
from crawler.model.text import printable
from crawler.model.urls import parse_index_url
from crawler.model.variants import cuda_of, variant_of

_YEAR_2100 = 4_102_444_800_000


def _day(column: str) -> str:
    return f"({column} IS date({column}, '+0 days') AND coalesce({column}, '20') LIKE '20%')"


def _numbers(*columns: str, below: int = 2**62) -> str:
    return " AND ".join(
        f"({c} IS NULL OR (typeof({c}) = 'integer' AND {c} >= 0 AND {c} < {below}))"
        for c in columns
    )


def _texts(*columns: str) -> str:
    return " AND ".join(f"typeof({column}) IN ('text', 'null')" for column in columns)


def _times(*columns: str) -> str:
    return _numbers(*columns, below=_YEAR_2100)


_HASH = "(sha256 IS NULL OR (typeof(sha256) = 'blob' AND length(sha256) = 32))"
# What must hold of every row.
VALUE_RULES = {
    "settings": "is_setting(name, value)",
    "folders": "is_folder(path, variant, cuda, channel)",
    "releases": "is_release(spelling, version, package, day)",
    "tags": "is_tag(build, python, abi, platform)",
    "metadata": f"{_HASH} AND {_texts('requires', 'requires_python')}",
    "contents": f"{_HASH} AND {_numbers('size', 'etag')}",
    "architectures": "is_architecture_list(names)",
    "pages": (
        f"{_texts('path', 'names')} AND path || replace(names, char(10), '') NOT GLOB '*[^ -~]*'"
        f" AND coalesce(etag, '') NOT GLOB '*[^ -~]*' AND (first_day IS NULL) = (last_day IS NULL)"
        f" AND {_day('first_day')} AND {_day('last_day')} AND {_day('settled_day')}"
    ),
    "coverage": f"{_day('first_day')} AND {_day('last_day')} AND is_scope(package, platform)",
    "leads": "is_lead(package, version, variant)",
    "unreadable_days": _day("day"),
    "refusals": "is_refusal(folder, local, platform, python, abi, base, month, days)",
    "commits": f"{_day('day')} AND is_hash(nightly) AND is_hash(main)",
    "built_commits": f"{_day('day')} AND is_hash(nightly)",
}
# A crawl mends a time that lies in the future, so these do not stop a writer.
TIME_RULES = {
    "files": _times("first_seen", "last_seen", "probed_at", "uploaded_at")
    + f" AND {_numbers('answered', 'due', below=2)}",
    "pages": _times("read_at"),
    "reuploads": _times("noticed_at", "earlier_uploaded_at"),
    "crawls": f"{_times('started_at', 'finished_at')} AND {_texts('failures')}",
}


def find_damage(reader: Reader, *, times: bool = True) -> str | None:
    """Return the first fault, if there is one."""
    try:
        return next(_faults(reader.connection, times), None)
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in (
            sqlite3.SQLITE_BUSY,
            sqlite3.SQLITE_IOERR,
        ):
            with storage_errors(reader.path):
                raise
        return printable(str(error))


def add_rule_functions(connection: sqlite3.Connection) -> None:
    for rule in (
        _is_setting,
        _is_folder,
        _is_release,
        _is_tag,
        _is_scope,
        _is_refusal,
        _is_lead,
        _is_architecture_list,
        is_hash,
    ):
        connection.create_function(rule.__name__.lstrip("_"), -1, partial(_holds, rule))


def _faults(connection: sqlite3.Connection, times: bool) -> Iterator[str]:
    [(verdict,)] = connection.execute("PRAGMA main.integrity_check(1)").fetchall()
    if verdict != "ok":
        yield verdict.splitlines().pop()
    yield from _altered_views(connection)
    for table, *_ in connection.execute("PRAGMA main.foreign_key_check").fetchall():
        yield f"a row of {table} refers to one that is missing"
    add_rule_functions(connection)
    for table, rule in (*VALUE_RULES.items(), *(TIME_RULES.items() if times else ())):
        for row in connection.execute(f"SELECT * FROM {table} WHERE ({rule}) IS NOT 1 LIMIT 1"):
            yield f"a row of {table} cannot be right: {row!r:.200}"


def _altered_views(connection: sqlite3.Connection) -> Iterator[str]:
    """Yield a fault for each view that differs from ours.

    Every answer comes through them, and another's file could make them say anything.
    """
    views = "SELECT name, sql FROM main.sqlite_master WHERE type = 'view'"
    with connection:
        connection.execute("BEGIN")  # One snapshot, in case a writer is upgrading the file.
        version, found = format_version(connection, ""), dict(connection.execute(views).fetchall())
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as model:
        upgrade(model, "", to=version)
        expected = model.execute(views).fetchall()
    for name, definition in expected:
        if found.get(name, "").split() != definition.split():
            yield f"the view {name} is not as it should be"


def _holds(rule: Callable[..., object], *values: object) -> bool:
    try:
        return bool(rule(*values))
    except (ValueError, TypeError, AttributeError):
        return False


_SAMPLE = WheelPath("", "a", "1", "", "py3", "none", "any")


def _is_valid(wheel: WheelPath) -> bool:
    return parse_wheel_path(str(wheel)) == wheel


def _is_setting(name: str, value: str) -> bool:
    if name.endswith("_url"):
        return parse_index_url(value).root == value
    return bool(dt.date.fromisoformat(value)) if name.endswith("_day") else value.isprintable()


def _is_folder(path: str, variant: str | None, cuda: str | None, channel: str) -> bool:
    is_described = (variant, cuda, channel) == (
        variant_of(path),
        cuda_of(variant),
        channel_of(path),
    )
    return is_described and _is_valid(_SAMPLE._replace(folder=path))


def _is_release(spelling: str, version: str, package: str, day: str | None) -> bool:
    wheel = _SAMPLE._replace(spelling=spelling, version=version)
    return _is_valid(wheel) and (package, day) == (wheel.package, wheel.date and str(wheel.date))


def _is_tag(build: str, python: str, abi: str, platform: str) -> bool:
    return _is_valid(_SAMPLE._replace(build=build, python=python, abi=abi, platform=platform))


def _is_lead(package: str, version: str, variant: str) -> bool:
    wheel = _SAMPLE._replace(
        folder=f"{variant}/", spelling=package.replace("-", "_"), version=version
    )
    return _is_valid(wheel) and wheel.date is not None


def _is_architecture_list(names: str) -> bool:
    return all(re.fullmatch("(sm|compute)_[0-9]{2,3}[af]?", name) for name in str.split(names))


def _is_scope(package: str, platform: str) -> bool:
    return package.isprintable() and (not platform or bool(parse_platform(platform)))


def _is_refusal(*row: Any) -> bool:
    *texts, month, days = row
    first = dt.date.fromisoformat(f"{month}-01")
    last = first + dt.timedelta(max(0, days.bit_length() - 1))
    return days >= 0 and last.month == first.month and "".join(texts).isprintable()
