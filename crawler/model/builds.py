"""Which build of PyTorch a set of wheels is of."""

import datetime as dt
from typing import NamedTuple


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


# Code that suits any kind of build takes a `BuildId`, and uses only its order, its hash, `str` and
# `title`. Code that counts days takes a date.
BuildId = Nightly
