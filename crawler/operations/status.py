"""The catalog at a glance."""

from __future__ import annotations

import datetime as dt
from typing import NamedTuple

from crawler.catalog.coverage import CoveredSpan
from crawler.catalog.reader import Reader
from crawler.catalog.status import Crawl, count_by_state, last_crawl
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

    def is_fresh(self, max_age: dt.timedelta) -> bool:
        return self.last_success is not None and moment_of(now()) - self.last_success <= max_age


def status(settings: Settings) -> Status:
    with Reader(settings.db) as reader:
        success = last_crawl(reader, successful=True)
        return Status(
            path=reader.path,
            index_url=reader.index_url(),
            states=count_by_state(reader),
            last_crawl=last_crawl(reader),
            last_success=success.finished_at if success else None,
            coverage=reader.covered_spans(),
        )
