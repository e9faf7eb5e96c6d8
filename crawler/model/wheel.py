"""A wheel as the catalog knows it."""

import datetime as dt
from typing import Literal, NamedTuple

from crawler.model.names import WheelPath

State = Literal["listed", "unlisted", "unchecked", "gone"]
STATES: tuple[State, ...] = ("listed", "unlisted", "unchecked", "gone")


class Wheel(NamedTuple):
    """One file of the index, and the latest evidence that it exists."""

    package: str
    version: str
    date: dt.date | None
    variant: str | None
    cuda: str | None
    python: str
    abi: str
    platform: str
    filename: str
    url: str
    state: State
    checked_at: dt.datetime | None


class Record(NamedTuple):
    """A wheel, with what the catalog knows beyond the public fields."""

    wheel: Wheel
    path: WheelPath
    metadata_id: int | None  # Set once its dependencies have been read.
    reuploaded: bool


class Dependencies(NamedTuple):
    """What resolving needs from a wheel's METADATA."""

    requires: tuple[str, ...]
    requires_python: str | None
