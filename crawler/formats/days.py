"""Spans of days."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable

from crawler.model import ONE_DAY

Span = tuple[dt.date, dt.date]  # Both ends included.


def each_day(first: dt.date, last: dt.date) -> list[dt.date]:
    return [first + offset * ONE_DAY for offset in range((last - first).days + 1)]


def merge_spans(spans: Iterable[Span]) -> list[Span]:
    """The same days in the fewest spans, oldest first."""
    merged: list[Span] = []
    for first, last in sorted(spans):
        if merged and (first - merged[-1][1]).days <= 1:
            merged[-1] = (merged[-1][0], max(merged[-1][1], last))
        else:
            merged.append((first, last))
    return merged


def spans_of(days: Iterable[dt.date]) -> list[Span]:
    return merge_spans((day, day) for day in days)


def describe_span(first: dt.date, last: dt.date) -> str:
    return str(first) if first == last else f"{first} to {last}"


def describe_spans(spans: list[Span], most: int = 4) -> str:
    shown = ", ".join(describe_span(*span) for span in spans[:most])
    return shown if len(spans) <= most else f"{shown} and {len(spans) - most} more spans"


def describe_age(day: dt.date, today: dt.date) -> str:
    age = (today - day).days
    return "built today" if age <= 0 else f"{age} day{'s' * (age != 1)} old"


def describe_latest(day: dt.date, today: dt.date) -> str:
    return f"The newest match is from {day}: {describe_age(day, today)}."
