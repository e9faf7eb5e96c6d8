"""The binary search itself. Pure: it names the next build, and takes verdicts."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

Verdict = Literal["good", "bad", "skip"]
Build = TypeVar("Build", bound=Hashable)


@dataclass(frozen=True)
class Search(Generic[Build]):
    """A search of builds, oldest first. The first is taken as `old`, and the last as `new`."""

    builds: Sequence[Build]
    old: Verdict
    verdicts: Mapping[Build, Verdict]

    @property
    def new(self) -> Verdict:
        return "bad" if self.old == "good" else "good"

    def bracket(self) -> Sequence[Build]:
        """From the last build known to be old to the first known to be new, both included."""
        inner = range(1, len(self.builds) - 1)
        results = [self.verdicts.get(build) for build in self.builds]
        high = next((n for n in inner if results[n] == self.new), len(self.builds) - 1)
        low = max((n for n in inner if n < high and results[n] == self.old), default=0)
        return self.builds[low : high + 1]

    def next_build(self) -> Build | None:
        untested = self._untested()
        return untested[len(untested) // 2] if untested else None

    def steps_left(self) -> int:
        """At most this many, unless some are skipped."""
        return len(self._untested()).bit_length()

    def _untested(self) -> list[Build]:
        return [build for build in self.bracket()[1:-1] if build not in self.verdicts]
