"""What an operation points out along the way. `messages.notices` has the sentences."""

import datetime as dt
from collections.abc import Iterable
from typing import Literal

from crawler.model.selection import Selection


class Notice:
    """The base of every notice."""


class NeverCrawled(Notice):
    def __init__(self, failure: str | None) -> None:
        self.failure = failure  # Of the last attempt, if there was one.


class UnknownName(Notice):
    """A package or a variant that may be mistyped, or may only be old."""

    def __init__(self, kind: Literal["package", "variant"], name: str, known: set[str]) -> None:
        self.kind, self.name, self.known = kind, name, known


class Setbacks(Notice):
    """What failed on the way, without stopping the operation."""

    def __init__(self, problems: Iterable[str]) -> None:
        self.problems = sorted(problems)


class Probing(Notice):
    def __init__(self, selection: Selection) -> None:
        self.selection = selection


class ReleaseApproximated(Notice):
    def __init__(self, release: str, day: dt.date) -> None:
        self.release, self.day = release, day


class Downloading(Notice):
    """A whole wheel, only for its hash."""

    def __init__(self, filename: str, size: int | None) -> None:
        self.filename, self.size = filename, size


class AwaitingWriter(Notice):
    pass
