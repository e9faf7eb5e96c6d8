"""Judging builds by a number, from runs that are made side by side.

A build is good or bad by which side of the range that is left its number is nearer to.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from crawler.commands.bisect.measure import estimates
from crawler.commands.bisect.measure.estimates import Answer, Estimate, Scale
from crawler.commands.bisect.measure.side_by_side import NoNumberError, SideBySide
from crawler.commands.bisect.search import (
    Build,
    Progress,
    Search,
    Step,
    Unconfirmed,
    UntestableError,
    Verdict,
)
from crawler.model.errors import CannotTellError
from crawler.model.text import count


class NumberJudge:
    """Halves a range by a number. `good` and `bad` are the builds that show the whole change."""

    _decisive = estimates.FINAL_SCORE

    def __init__(self, good: Build, bad: Build, runner: SideBySide, progress: Progress) -> None:
        self._good, self._bad, self._runner, self._progress = good, bad, runner, progress

    def next_build(self, search: Search) -> Build | None:
        if not self._is_exact():
            # The number had seemed exact, so these verdicts rest on one run with none beside it.
            compared = {build for one in self._runner.rounds if len(one) > 1 for build in one}
            for build in set(search.builds[1:-1]) - compared:
                if build in search.steps and search.steps[build].verdict != "skip":
                    del search.steps[build]
        return search.midpoint()

    def test(self, search: Search, build: Build) -> None:
        self._progress.testing(build)
        good, bad = sides_of(search, search.bracket())
        try:
            verdict = self._nearer_side(good, build, bad, lambda: self._is_astray(search))
        except NoNumberError as error:
            if error.build in search.ends:
                raise self._cannot_measure(error) from None
            search.steps[error.build] = error.step
            self._progress.tested(error.build, error.step)
            return
        if not verdict:
            return
        self._record(search, build, verdict)
        if len(search.builds) > 3:
            older, *_, newer = left = search.bracket()
            good, bad = self._measured_around(search)
            self._progress.estimate(
                f"Left: {older} to {newer}, {count(len(left), 'build')}. From {good} to {bad} so"
                f" far: {self._describe(self._estimate(good, bad))}."
            )

    def should_retry(self, step: Step) -> bool:
        return step.verdict == "skip"

    def _cannot_measure(self, error: NoNumberError) -> Exception:
        return CannotTellError(f"Cannot tell: {error}.")

    def _is_astray(self, search: Search) -> bool:
        """Tell whether to stop halving a range, as it does not hold the step."""
        return False

    def _nearer_side(
        self,
        good: Build,
        middle: Build,
        bad: Build,
        should_stop: Callable[[], bool] = lambda: False,
        since: int = 0,
    ) -> Verdict | None:
        runner, three = self._runner, (good, middle, bad)
        known = runner.values_of(good)[:1] + runner.values_of(bad)[:1]
        if self._is_exact() and len(known) == 2 and runner.run_alone(middle, known):
            return "good" if runner.values_of(middle)[-1] == known[0] else "bad"
        whole, scale = self._whole(), self._scale()
        rounds = runner.rounds_of(*three, since=since)
        numbers = [(scale(one[good]), scale(one[middle]), scale(one[bad])) for one in rounds]
        while not (side := estimates.nearer_side(numbers, whole, self._decisive)):
            if len(numbers) in estimates.LOOKS and should_stop():
                return None
            one = runner.run_round(*three)
            numbers.append((scale(one[good]), scale(one[middle]), scale(one[bad])))
            if len(numbers) == 2 and self._is_exact():
                low, between, high = numbers[-1]
                return "good" if abs(between - low) <= abs(high - between) else "bad"
        return side

    def _confirm_step(self, search: Search) -> tuple[Answer, Estimate]:
        """Install both sides of the answer afresh, and compare them on new runs alone."""
        good, bad = sides_of(search, search.bracket())
        self._runner.close()
        for build in (good, bad):
            self._progress.confirming(build)
        answer, step = self._compare(good, bad, partial(estimates.holds_step, whole=self._whole()))
        if answer == "yes":
            self._progress.estimate(f"Confirmed: from {good} to {bad}, {self._describe(step)}.")
        return answer, step

    def _unconfirmed(self, search: Search, answer: Answer) -> Unconfirmed:
        good, bad = sides_of(search, search.bracket())
        first = search.steps[bad]
        if answer == "no":
            return Unconfirmed(bad, first, Step("good", f"like {good}", samples=first.samples))
        reason = f"there is too much noise to tell it from {good}"
        return Unconfirmed(bad, first, Step("skip", reason, samples=first.samples))

    def _compare(
        self,
        good: Build,
        bad: Build,
        decide: Callable[[Estimate], Answer],
        *,
        since: int | None = None,
        most: int = estimates.LOOKS[-1],
    ) -> tuple[Answer, Estimate]:
        """Run two builds until `decide` answers. Saved rounds count only from `since` on."""
        since = len(self._runner.rounds) if since is None else since
        for look in (estimates.EXACT_ROUNDS, *estimates.LOOKS):
            for _ in range(look - len(self._runner.rounds_of(good, bad, since=since))):
                self._runner.run_round(good, bad)
            estimate = self._estimate(good, bad, since)
            if look == estimates.EXACT_ROUNDS and not self._is_exact():
                continue
            if (answer := decide(estimate)) or look >= most:
                break
            if estimate.error:
                self._progress.estimate(f"From {good} to {bad} so far: {self._describe(estimate)}.")
        return answer, estimate

    def _record(self, search: Search, build: Build, verdict: Verdict) -> None:
        search.steps[build] = Step(verdict, samples=self._runner.samples_of(build))
        self._progress.tested(build, search.steps[build])

    def _measured_around(self, search: Search) -> tuple[Build, Build]:
        """Return the bracket's sides if they ran together often enough, or else the ends."""
        sides = sides_of(search, search.bracket())
        is_known = len(self._runner.rounds_of(*sides)) >= estimates.LOOKS[0]
        return sides if is_known else (self._good, self._bad)

    def _whole(self) -> Estimate:
        return self._estimate(self._good, self._bad)

    def _estimate(self, good: Build, bad: Build, since: int = 0) -> Estimate:
        scale, rounds = self._scale(), self._runner.rounds_of(good, bad, since=since)
        return Estimate.of([scale(one[bad]) - scale(one[good]) for one in rounds])

    def _scale(self) -> Scale:
        return Scale.of([value for one in self._runner.rounds for value in one.values()])

    def _is_exact(self) -> bool:
        """Tell whether no build has ever given two different numbers."""
        first: dict[Build, float] = {}
        runs = (run for one in self._runner.rounds for run in one.items())
        return all(first.setdefault(build, value) == value for build, value in runs)

    def _describe(self, estimate: Estimate) -> str:
        describe = self._scale().describe
        size = describe(estimate.size)
        if not estimate.error:
            return f"{size}, in each of {count(estimate.rounds, 'pair')} of runs"
        low, high = map(describe, estimate.interval())
        return f"{size} ({low} to {high}, from {count(estimate.rounds, 'pair')} of runs)"


class MixJudge(NumberJudge):
    """A `Judge` of the mixes between two builds whose step is known from the saved rounds."""

    note = ""  # The size of the step that was last confirmed.

    def test_ends(self, search: Search) -> bool:
        return True

    def confirm(self, search: Search) -> Unconfirmed | None:
        try:
            answer, step = self._confirm_step(search)
        except NoNumberError as error:
            return Unconfirmed(error.build, search.steps[error.build], error.step)
        if answer != "yes":
            return self._unconfirmed(search, answer)
        self.note = (
            f"From its good side to its bad side, the number changes by {self._describe(step)}."
        )
        if estimates.leaves_a_rest(step, whole := self._whole(), z=2):
            self.note += (
                f" That is about {step.size / whole.size:.0%} of the step between the two builds,"
                " so another change between them may make the rest."
            )
        return None

    def _cannot_measure(self, error: NoNumberError) -> Exception:
        return UntestableError(str(error))


def sides_of(search: Search, builds: Sequence[Build]) -> tuple[Build, Build]:
    """Return the first and the last of some builds, the good one first."""
    return (builds[-1], builds[0]) if search.find_fix else (builds[0], builds[-1])
