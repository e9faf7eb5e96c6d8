"""Running up to three builds in rounds, and keeping each round's numbers together."""

from __future__ import annotations

import random
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from crawler.commands.bisect.good_or_bad import SKIP_CODE
from crawler.commands.bisect.samples import Sample
from crawler.commands.bisect.search import Build, Progress, RunOnce, Step, Testbed, UntestableError

MAX_READY = 3
# A build is skipped after so many failures in a row. One that has given a number gets more tries.
_TRIES, _TRIES_IF_IT_WORKED = 2, 8

Round = dict[Build, float]  # The numbers of runs that were made one right after another.


class NoNumberError(Exception):
    """A build could not be made ready, or its runs fail."""

    def __init__(self, build: Build, step: Step) -> None:
        super().__init__(f"{build} could not be measured ({step.reason})")
        self.build, self.step = build, step


@dataclass
class _Ready:
    run_once: RunOnce
    cleanup: ExitStack
    is_warm: bool = False  # The first run compiles bytecode and fills caches.


class SideBySide:
    """Runs rounds, and records them in `evidence`. A build stays ready until it must make room."""

    def __init__(
        self,
        testbed: Testbed,
        progress: Progress,
        evidence: dict[str, Any],
        order: random.Random | None = None,
    ) -> None:
        self._testbed, self._progress, self.evidence = testbed, progress, evidence
        self._order = order or random.Random()
        self._ready: dict[Build, _Ready] = {}
        self.run_seconds: list[float] = []
        self.install_seconds: list[float] = []

    @property
    def rounds(self) -> list[Round]:
        """All rounds, oldest first. One that was interrupted lacks a build, and stays so."""
        rounds: list[Round] = self.evidence.get("rounds", [])
        return rounds

    def rounds_of(self, *builds: Build, since: int = 0) -> list[Round]:
        wanted = set(builds)
        return [one for one in self.rounds[since:] if one.keys() >= wanted]

    def values_of(self, build: Build) -> list[float]:
        return [one[build] for one in self.rounds if build in one]

    def samples_of(self, build: Build) -> tuple[Sample, ...]:
        return tuple(Sample(0, value=value) for value in self.values_of(build))

    def run_round(self, *builds: Build) -> Round:
        """Run each build once, in random order. Raises NoNumberError."""
        for build in builds:  # First, so that no install comes between the runs.
            if not self._prepare(build, builds).is_warm:
                self._run(build)
        numbers: Round = {}
        for build in self._order.sample(builds, len(builds)):
            self._record(numbers, build, self._run(build))
        return numbers

    def run_alone(self, build: Build, expected: Sequence[float]) -> bool:
        """Run a build once, and tell whether it gave an expected number. Only that is recorded."""
        self._prepare(build, [build])
        if is_expected := (value := self._run(build)) in expected:
            self._record({}, build, value)
        return is_expected

    def close(self) -> None:
        """Remove every build that is ready. A later round installs afresh."""
        with ExitStack() as cleanups:
            while self._ready:
                cleanups.push(self._ready.popitem()[1].cleanup)

    def _record(self, numbers: Round, build: Build, value: float) -> None:
        if not numbers:
            self.evidence.setdefault("rounds", []).append(numbers)
        numbers[build] = value
        self._progress.sampled(build)

    def _prepare(self, build: Build, needed: Sequence[Build]) -> _Ready:
        if build not in self._ready:
            if len(self._ready) == MAX_READY:
                spare = next(one for one in self._ready if one not in needed)
                self._ready.pop(spare).cleanup.close()
            cleanup, start = ExitStack(), time.monotonic()
            try:
                run_once = cleanup.enter_context(self._testbed.prepare(build))
            except UntestableError as error:
                raise NoNumberError(build, error.step) from None
            self._ready[build] = _Ready(run_once, cleanup)
            self.install_seconds.append(time.monotonic() - start)
        return self._ready[build]

    def _run(self, build: Build) -> float:
        ready, failures = self._ready[build], 0
        while (sample := ready.run_once()).value is None:
            failures += 1
            tries = _TRIES_IF_IT_WORKED if ready.is_warm or self.values_of(build) else _TRIES
            if failures >= tries or (sample.code == SKIP_CODE and tries == _TRIES):
                self._ready.pop(build).cleanup.close()
                raise NoNumberError(build, Step("skip", str(sample), samples=(sample,)))
        if ready.is_warm:
            self.run_seconds.append(sample.seconds)
        ready.is_warm = True
        return sample.value
