"""The catalog at a glance."""

from __future__ import annotations

import datetime as dt
from typing import NamedTuple

from crawler.catalog.coverage import CoveredSpan
from crawler.catalog.crawls import Crawl, count_by_state, last_crawl, last_new_wheel, last_success
from crawler.catalog.integrity import find_damage
from crawler.catalog.pages import known_pages, stale_since
from crawler.catalog.reader import Reader
from crawler.catalog.storage import damage_error
from crawler.model.days import moment_of, now
from crawler.model.settings import Settings
from crawler.model.wheel import State


class Status(NamedTuple):
    path: str
    index_url: str | None
    states: dict[State, int]
    last_crawl: Crawl | None
    last_success: dt.datetime | None
    coverage: list[CoveredSpan]
    stale_since: dt.date | None  # The newest listed build, if the index has had none for too long.
    last_new_wheel: dt.datetime | None

    def has_recent_success(self, max_age: dt.timedelta) -> bool:
        return _is_within(self.last_success, max_age)

    def has_stalled(self, max_age: dt.timedelta) -> bool:
        """Whether crawls succeed only in reading a stale index over again."""
        return self.stale_since is not None and not _is_within(self.last_new_wheel, max_age)


def status(settings: Settings, *, check: bool = False) -> Status:
    with Reader(settings.db) as reader:
        if check and (fault := find_damage(reader)):
            raise damage_error(reader.path, fault)
        stale = stale_since(known_pages(reader).values())
        return Status(
            path=reader.path,
            index_url=reader.index_url(),
            states=count_by_state(reader),
            last_crawl=last_crawl(reader),
            last_success=last_success(reader),
            coverage=reader.covered_spans(),
            stale_since=stale,
            last_new_wheel=last_new_wheel(reader) if stale else None,
        )


def _is_within(moment: dt.datetime | None, age: dt.timedelta) -> bool:
    return moment is not None and moment_of(now()) - moment <= age
