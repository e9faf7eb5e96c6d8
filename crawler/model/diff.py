"""What changed between two nightlies, as the library gives it."""

import datetime as dt
from typing import Literal, NamedTuple


class VersionChange(NamedTuple):
    """A version is None where the catalog has no build of the package for that day."""

    package: str
    before: str | None
    after: str | None


class PinChange(NamedTuple):
    """A pin is None where there is none, and empty where it accepts any version."""

    package: str
    dependency: str
    change: Literal["added", "removed", "moved"]
    before: str | None
    after: str | None


class Diff(NamedTuple):
    before: dt.date
    after: dt.date
    versions: tuple[VersionChange, ...]
    pins: tuple[PinChange, ...]
    unread: tuple[str, ...]  # Packages whose pins are not known on both days.
