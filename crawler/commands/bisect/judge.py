"""From the runs on one build to its verdict. Pure."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from crawler.commands.bisect.outcome import Outcome
from crawler.commands.bisect.search import Verdict

SKIP_CODE = 125


@dataclass(frozen=True)
class Step:
    """A build's verdict, and what it rests on."""

    verdict: Verdict
    reason: str = ""
    cause: str = ""  # What the installer or the setup command said, if it failed.
    runs: tuple[Outcome, ...] = ()  # Empty if it did not install, or a person judged it.
    fails_otherwise: bool = False  # It is a skip because its failure is not the one sought.

    @property
    def adjective(self) -> str:
        return "skipped" if self.verdict == "skip" else self.verdict

    def __str__(self) -> str:
        return f"{self.adjective} ({self.reason})" if self.reason else self.adjective


@dataclass(frozen=True)
class FailureJudge:
    """Calls a build bad if the command fails on it as it does on the bad end."""

    repeat: int = 1
    fails_with: str | None = None
    on_timeout: Verdict | None = None  # With None, a timeout is a failure like any other.

    def needs_another_run(self, runs: Sequence[Outcome], bad_end: Step | None) -> bool:
        """One bad run shows that a flaky fault is there."""
        return len(runs) < self.repeat and (not runs or self.step(runs, bad_end).verdict != "bad")

    def step(self, runs: Sequence[Outcome], bad_end: Step | None) -> Step:
        """Judge the runs. Until the bad end is known to fail, any failure is bad."""
        sought = bad_end.runs[-1] if bad_end and bad_end.verdict == "bad" else None
        steps = [self._step_of(run, sought) for run in runs]
        worst = max(steps, key=lambda step: ("good", "skip", "bad").index(step.verdict))
        return replace(worst, runs=tuple(runs))

    def _step_of(self, run: Outcome, sought: Outcome | None) -> Step:
        if run.code == 0:
            return Step("good")
        if run.code == SKIP_CODE:
            return Step("skip", str(run))
        if run.code is None and self.on_timeout:
            return Step(self.on_timeout, str(run))
        if self.fails_with is not None:
            difference = "" if run.matched else f"it did not print {self.fails_with!r}"
        else:
            difference = "" if sought in (None, run) else f"on the bad end: {sought}"
        if difference:
            return Step("skip", f"{run}; {difference}", fails_otherwise=True)
        return Step("bad", str(run))
