"""Which build of PyTorch a set of wheels is of."""

import datetime as dt
from typing import NamedTuple

from crawler.model.names import Channel, VersionKey, version_key

__all__ = ["BuildId", "Channel", "Nightly", "Release", "date_of", "day_of_nightly"]


class Nightly(NamedTuple):
    """The nightly of one day. Earlier days sort first."""

    day: dt.date

    def __str__(self) -> str:
        """Return the build as a user types it, which also suits a file's name."""
        return self.day.isoformat()

    @property
    def title(self) -> str:
        """The build in a sentence, after "the" or "PyTorch"."""
        return f"nightly of {self.day}"


class Release(NamedTuple):
    """A release, or the candidate for it that the test channel holds.

    Lower versions sort first, and a candidate before its release.
    """

    version: str  # The public version, such as `2.9.1`. A candidate's files have it too.
    channel: Channel = "stable"

    def __str__(self) -> str:
        """Return the build as a user types it, which also suits a file's name."""
        return f"{self.version}rc" if self.channel == "test" else self.version

    @property
    def title(self) -> str:
        """The build in a sentence, after "the" or "PyTorch"."""
        kind = "release candidate of" if self.channel == "test" else "release"
        return f"{kind} {self.version}"

    @property
    def sort_key(self) -> tuple[VersionKey, bool]:
        return version_key(self.version), self.channel == "stable"

    def __lt__(self, other: tuple[object, ...]) -> bool:
        return self.sort_key < other.sort_key if isinstance(other, Release) else NotImplemented

    def __le__(self, other: tuple[object, ...]) -> bool:
        return self.sort_key <= other.sort_key if isinstance(other, Release) else NotImplemented

    def __gt__(self, other: tuple[object, ...]) -> bool:
        return self.sort_key > other.sort_key if isinstance(other, Release) else NotImplemented

    def __ge__(self, other: tuple[object, ...]) -> bool:
        return self.sort_key >= other.sort_key if isinstance(other, Release) else NotImplemented


# Code that suits any kind of build takes a `BuildId`, and uses only its order, its hash, `str` and
# `title`. Code that counts days takes a date.
BuildId = Nightly | Release


def date_of(build: BuildId) -> dt.date | None:
    """Return a nightly's day. A release has none."""
    return build.day if isinstance(build, Nightly) else None


def day_of_nightly(build: BuildId) -> dt.date:
    """Return the day of a build that can only be a nightly."""
    assert isinstance(build, Nightly), f"{build} is no nightly"
    return build.day
