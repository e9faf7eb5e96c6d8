"""The clock, and spans of days. Days are in UTC, and moments are Unix milliseconds."""

import datetime as dt
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from crawler.model.text import count

ONE_DAY = dt.timedelta(days=1)
EARLIEST_DAY = dt.date(2000, 1, 1)
LATEST_DAY = dt.date(2099, 12, 31)


UPLOADS_LAST = dt.timedelta(days=3)  # A day's wheels can be listed up to two days late.
CLOCK_SLACK = 3_600_000  # A moment further ahead than this was noted by a wrong clock.


class Span(NamedTuple):
    """A range of days, with both ends included."""

    first: dt.date
    last: dt.date

    def __str__(self) -> str:
        return str(self.first) if self.first == self.last else f"{self.first} to {self.last}"

    def days(self) -> list[dt.date]:
        return each_day(self.first, self.last)

    def includes(self, day: dt.date) -> bool:
        return self.first <= day <= self.last


def now() -> int:
    return time.time_ns() // 1_000_000


def moment_of(milliseconds: int) -> dt.datetime:
    return dt.datetime.fromtimestamp(min(milliseconds / 1000, 2**32), dt.UTC)


def utc_today() -> dt.date:
    return moment_of(now()).date()


def tomorrow() -> dt.date:
    """Return tomorrow in UTC, after which no build can be real."""
    return utc_today() + ONE_DAY


def each_day(first: dt.date, last: dt.date) -> list[dt.date]:
    return list(map(dt.date.fromordinal, range(first.toordinal(), last.toordinal() + 1)))


def merge_spans(spans: Iterable[Span]) -> list[Span]:
    """Return the same days in the fewest spans, oldest first."""
    merged: list[Span] = []
    for span in sorted(spans):
        if merged and (span.first - merged[-1].last).days <= 1:
            merged[-1] = Span(merged[-1].first, max(merged[-1].last, span.last))
        else:
            merged.append(span)
    return merged


def spans_of(days: Iterable[dt.date]) -> list[Span]:
    return merge_spans(Span(day, day) for day in days)


def describe_days(days: Iterable[dt.date], most: int = 4) -> str:
    return describe_spans(spans_of(days), most)


def describe_spans(spans: Sequence[Span], most: int = 4) -> str:
    shown = ", ".join(map(str, spans[:most]))
    return shown if len(spans) <= most else f"{shown} and {len(spans) - most} more spans"


def describe_age(day: dt.date) -> str:
    age = (utc_today() - day).days
    return "built today" if age <= 0 else f"{count(age, 'day')} old"
