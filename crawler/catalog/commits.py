"""Which commits the nightlies were built from."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from crawler.catalog.reader import Reader
from crawler.formats.commits import Cut, is_hash

if TYPE_CHECKING:
    from crawler.catalog.writer import Writer


class Commits(NamedTuple):
    nightly: str | None = None  # On the nightly branch; this is torch.version.git_version.
    main: str | None = None


def candidate_commits(reader: Reader, day: dt.date) -> list[str]:
    """What a wheel of that day reports, or else the branch's cuts of that day, latest first."""
    rows = reader.rows(
        "SELECT nightly FROM built_commits WHERE day = ?", (str(day),)
    ) or reader.rows(
        "SELECT nightly FROM commits WHERE day = ? ORDER BY position DESC", (str(day),)
    )
    return [nightly for (nightly,) in rows]


def commits_of(reader: Reader, day: dt.date, built_from: str | None = None) -> Commits:
    nightly = built_from or next(iter(candidate_commits(reader, day)), None)
    main = reader.rows("SELECT main FROM commits WHERE nightly = ?", (nightly,))
    return Commits(nightly, main[0][0] if main else None)


async def store_cuts(writer: Writer, oldest_first: Iterable[Cut]) -> None:
    await writer.db.executemany(
        "INSERT OR REPLACE INTO commits VALUES (?, ?, ?, ?)",
        [(cut.nightly, str(cut.day), cut.main, n) for n, cut in enumerate(oldest_first)],
    )


async def store_built_commit(writer: Writer, day: dt.date, commit: str) -> None:
    await writer.db.execute(
        "INSERT OR REPLACE INTO built_commits VALUES (?, ?)", (str(day), commit)
    )


async def merge_commits(writer: Writer, other: Reader) -> None:
    cuts = other.rows("SELECT nightly, day, main, position FROM commits WHERE day = date(day)")
    await writer.db.executemany(
        "INSERT OR IGNORE INTO commits VALUES (?, ?, ?, ?)",
        [row for row in cuts if is_hash(row[0]) and is_hash(row[2])],
    )
    built = other.rows("SELECT day, nightly FROM built_commits WHERE day = date(day)")
    await writer.db.executemany(
        "INSERT OR IGNORE INTO built_commits VALUES (?, ?)", [r for r in built if is_hash(r[1])]
    )
