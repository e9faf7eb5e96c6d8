"""Text for people to read."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable, Sequence


def printable(text: str) -> str:
    """One line with control characters spelled out, so outside text cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def describe_size(size: float) -> str:
    unit, scale = ("GB", 1e9) if size >= 1e9 else ("MB", 1e6) if size >= 1e6 else ("kB", 1e3)
    return f"{size / scale:.1f} {unit}"


def timestamp(moment: dt.datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def align(rows: Sequence[Sequence[str]]) -> list[str]:
    """Rows as lines of left-aligned columns."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def suggestion(mistyped: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing if no known name is close."""
    from difflib import get_close_matches

    close = get_close_matches(mistyped, sorted(known), n=3, cutoff=0.7)
    return f" Did you mean {' or '.join(close)}?" if close else ""


def plain(value: object) -> str:
    """Times in UTC with a Z, and everything else as it prints."""
    return timestamp(value) if isinstance(value, dt.datetime) else str(value)
