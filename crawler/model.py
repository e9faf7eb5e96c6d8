"""Values that every layer shares.

What a lookup imports uses named tuples, and no postponed annotations: dataclasses is slow to
import, and a named tuple would compile each annotation.
"""

import datetime as dt
from typing import Literal, NamedTuple

State = Literal["listed", "unlisted", "unchecked", "gone"]
STATES: tuple[State, ...] = ("listed", "unlisted", "unchecked", "gone")

UPSTREAM_INDEX = "https://download.pytorch.org/whl/nightly/"
CORE_PACKAGES = ("torch", "torchvision", "torchaudio")
# Last built only for the CPU, to be installed beside any variant of torch.
VARIANT_NEUTRAL_PACKAGES = ("torchtext", "torchdata")
TORCH_FAMILY = (*CORE_PACKAGES, *VARIANT_NEUTRAL_PACKAGES)

ONE_DAY = dt.timedelta(days=1)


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


class Dependencies(NamedTuple):
    """What resolving needs from a wheel's METADATA."""

    requires: tuple[str, ...]
    requires_python: str | None


class Gaps(NamedTuple):
    """What an offline answer lacked."""

    wheels: set[str]  # The paths of wheels whose metadata has not been read.
    packages: set[str]  # Packages whose pages have not been read.


def utc_today() -> dt.date:
    return dt.datetime.now(dt.UTC).date()
