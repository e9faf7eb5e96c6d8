"""The catalog at a glance: what it holds, and how its crawls went."""

from __future__ import annotations

import datetime as dt
from typing import NamedTuple

from crawler.catalog.reader import Reader
from crawler.model.days import moment_of
from crawler.model.wheel import STATES, State


class Crawl(NamedTuple):
    started_at: dt.datetime
    finished_at: dt.datetime | None  # None while it runs, and if it was stopped.
    failures: tuple[str, ...]


def last_crawl(reader: Reader, *, successful: bool = False) -> Crawl | None:
    condition = "finished_at IS NOT NULL AND failures = ''" if successful else "1"
    rows = reader.rows(
        f"SELECT started_at, finished_at, failures FROM crawls WHERE {condition}"
        " ORDER BY id DESC LIMIT 1"
    )
    if not rows:
        return None
    [(started, finished, failures)] = rows
    return Crawl(moment_of(started), finished and moment_of(finished), tuple(failures.splitlines()))


def last_refresh(reader: Reader) -> dt.datetime | None:
    """When a page that lists wheels was last read."""
    [(read_at,)] = reader.rows("SELECT max(read_at) FROM pages WHERE kind IN ('package', 'flat')")
    return moment_of(read_at) if read_at else None


def count_wheels(reader: Reader) -> int:
    return int(reader.value("SELECT count(*) FROM files"))


def count_by_state(reader: Reader) -> dict[State, int]:
    counts = dict(reader.rows("SELECT state, count(*) FROM file_facts GROUP BY state"))
    return {state: counts.get(state, 0) for state in STATES}
