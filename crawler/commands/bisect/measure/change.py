"""What a search for a change in a number found, beyond its two builds."""

from __future__ import annotations

from dataclasses import dataclass

from crawler.commands.bisect.search import Build


@dataclass(frozen=True)
class MeasuredChange:
    """The size of the step that was confirmed, beside the whole change between the ends."""

    good: float  # The typical number on the good end.
    bad: float
    before: float  # On the older side of the answer.
    after: float
    ratio: float | None  # Of after to before. None unless all the numbers are positive.
    interval: tuple[float, float]  # At 95%: of the ratio, or without one, of after minus before.
    share: float  # The step as a part of the whole change, where 1 is all of it.
    # The good and the bad end of each range that was shown to hold more of the change.
    rest: tuple[tuple[Build, Build], ...] = ()
