"""The judge of `--measure`: it finds where a number changes, from runs made side by side.

A build is good or bad by which of its two neighbours in the search its number is nearer to.
"""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from crawler.commands.bisect import estimates
from crawler.commands.bisect.budget import RunsUsedUpError
from crawler.commands.bisect.estimates import Answer, Estimate, Scale
from crawler.commands.bisect.measured_change import MeasuredChange
from crawler.commands.bisect.samples import Measure
from crawler.commands.bisect.search import (
    Build,
    Progress,
    Search,
    Step,
    Unconfirmed,
    UntestableError,
    Verdict,
)
from crawler.commands.bisect.side_by_side import NoNumberError, SideBySide
from crawler.model.errors import CannotTellError, CrawlerError, NotFoundError
from crawler.model.text import count

# Two installs of the same code can differ this much in time or memory, by their paths alone.
_SMALLEST_CHANGE: dict[Measure, float] = {"time": 0.02, "memory": 0.02, "output": 0.0}
_ATTEMPTS = 3  # At a confirmed answer. Each but the last may undo one verdict.
_BRIEF_ROUNDS = 56  # The most for a comparison that names no build.
_QUIETER = (
    "Make each run measure more work, quieten the machine, or print the benchmark's own timing"
    " for --measure output."
)


class NoChangeError(NotFoundError):
    """The ends have the same number."""


class CreepError(CannotTellError):
    """The number changes little by little."""


class TooNoisyError(CannotTellError):
    """The noise hides the change, or where it is."""


class _NumberJudge:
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
        good, bad = _sides(search, search.bracket())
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
            self._progress.estimate(
                f"Left: {older} to {newer}, {count(len(left), 'build')}. The change so far is"
                f" {self._describe(self._estimate(*self._measured_around(search)))}."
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
        good, bad = _sides(search, search.bracket())
        self._runner.close()
        for build in (good, bad):
            self._progress.confirming(build)
        answer, step = self._compare(good, bad, partial(estimates.holds_step, whole=self._whole()))
        if answer == "yes":
            self._progress.estimate(f"Confirmed: from {good} to {bad}, {self._describe(step)}.")
        return answer, step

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
        sides = _sides(search, search.bracket())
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


class MixJudge(_NumberJudge):
    """A `Judge` of the mixes between two builds whose step is known from the saved rounds."""

    def test_ends(self, search: Search) -> bool:
        return True

    def confirm(self, search: Search) -> Unconfirmed | None:
        good, bad = _sides(search, search.bracket())
        try:
            answer, step = self._confirm_step(search)
        except NoNumberError as error:
            return Unconfirmed(error.build, search.steps[error.build], error.step)
        if answer == "yes":
            return None
        reason = f"against {good}, {self._describe(step)}"
        again = Step("good" if answer else "skip", reason, samples=search.steps[bad].samples)
        return Unconfirmed(bad, search.steps[bad], again)

    def _cannot_measure(self, error: NoNumberError) -> Exception:
        return UntestableError(str(error))


class MeasuringJudge(_NumberJudge):
    """A `Judge` for every stage of one search. It confirms a step, or raises why it cannot.

    `halvings` is how many the whole search is likely to need.
    """

    _decisive = estimates.DECISIVE_SCORE

    def __init__(
        self,
        measure: Measure,
        good: Build,
        bad: Build,
        halvings: int,
        runner: SideBySide,
        progress: Progress,
    ) -> None:
        super().__init__(good, bad, runner, progress)
        self._measure, self._halvings = measure, halvings
        self.change: MeasuredChange | None = None  # Once a step is confirmed.

    def test_ends(self, search: Search) -> bool:
        if self._good in search.steps and self._bad in search.steps:
            return True  # A later stage's ends were judged against these.
        for end in search.ends:
            self._progress.testing(end)
        differ = partial(estimates.ends_differ, smallest=_SMALLEST_CHANGE[self._measure])
        try:
            answer, whole = self._compare(self._good, self._bad, differ, since=0)
        except NoNumberError as error:
            search.steps[error.build] = error.step
            self._progress.tested(error.build, error.step)
            return False
        change = self._describe_whole()
        if answer == "no":
            raise self._final(search, NoChangeError(f"The ends do not differ: {change}."))
        if answer is None:
            text = f"Cannot tell: there is too much noise to say whether the ends differ: {change}."
            raise self._final(search, TooNoisyError(f"{text} {_QUIETER}"))
        search.steps.update({self._good: Step("good"), self._bad: Step("bad")})
        self._record(search, self._good, "good")
        self._record(search, self._bad, "bad")
        self._progress.estimate(f"The ends differ: {change}.")
        self._progress.estimate(self._forecast(whole))
        return True

    def next_build(self, search: Search) -> Build | None:
        build = super().next_build(search)
        return None if self._is_astray(search) else build

    def confirm(self, search: Search) -> Unconfirmed | None:
        try:
            for attempt in range(1, _ATTEMPTS + 1):
                since = len(self._runner.rounds)
                answer: Answer = "no"
                if not self._is_astray(search):
                    answer, step = self._confirm_step(search)
                if answer == "yes":
                    self.change = self._change(search, step, since)
                    return None
                # A first miss may be a wrong halving, or the smaller of two steps.
                is_last = answer is None or attempt == _ATTEMPTS or self._is_exact()
                if (attempt > 1 or is_last) and (creep := self._find_creep(search)):
                    raise self._final(search, creep)
                if is_last or not self._go_back(search):
                    break
                while (build := self.next_build(search)) is not None:
                    self.test(search, build)
            raise self._final(search, self._explain_noise(search))
        except NoNumberError as error:
            # With no samples, it says that the build could not be tested again.
            again = Step("skip", error.step.reason, error.step.cause)
            return Unconfirmed(error.build, search.steps[error.build], again)

    def _is_astray(self, search: Search) -> bool:
        good, bad = _sides(search, bracket := search.bracket())
        if len(bracket) in (2, len(search.builds)):
            return False
        if len(self._runner.rounds_of(good, bad)) < estimates.LOOKS[0]:
            return False
        return estimates.holds_step(self._estimate(good, bad), self._whole()) == "no"

    def _go_back(self, search: Search) -> bool:
        """Undo the verdict that led to two builds that do not differ, if one can be in doubt."""
        older, *_, newer = search.bracket()
        self._progress.estimate(f"The step is not between {older} and {newer}. Going back.")
        if self.next_build(search) is not None:
            return True
        judged = [
            one for one in search.builds if one in search.steps and _is_judged(search.steps[one])
        ]
        around = judged[max(0, judged.index(older) - 1) : judged.index(newer) + 2]
        if len(around) == 2:
            return False
        if len(around) == 3:
            wrong = around[1]
        else:
            good, bad = _sides(search, around)
            side = self._nearer_side(good, older, bad, since=len(self._runner.rounds))
            wrong = newer if side == search.steps[older].verdict else older
        self._record(search, wrong, "bad" if search.steps[wrong].verdict == "good" else "good")
        return True

    def _find_creep(self, search: Search) -> CreepError | None:
        """Tell a creep from noise: only in a creep does some build lie well between the ends."""
        if not (middle := self._most_central(search)):
            return None
        whole = self._whole()
        holds_part = partial(estimates.holds_step, whole=whole._replace(size=whole.size / 2))
        for side in ((middle, self._bad), (self._good, middle)):
            answer, part = self._compare(*side, holds_part, since=0, most=_BRIEF_ROUNDS)
            if answer != "yes":
                return None
        return CreepError(
            f"Cannot tell: it looks like a slow creep, not a step: {self._describe_whole()}, and"
            f" {middle} lies in between, at {self._scale().describe(part.size)}. No single build"
            " was found to make a quarter of the change. To look for smaller steps, bisect each"
            f" side of {middle}."
        )

    def _explain_noise(self, search: Search) -> TooNoisyError:
        step = self._estimate(*_sides(search, search.bracket()))
        return TooNoisyError(
            f"Cannot tell: there is too much noise to find a step: {self._describe_whole()}, but"
            f" the likeliest range gave only {self._describe(step)}. {_QUIETER}"
        )

    def _describe_whole(self) -> str:
        change = self._describe(self._whole())
        return f"from {self._good} to {self._bad}, the {self._measure} changes by {change}"

    def _most_central(self, search: Search) -> Build | None:
        """Return the tested build that was furthest from both its neighbours in some halving."""
        scale, direction = self._scale(), math.copysign(1, self._whole().size)
        place = {build: -n if search.find_fix else n for n, build in enumerate(search.builds)}
        distances = {}
        for group in {frozenset(one) for one in self._runner.rounds if len(one) == 3}:
            if group <= place.keys():
                good, middle, bad = sorted(group, key=place.__getitem__)
                rounds = self._runner.rounds_of(*group)
                distances[middle, good, bad] = min(
                    statistics.median(direction * (scale(one[b]) - scale(one[a])) for one in rounds)
                    for a, b in ((good, middle), (middle, bad))
                )
        return max(sorted(distances), key=distances.__getitem__)[0] if distances else None

    def _change(self, search: Search, step: Estimate, since: int) -> MeasuredChange:
        older, *_, newer = search.bracket()
        rest = self._find_rest(*_sides(search, search.bracket()), step)
        scale, whole = self._scale(), self._whole()
        share, step = step.size / whole.size, self._estimate(older, newer, since)
        good, bad = self._levels(self._good, self._bad)
        before, after = self._levels(older, newer, since)
        low, high = map(scale.in_user_terms, step.interval())
        ratio = None if scale.unit else scale.in_user_terms(step.size)
        return MeasuredChange(good, bad, before, after, ratio, (low, high), share, rest)

    def _levels(self, one: Build, other: Build, since: int = 0) -> tuple[float, float]:
        """Return two builds' typical numbers, which differ by just the estimate."""
        rounds, scale = self._runner.rounds_of(one, other, since=since), self._scale()
        level = statistics.median(numbers[one] for numbers in rounds)
        if len({numbers[other] for numbers in rounds}) == 1:
            return level, rounds[0][other]
        change = scale.in_user_terms(self._estimate(one, other, since).size)
        return level, level + change if scale.unit else level * change

    def _find_rest(
        self, good: Build, bad: Build, step: Estimate
    ) -> tuple[tuple[Build, Build], ...]:
        """Find which side of a confirmed step holds the part of the change that it leaves."""
        whole = self._whole()
        if not estimates.leaves_a_rest(step, whole, z=1.5):
            return ()
        self._progress.estimate("That may not be the whole change. Looking for the rest.")
        holds_rest = partial(
            estimates.holds_step, whole=whole._replace(size=whole.size - step.size)
        )
        sides = (self._good, good), (bad, self._bad)
        answers: dict[tuple[Build, Build], Answer] = {
            side: None for side in sides if side[0] != side[1]
        }
        with suppress(NoNumberError, RunsUsedUpError):  # The step stands without the rest.
            for side in answers:
                answers[side], _ = self._compare(*side, holds_rest, most=_BRIEF_ROUNDS)
        is_sure = estimates.leaves_a_rest(step, whole, z=3)
        wanted = "yes" if "yes" in answers.values() or not is_sure else None
        return tuple(side for side, answer in answers.items() if answer == wanted)

    def _forecast(self, whole: Estimate) -> str:
        runs = estimates.likely_runs(whole, self._halvings)
        forecast = f"The search is likely to take about {runs} more runs"
        if not self._runner.run_seconds:
            return f"{forecast}."
        seconds = runs * statistics.fmean(self._runner.run_seconds)
        seconds += (self._halvings + 2) * statistics.fmean(self._runner.install_seconds)
        return f"{forecast}, and {_describe_duration(seconds)} with the installs."

    def _final(self, search: Search, error: CrawlerError) -> CrawlerError:
        """Forget a search that ends with no step, so that the next one measures afresh."""
        search.steps.clear()
        self._runner.forget_rounds()
        return error


def _sides(search: Search, builds: Sequence[Build]) -> tuple[Build, Build]:
    """Return the first and the last of some builds, the good one first."""
    return (builds[-1], builds[0]) if search.find_fix else (builds[0], builds[-1])


def _is_judged(step: Step) -> bool:
    return step.verdict != "skip"


def _describe_duration(seconds: float) -> str:
    if seconds < 90:
        return count(math.ceil(seconds), "second")
    return f"{seconds / 60:.0f} minutes" if seconds < 5400 else f"{seconds / 3600:.1f} hours"
