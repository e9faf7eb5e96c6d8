"""Keeping the builds that ran last installed, for a judge that comes back to them."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import ExitStack

from crawler.commands.bisect.search import Build, RunOnce, Testbed

MOST_READY = 3


class ReadyBuilds:
    """Prepares a build when it is asked for, in place of the one that was used longest ago."""

    def __init__(self, testbed: Testbed) -> None:
        self._testbed = testbed
        self._ready: dict[Build, tuple[RunOnce, ExitStack]] = {}

    def __contains__(self, build: Build) -> bool:
        return build in self._ready

    def runner(self, build: Build, keep: Collection[Build] = ()) -> RunOnce:
        """Return the function that runs the command on a build. Raises UntestableError.

        The builds to `keep` are not removed to make room for it.
        """
        if not (ready := self._ready.pop(build, None)):
            if len(self._ready) == MOST_READY:
                self.remove(next(one for one in self._ready if one not in keep))
            stack = ExitStack()
            ready = stack.enter_context(self._testbed.prepare(build)), stack
        self._ready[build] = ready
        return ready[0]

    def remove(self, build: Build) -> None:
        if ready := self._ready.pop(build, None):
            ready[1].close()

    def close(self) -> None:
        with ExitStack() as removals:  # So that one that is interrupted does not stop the rest.
            for build in list(self._ready):
                removals.callback(self.remove, build)
