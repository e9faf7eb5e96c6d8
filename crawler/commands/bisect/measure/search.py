"""`--measure`, joined to a bisection: its judges, and the builds that they keep ready."""

from __future__ import annotations

from dataclasses import replace

from crawler.commands.bisect.budget import CappedTestbed
from crawler.commands.bisect.commit.report import CommitReport
from crawler.commands.bisect.measure.change import MeasuredChange
from crawler.commands.bisect.measure.comparing import MixJudge
from crawler.commands.bisect.measure.judge import MeasuringJudge
from crawler.commands.bisect.measure.side_by_side import SideBySide
from crawler.commands.bisect.samples import Measure
from crawler.commands.bisect.search import Judge, Progress, Step, Testbed
from crawler.commands.bisect.stages import Answer, Route
from crawler.commands.bisect.state import State


class MeasuredSearch:
    """Gives every stage a judge that knows the runs of the earlier ones. It must be closed."""

    def __init__(
        self, measure: Measure, state: State, route: Route, testbed: Testbed, progress: Progress
    ) -> None:
        self._state, self._progress = state, progress
        self._mix_judge: MixJudge | None = None
        self._runner = self._runner_on(testbed)
        cuts = sum(branch is not None for branch in (route.older, route.newer))
        halvings = (len(route.builds) - 2).bit_length() + cuts
        good, bad = state.config.good, state.config.bad
        self.judge = MeasuringJudge(measure, good, bad, halvings, self._runner, progress)

    def judge_of_mixes(self, answer: Answer, testbed: Testbed, _bad: Step) -> Judge:
        self._runner.close()
        self._runner = self._runner_on(testbed)
        self._mix_judge = MixJudge(answer.good, answer.bad, self._runner, self._progress)
        return self._mix_judge

    def change_in(self, answer: Answer) -> MeasuredChange | None:
        change = self.judge.change
        # In a stage that runs against the ends' direction, the rest is not a range of builds.
        is_reversed = answer.search.find_fix != self._state.config.find_fix
        return replace(change, rest=()) if change and is_reversed else change

    def with_size(self, commit: CommitReport | None) -> CommitReport | None:
        """Add the size of its own step to a report that names a commit or a pin."""
        if not (commit and self._mix_judge and (commit.result.commit or commit.result.pin)):
            return commit
        notes = [*commit.result.notes, self._mix_judge.note]
        return replace(commit, result=replace(commit.result, notes=notes))

    def close(self) -> None:
        """Remove the builds, and give each step the runs that its build has had since."""
        self._runner.close()
        steps = self._state.steps
        for build, step in steps.items():
            if step.verdict != "skip":
                steps[build] = replace(step, samples=self._runner.samples_of(build))

    def _runner_on(self, testbed: Testbed) -> SideBySide:
        return SideBySide(CappedTestbed(testbed, self._state), self._progress, self._state.evidence)
