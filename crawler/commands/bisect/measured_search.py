"""`--measure`, joined to a bisection: its judges, and the builds that they keep ready."""

from __future__ import annotations

from dataclasses import replace

from crawler.commands.bisect.budget import CappedTestbed
from crawler.commands.bisect.measuring import MeasuringJudge, MixJudge
from crawler.commands.bisect.samples import Measure
from crawler.commands.bisect.search import Judge, Progress, Step, Testbed
from crawler.commands.bisect.side_by_side import SideBySide
from crawler.commands.bisect.stages import Answer, Route
from crawler.commands.bisect.state import State


class MeasuredSearch:
    """Gives every stage a judge that knows the runs of the earlier ones. It must be closed."""

    def __init__(
        self, measure: Measure, state: State, route: Route, testbed: Testbed, progress: Progress
    ) -> None:
        self._state, self._progress = state, progress
        self.runner = self._runner_on(testbed)
        cuts = sum(branch is not None for branch in (route.older, route.newer))
        halvings = (len(route.builds) - 2).bit_length() + cuts
        good, bad = state.config.good, state.config.bad
        self.judge = MeasuringJudge(measure, good, bad, halvings, self.runner, progress)

    def judge_of_mixes(self, answer: Answer, testbed: Testbed, _bad: Step) -> Judge:
        self.runner.close()
        self.runner = self._runner_on(testbed)
        return MixJudge(answer.good, answer.bad, self.runner, self._progress)

    def close(self) -> None:
        """Remove the builds, and give each step the runs that its build has had since."""
        self.runner.close()
        steps = self._state.steps
        for build, step in steps.items():
            if step.verdict != "skip":
                steps[build] = replace(step, samples=self.runner.samples_of(build))

    def _runner_on(self, testbed: Testbed) -> SideBySide:
        return SideBySide(CappedTestbed(testbed, self._state), self._progress, self._state.evidence)
