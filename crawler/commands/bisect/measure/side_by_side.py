"""Running up to three builds in rounds, and keeping each round's numbers together."""

from __future__ import annotations

import random
import time
from collections.abc import Sequence
from typing import Any

from crawler.commands.bisect.good_or_bad import SKIP_CODE
from crawler.commands.bisect.ready_builds import ReadyBuilds
from crawler.commands.bisect.samples import Sample
from crawler.commands.bisect.search import Build, Progress, Step, Testbed, UntestableError

# A build is skipped after so many failures in a row. One that has given a number gets more tries.
_TRIES, _TRIES_IF_IT_WORKED = 2, 8

Round = dict[Build, float]  # The numbers of runs that were made one right after another.


class NoNumberError(Exception):
    """A build could not be made ready, or its runs fail."""

    def __init__(self, build: Build, step: Step) -> None:
        super().__init__(f"{build} could not be measured ({step.reason})")
        self.build, self.step = build, step


class SideBySide:
    """Runs rounds, and records them in `evidence`. A build stays ready until it must make room."""

    def __init__(
        self,
        testbed: Testbed,
        progress: Progress,
        evidence: dict[str, Any],
        order: random.Random | None = None,
    ) -> None:
        self._progress, self.evidence = progress, evidence
        self._order = order or random.Random()
        self._ready = ReadyBuilds(testbed)
        self._warm: set[Build] = set()  # A first run compiles bytecode and fills caches.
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
            self._prepare(build, builds)
            if build not in self._warm:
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
        self._ready.close()

    def _record(self, numbers: Round, build: Build, value: float) -> None:
        if not numbers:
            self.evidence.setdefault("rounds", []).append(numbers)
        numbers[build] = value
        self._progress.sampled(build)

    def _prepare(self, build: Build, needed: Sequence[Build]) -> None:
        if build not in self._ready:
            self._warm.discard(build)
            start = time.monotonic()
            try:
                self._ready.runner(build, keep=needed)
            except UntestableError as error:
                raise NoNumberError(build, error.step) from None
            self.install_seconds.append(time.monotonic() - start)

    def _run(self, build: Build) -> float:
        run_once, is_warm, failures = self._ready.runner(build), build in self._warm, 0
        while (sample := run_once()).value is None:
            failures += 1
            tries = _TRIES_IF_IT_WORKED if is_warm or self.values_of(build) else _TRIES
            if failures >= tries or (sample.code == SKIP_CODE and tries == _TRIES):
                self._ready.remove(build)
                raise NoNumberError(build, Step("skip", str(sample), samples=(sample,)))
        if is_warm:
            self.run_seconds.append(sample.seconds)
        self._warm.add(build)
        return sample.value
