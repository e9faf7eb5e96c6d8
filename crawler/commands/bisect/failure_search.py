"""Choosing the judge of a failure: the ordinary one, until a verdict does not repeat."""

from __future__ import annotations

from typing import NamedTuple

from crawler.commands.bisect.budget import CappedTestbed
from crawler.commands.bisect.flaky.judge import FlakyJudge
from crawler.commands.bisect.flaky.rates import Tally
from crawler.commands.bisect.flaky.runs import FlakyRuns, usual_failure
from crawler.commands.bisect.good_or_bad import ExitCodeJudge, FailureRule
from crawler.commands.bisect.ready_builds import ReadyBuilds
from crawler.commands.bisect.search import Judge, Progress, Search, Step, Testbed
from crawler.commands.bisect.stages import Answer
from crawler.commands.bisect.testbed import InstallingTestbed
from crawler.model import log

_WENT_FLAKY = "went_flaky"  # A key of the state's evidence.
_MOST_CONFIDENCE = 0.999  # More would say that the model cannot be wrong.


class Flakiness(NamedTuple):
    """How often the builds on each side of an answer failed, and how likely that answer is."""

    good: Tally
    bad: Tally
    confidence: float

    def as_json(self) -> dict[str, float]:
        failures, runs = int(self.bad.failures), int(self.bad.runs)
        return {"failures": failures, "runs": runs, "confidence": round(self.confidence, 3)}

    def as_lines(self) -> list[str]:
        lines = [
            f"It failed in {self.bad} on the bad side ({self.bad.failures / self.bad.runs:.0%}),"
            f" and in {self.good} on the good side.",
            f"The confidence that the change lies here is {self.confidence:.1%}.",
        ]
        if self.good.failures:
            lines.append("Good builds fail now and then too: the change made it more frequent.")
        return lines


class FailureSearch:
    """Makes the judges of one invocation. Closing it gives up the builds that they keep ready."""

    def __init__(self, testbed: InstallingTestbed, progress: Progress) -> None:
        self._testbed, self._state, self._progress = testbed, testbed.state, progress
        config = self._state.config
        self._rule = FailureRule(config.repeat, config.fails_with, config.on_timeout)
        self._ready = ReadyBuilds(CappedTestbed(testbed, self._state))
        self._is_flaky = config.flaky
        if self._state.evidence.get(_WENT_FLAKY):
            self._go_on("A verdict of the saved search did not repeat")

    def close(self) -> None:
        self._ready.close()

    def judge(self, _search: Search) -> Judge:
        """Make the judge of one stage."""
        if not self._is_flaky:
            return ExitCodeJudge(self._rule, self._testbed, self._progress)
        if not self._state.config.flaky:
            self._state.evidence[_WENT_FLAKY] = True
        return FlakyJudge(self._rule, self._ready, self._progress)

    def judge_of_mixes(self, testbed: Testbed, bad: Step) -> Judge:
        config = self._state.config
        failure = usual_failure(self._rule, bad.samples)
        rule = FailureRule(config.repeat, config.fails_with, config.on_timeout, failure)
        if not self._is_flaky:
            # The failure has just repeated, and `find_commit` checks its answer twice.
            return ExitCodeJudge(rule, testbed, self._progress, confirmations=1)
        self._ready = ReadyBuilds(CappedTestbed(testbed, self._state))
        return FlakyJudge(rule, self._ready, self._progress, is_strict=True)

    def turn_flaky(self, answer: Answer) -> bool:
        """If an ordinary verdict did not repeat, keep its runs, and tell to search again."""
        if self._is_flaky or not (answer.unconfirmed and answer.unconfirmed.again.samples):
            return False
        build, first, again = answer.unconfirmed
        samples = first.samples + again.samples
        self._state.steps[build] = Step("skip", samples=samples, undecided=True)
        self._go_on(f"A verdict did not repeat: {build} was {first}, and then {again}")
        return True

    def flakiness(self, answer: Answer) -> Flakiness | None:
        """Sum up the runs of a finished search, if it was one for a flaky failure."""
        if not self._is_flaky:
            return None
        runs = FlakyRuns(answer.search, self._rule)
        confidence = min(runs.posterior.confidence, _MOST_CONFIDENCE)
        return Flakiness(*runs.pooled(), confidence)

    def _go_on(self, reason: str) -> None:
        self._is_flaky, self._testbed.echo = True, False
        log.progress(f"{reason}. So it goes on as with --flaky, from the runs so far.")
