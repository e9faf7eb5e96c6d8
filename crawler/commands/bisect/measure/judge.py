"""The judge of `--measure`: whether the ends differ, where the step is, or why none is named."""

from __future__ import annotations

import math
import statistics
from contextlib import suppress
from functools import partial

from crawler.commands.bisect.budget import RunsUsedUpError
from crawler.commands.bisect.measure import estimates
from crawler.commands.bisect.measure.change import MeasuredChange
from crawler.commands.bisect.measure.comparing import NumberJudge, sides_of
from crawler.commands.bisect.measure.estimates import Answer, Estimate
from crawler.commands.bisect.measure.side_by_side import NoNumberError, SideBySide
from crawler.commands.bisect.samples import Measure
from crawler.commands.bisect.search import (
    Build,
    Progress,
    Search,
    Step,
    Unconfirmed,
)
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


class NoStepError(CrawlerError):
    """The search ended with no step. Its runs should be dropped, so the next measures afresh."""


class NoChangeError(NoStepError, NotFoundError):
    """The ends have the same number."""


class CreepError(NoStepError, CannotTellError):
    """The number changes little by little."""


class TooNoisyError(NoStepError, CannotTellError):
    """The noise hides the change, or where it is."""


class MeasuringJudge(NumberJudge):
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
        try:
            whole = self._compare_ends()
        except NoNumberError as error:
            search.steps[error.build] = error.step
            self._progress.tested(error.build, error.step)
            return False
        self._record(search, self._good, "good")
        self._record(search, self._bad, "bad")
        self._progress.estimate(f"The ends differ: {self._describe_whole()}.")
        self._progress.estimate(self._forecast(whole))
        return True

    def next_build(self, search: Search) -> Build | None:
        build = super().next_build(search)
        return None if self._is_astray(search) else build

    def test(self, search: Search, build: Build) -> None:
        super().test(search, build)
        # A halving may have run the ends again, and shown that they differed only by chance.
        if abs((whole := self._whole()).size) < whole.margin(2.5):
            try:
                self._compare_ends()
            except NoNumberError as error:
                raise self._cannot_measure(error) from None

    def confirm(self, search: Search) -> Unconfirmed | None:
        try:
            for attempt in range(1, _ATTEMPTS + 1):
                since = len(self._runner.rounds)
                answer: Answer = "no"
                if not self._is_astray(search):
                    answer, step = self._confirm_step(search)
                if answer == "yes":
                    self._runner.evidence["was_confirmed"] = True
                    self.change = self._change(search, step, since)
                    return None
                if self._runner.evidence.pop("was_confirmed", False):
                    # What the command depends on has changed since, so all saved runs are stale.
                    return self._unconfirmed(search, answer)
                if answer is None or attempt == _ATTEMPTS or self._is_exact():
                    break
                # A first miss may be a wrong halving, or the smaller of two steps.
                if attempt > 1 and (creep := self._find_creep(search)):
                    raise creep
                if not self._go_back(search):
                    break
                while (build := self.next_build(search)) is not None:
                    self.test(search, build)
            raise self._find_creep(search) or self._explain_noise(search)
        except NoNumberError as error:
            # With no samples, it says that the build could not be tested again.
            again = Step("skip", error.step.reason, error.step.cause)
            return Unconfirmed(error.build, search.steps[error.build], again)

    def _compare_ends(self) -> Estimate:
        """Run the ends until they are shown to differ. Raises NoStepError and NoNumberError."""
        differ = partial(estimates.ends_differ, smallest=_SMALLEST_CHANGE[self._measure])
        answer, whole = self._compare(self._good, self._bad, differ, since=0)
        if answer == "no":
            raise NoChangeError(f"The ends do not differ: {self._describe_whole()}.")
        if answer is None:
            raise TooNoisyError(
                "Cannot tell: there is too much noise to say whether the ends differ:"
                f" {self._describe_whole()}. {_QUIETER}"
            )
        return whole

    def _is_astray(self, search: Search) -> bool:
        good, bad = sides_of(search, bracket := search.bracket())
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
        skipped = {one for one, step in search.steps.items() if step.verdict == "skip"}
        judged = [one for one in search.builds if one in search.steps and one not in skipped]
        around = judged[max(0, judged.index(older) - 1) : judged.index(newer) + 2]
        if len(around) == 2:
            return False
        if len(around) == 3:
            wrong = around[1]
        else:
            good, bad = sides_of(search, around)
            side = self._nearer_side(good, older, bad, since=len(self._runner.rounds))
            wrong = newer if side == search.steps[older].verdict else older
        self._record(search, wrong, "bad" if search.steps[wrong].verdict == "good" else "good")
        return True

    def _find_creep(self, search: Search) -> CreepError | None:
        """Tell a creep from noise: only in a creep does some build lie well between the ends."""
        if not (middle := next(filter(self._lies_between, self._most_central(search)[:2]), None)):
            return None
        part = self._estimate(self._good, middle)
        return CreepError(
            f"Cannot tell: it looks like a slow creep, not a step: {self._describe_whole()}, and"
            f" {middle} lies in between, at {self._scale().describe(part.size)}. No single build"
            " was found to make a quarter of the change. To look for smaller steps, bisect each"
            f" side of {middle}."
        )

    def _lies_between(self, build: Build) -> bool:
        whole = self._whole()
        holds_part = partial(estimates.holds_step, whole=whole._replace(size=whole.size / 2))
        return all(
            self._compare(*side, holds_part, since=0, most=_BRIEF_ROUNDS)[0] == "yes"
            for side in ((self._good, build), (build, self._bad))
        )

    def _explain_noise(self, search: Search) -> TooNoisyError:
        step = self._estimate(*sides_of(search, search.bracket()))
        return TooNoisyError(
            "Cannot tell: there is too much noise to find a step, or to tell one from a creep:"
            f" {self._describe_whole()}, but the likeliest range gave only {self._describe(step)}."
            f" {_QUIETER}"
        )

    def _describe_whole(self) -> str:
        change = self._describe(self._whole())
        return f"from {self._good} to {self._bad}, the {self._measure} changes by {change}"

    def _most_central(self, search: Search) -> list[Build]:
        """List the tested builds, those that were furthest from both their neighbours first."""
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
        ranked = sorted(sorted(distances), key=distances.__getitem__, reverse=True)
        return list(dict.fromkeys(middle for middle, *_ in ranked))

    def _change(self, search: Search, step: Estimate, since: int) -> MeasuredChange:
        older, *_, newer = search.bracket()
        rest = self._find_rest(*sides_of(search, search.bracket()), step)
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


def _describe_duration(seconds: float) -> str:
    if seconds < 90:
        return count(math.ceil(seconds), "second")
    return f"{seconds / 60:.0f} minutes" if seconds < 5400 else f"{seconds / 3600:.1f} hours"
