"""What makes a build good, bad or skipped: the command's exit code, and how it fails.

`FailureRule` turns the samples of one build into its verdict. `ExitCodeJudge` collects those
samples, one build at a time.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from crawler.commands.bisect.samples import Sample
from crawler.commands.bisect.search import (
    Build,
    Progress,
    RunOnce,
    Search,
    Step,
    Testbed,
    Unconfirmed,
    UntestableError,
    Verdict,
)

SKIP_CODE = 125  # As in `git bisect run`.
# A wrong answer needs this many passes on one faulty build, and as many failures on the next.
# For a fault that shows at random, that chance is at most 1 in 4**4, whatever its rate.
CONFIRMATIONS = 4


@dataclass(frozen=True)
class FailureRule:
    """Calls a build bad if the command fails on it as it does on the bad end."""

    repeat: int = 1
    fails_with: str | None = None
    on_timeout: Verdict | None = None  # With None, a timeout is a failure like any other.
    # The failure to look for, in place of the bad end's. Its message must be the same too, as
    # Python that does not fit the binaries may raise the very type of exception that is sought.
    exactly: Sample | None = None

    def needs_another_run(self, samples: Sequence[Sample], bad_end: Step | None) -> bool:
        """Ask for up to `repeat` runs, but stop at a bad one: it shows that the fault is there."""
        if not samples:
            return True
        return len(samples) < self.repeat and self.step(samples, bad_end).verdict != "bad"

    def step(self, samples: Sequence[Sample], bad_end: Step | None) -> Step:
        """Judge a build by its worst run. Until the bad end is known, any failure is bad."""
        sought = bad_end.samples[-1] if bad_end and bad_end.verdict == "bad" else None
        steps = [self.step_of(sample, self.exactly or sought) for sample in samples]
        worst = max(steps, key=lambda step: ("good", "skip", "bad").index(step.verdict))
        return replace(worst, samples=tuple(samples))

    def step_of(self, sample: Sample, sought: Sample | None) -> Step:
        """Judge one run. With no failure that is sought, any failure may be bad."""
        if sample.code == 0:
            return Step("good")
        if sample.code == SKIP_CODE:
            return Step("skip", str(sample))
        if sample.code is None and self.on_timeout:
            return Step(self.on_timeout, str(sample))
        if self.fails_with is not None and not sample.matched:
            difference = f"it did not print {self.fails_with!r}"
        elif self.fails_with is None and sought and sought.failure != sample.failure:
            difference = f"on the bad end: {sought}"
        elif self.exactly and not self.fails_with and self.exactly.wording != sample.wording:
            difference = "its message is not the bad end's"
        else:
            return Step("bad", str(sample))
        return Step("skip", f"{sample}; {difference}", fails_otherwise=True)


@dataclass(frozen=True)
class ExitCodeJudge:
    """A `Judge` that halves the range, and gives each build the verdict of a `FailureRule`."""

    rule: FailureRule
    testbed: Testbed
    progress: Progress
    confirmations: int = CONFIRMATIONS  # Of each side of the answer.

    def test_ends(self, search: Search) -> bool:
        for end in search.ends:
            if end not in search.steps:
                self.test(search, end)
        good, bad = search.steps[search.good_end], search.steps[search.bad_end]
        if good.samples:  # It may have been judged before the bad end's failure was known.
            good = search.steps[search.good_end] = self.rule.step(good.samples, bad)
        return (good.verdict, bad.verdict) == ("good", "bad")

    def next_build(self, search: Search) -> Build | None:
        return search.midpoint()

    def test(self, search: Search, build: Build) -> None:
        self.progress.testing(build)
        try:
            with self.testbed.prepare(build) as run_once:
                step = self._run(search, run_once)
        except UntestableError as error:
            step = error.step
        search.steps[build] = step
        self.progress.tested(build, step)

    def confirm(self, search: Search) -> Unconfirmed | None:
        before, *_, after = search.bracket()
        return self._confirm(search, before) or self._confirm(search, after)

    def should_retry(self, step: Step) -> bool:
        return True  # Whatever made it a skip, such as an outage, may be over.

    def _confirm(self, search: Search, build: Build) -> Unconfirmed | None:
        self.progress.confirming(build)
        first = search.steps[build]
        try:
            with self.testbed.prepare(build) as run_once:
                fresh: tuple[Sample, ...] = ()
                for _ in range(self.confirmations):
                    again = self._run(search, run_once)
                    fresh += again.samples
                    if again.verdict != first.verdict:
                        return Unconfirmed(build, first, replace(again, samples=fresh))
        except UntestableError as error:
            return Unconfirmed(build, first, error.step)
        self.progress.confirmed(build, first)
        return None

    def _run(self, search: Search, run_once: RunOnce) -> Step:
        """Run the command as often as the rule needs for one verdict."""
        bad_end = search.steps.get(search.bad_end)
        samples: list[Sample] = []
        while self.rule.needs_another_run(samples, bad_end):
            samples.append(run_once())
        return self.rule.step(samples, bad_end)
