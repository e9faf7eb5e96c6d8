"""The whole procedure: test the ends, narrow the range, and confirm the answer.

It does no input or output, and knows nothing of days: a `Tester` installs and runs the builds.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Generic, Literal, Protocol, TypeVar

from crawler.commands.bisect.good_or_bad import FailureJudge, Outcome, Step
from crawler.commands.bisect.search import Build, Search, Verdict

# A wrong answer needs this many passes on one faulty build, and as many failures on the next.
# For a fault that shows at random, that chance is at most 1 in 4**4, whatever its rate.
CONFIRMATIONS = 4
_Build_contra = TypeVar("_Build_contra", contravariant=True)


class UntestableError(Exception):
    """A build could not be made ready for the command."""

    def __init__(self, reason: str, cause: str = "") -> None:
        super().__init__(reason)
        self.step = Step("skip", reason, cause)


class Tester(Protocol[_Build_contra]):
    def installed(self, build: _Build_contra) -> AbstractContextManager[Callable[[], Outcome]]:
        """Install a build afresh, and give a function that runs the command on it once."""
        ...


@dataclass(frozen=True)
class Event(Generic[Build]):
    """A point of progress. `steps` may have changed since the one before."""

    kind: Literal["testing", "tested", "confirming", "confirmed", "contradicted"]
    build: Build
    step: Step | None = None


@dataclass(frozen=True)
class Unconfirmed(Generic[Build]):
    """A side of the answer that, when it was tested again, did not get its verdict."""

    build: Build
    first: Step
    again: Step


class Bisector(Generic[Build]):
    """Fills `steps`, which may hold those of an earlier invocation. `builds` is oldest first."""

    def __init__(
        self,
        builds: Sequence[Build],
        old: Verdict,
        steps: dict[Build, Step],
        judge: FailureJudge,
        tester: Tester[Build],
        observe: Callable[[Event[Build]], None],
    ) -> None:
        self._builds, self._old, self._steps = builds, old, steps
        self._judge, self._tester, self._observe = judge, tester, observe
        self._ends = builds[0], builds[-1]
        self._good_end, self._bad_end = self._ends if old == "good" else self._ends[::-1]

    @property
    def search(self) -> Search[Build]:
        verdicts = {build: step.verdict for build, step in self._steps.items()}
        return Search(self._builds, self._old, verdicts)

    def steps_left(self) -> int:
        """Before the answer is confirmed, which takes two more."""
        return sum(end not in self._steps for end in self._ends) + self.search.steps_left()

    def ends_differ(self) -> bool:
        ends = self._steps[self._good_end], self._steps[self._bad_end]
        return [step.verdict for step in ends] == ["good", "bad"]

    def run(self) -> Unconfirmed[Build] | None:
        """Search, and return what stands against the answer. Check `ends_differ` afterwards."""
        if not self.steps_left():  # Whatever made a build a skip, such as an outage, may be over.
            for build in self.search.bracket()[1:-1]:
                del self._steps[build]
        is_resumed = bool(self._steps)
        unconfirmed = self._search_and_confirm()
        if unconfirmed and unconfirmed.again.runs and is_resumed:
            # Something that the command depends on may have changed since the saved verdicts.
            self._steps.clear()
            self._observe(Event("contradicted", unconfirmed.build, unconfirmed.again))
            return self._search_and_confirm()
        return unconfirmed

    def _search_and_confirm(self) -> Unconfirmed[Build] | None:
        for end in self._ends:
            if end not in self._steps:
                self._test(end)
        # It may have been judged before the bad end's failure was known.
        if runs := self._steps[self._good_end].runs:
            self._steps[self._good_end] = self._judge.step(runs, self._steps[self._bad_end])
        if not self.ends_differ():
            return None
        while (build := self.search.next_build()) is not None:
            self._test(build)
        bracket = self.search.bracket()
        return self._confirm(bracket[0]) or self._confirm(bracket[-1])

    def _test(self, build: Build) -> None:
        self._observe(Event("testing", build))
        try:
            with self._tester.installed(build) as run_once:
                step = self._step_from(run_once)
        except UntestableError as error:
            step = error.step
        self._steps[build] = step
        self._observe(Event("tested", build, step))

    def _confirm(self, build: Build) -> Unconfirmed[Build] | None:
        self._observe(Event("confirming", build))
        first = self._steps[build]
        try:
            with self._tester.installed(build) as run_once:
                for _ in range(CONFIRMATIONS):
                    if (again := self._step_from(run_once)).verdict != first.verdict:
                        return Unconfirmed(build, first, again)
        except UntestableError as error:
            return Unconfirmed(build, first, error.step)
        self._observe(Event("confirmed", build, first))
        return None

    def _step_from(self, run_once: Callable[[], Outcome]) -> Step:
        bad_end = self._steps.get(self._bad_end)
        runs: list[Outcome] = []
        while self._judge.needs_another_run(runs, bad_end):
            runs.append(run_once())
        return self._judge.step(runs, bad_end)
