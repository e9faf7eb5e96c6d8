"""`--flaky`: the judge of a failure that shows only in some runs.

It keeps nothing but the samples in the search's steps, and derives every verdict from them afresh.
So it goes on from a search that was killed, or that another judge began.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from statistics import fmean

from crawler.commands.bisect.flaky.runs import FlakyRuns
from crawler.commands.bisect.good_or_bad import CONFIRMATIONS, FailureRule
from crawler.commands.bisect.ready_builds import ReadyBuilds
from crawler.commands.bisect.search import (
    Build,
    EndsAlikeError,
    Progress,
    Search,
    Step,
    Unconfirmed,
    UntestableError,
    Verdict,
)
from crawler.model.text import count

CONFIDENCE = 0.996  # That an answer needs, with the runs that confirm it.
_NARROWED = 0.85  # That it needs before them, in a search of many builds.
_LIKELY = 0.95  # That a build needs to leave the range, and the ends to differ or to be alike.
MOST_PASSES = 100  # Of the bad end. A failure in 3% of runs shows by then, 19 times in 20.
_FAILURES = 3  # On the bad end, to learn the rate.
_FRESH_FAILURES = 2  # On the bad side of an answer.
_ALIKE_FAILURES = 5  # On the good end, before the ends are called alike.
_INSTALL_DISCOUNT = 0.75  # On the information of a build that is not ready.
_ATTEMPTS = 4  # To confirm an answer.


@dataclass
class FlakyJudge:
    """A `Judge` that runs the build which tells most about the change, until one place is sure."""

    rule: FailureRule
    ready: ReadyBuilds
    progress: Progress
    # Whether every verdict must stand alone, as no confirming run of this search may follow it.
    is_strict: bool = False
    _untestable: dict[Build, Step] = field(default_factory=dict)

    def test_ends(self, search: Search) -> bool:
        """Learn the bad end's rate, and that the good end fails less. Raises EndsAlikeError."""
        saved = {end: search.steps.get(end) for end in search.ends}
        runs = self._run_ends(search)
        good, bad = runs.builds
        verdicts: dict[Build, Verdict] = {good: "good", bad: "bad"}
        if not runs.tally(bad).failures:
            verdicts = {good: "bad" if runs.tally(good).failures else "good", bad: "good"}
        for end in search.ends:
            search.steps[end] = runs.skips.get(end) or runs.step(end, verdicts[end])
        if runs.skips:
            return False
        if not runs.tally(bad).failures:
            return self._reject_passing_bad_end(search, runs)
        if runs.tally(bad).failures < _FAILURES:
            text = f"{bad} failed in only {runs.tally(bad)}, which is too seldom to bisect."
            raise EndsAlikeError(search, f"The ends do not differ enough: {text}")
        if runs.tally(good).failures and runs.posterior.confidence < _LIKELY:
            raise self._alike(search, runs)
        for end in search.ends:
            if search.steps[end] != saved[end]:
                self.progress.tested(end, search.steps[end])
        if len(search.builds) > len(search.ends):
            self._estimate(search, self._judged(search))
        return True

    def next_build(self, search: Search) -> Build | None:
        return self._choose(search, self._judged(search), self._certainty(search))

    def test(self, search: Search, build: Build) -> None:
        self._visit(search, build, self._certainty(search))

    def confirm(self, search: Search) -> Unconfirmed | None:
        """Run both sides afresh. If that moves the answer, narrow again and confirm the new one."""
        for _ in range(_ATTEMPTS):
            good, bad = sides = self._runs(search).sides
            first = {side: search.steps[side] for side in sides}
            self.ready.close()
            doubted = self._confirm_bad(search, bad) or self._confirm_good(search, good)
            for side in self._untestable.keys() & sides:
                search.steps[side] = replace(first[side], samples=search.steps[side].samples)
                return Unconfirmed(side, first[side], self._untestable[side])
            while build := self._choose(search, runs := self._judged(search), CONFIDENCE):
                self._visit(search, build, CONFIDENCE)
            if not doubted and runs.sides == sides and runs.posterior.confidence >= CONFIDENCE:
                for side in sides:
                    self.progress.confirmed(side, search.steps[side])
                return None
        side = doubted or (good if runs.sides[0] != good else bad)
        fresh = search.steps[side].samples[len(first[side].samples) :]
        again = FlakyRuns(replace(search, steps={side: Step("skip", samples=fresh)}), self.rule)
        return Unconfirmed(side, first[side], again.step(side, None))

    def should_retry(self, step: Step) -> bool:
        return not step.undecided

    def _run_ends(self, search: Search) -> FlakyRuns:
        ends = replace(search, builds=search.ends)
        for build in search.ends:  # One that did not install is tried again.
            if (step := search.steps.get(build)) and not step.samples:
                del search.steps[build]
        last = None
        while end := self._end_to_run(runs := self._runs(ends)):
            if end != last:
                self.progress.testing(last := end)
            self._run(search, end, 1)
        return runs

    def _end_to_run(self, ends: FlakyRuns) -> Build | None:
        good_end, bad_end = ends.builds
        good, bad, posterior = ends.tally(good_end), ends.tally(bad_end), ends.posterior
        for end in ends.builds:
            if end not in ends.skips and not ends.tally(end).runs:
                return end
        if ends.skips:
            return None
        if not bad.failures and bad.passes >= MOST_PASSES:  # Are they the other way round?
            return good_end if good.failures < _FAILURES and good.runs < MOST_PASSES / 4 else None
        if bad.failures < _FAILURES:
            return bad_end if bad.passes < MOST_PASSES * max(1, bad.failures) else None
        if not good.failures:
            return good_end if good.runs < bad.runs / bad.failures else None
        if _are_alike(ends) or posterior.confidence >= _LIKELY:
            return None
        return good_end if good.runs <= bad.runs + bad.runs % 5 else bad_end

    def _reject_passing_bad_end(self, search: Search, runs: FlakyRuns) -> bool:
        good, bad = runs.builds
        if skip := runs.left_out(bad):
            search.steps[bad] = replace(skip, samples=search.steps[bad].samples)
        elif not runs.tally(good).failures:
            raise EndsAlikeError(
                search,
                f"The ends do not differ: {bad} never failed in {MOST_PASSES} runs, and nor did"
                f" {good} in {runs.tally(good).runs}. A failure in under 3% of runs may have been"
                " missed: for that, let the command try many times.",
            )
        return False

    def _alike(self, search: Search, runs: FlakyRuns) -> EndsAlikeError:
        good, bad = search.good_end, search.bad_end
        return EndsAlikeError(
            search,
            f"The ends do not differ: the good end fails too. {good} failed in {runs.tally(good)},"
            f" and {bad} in {runs.tally(bad)}.",
        )

    def _choose(self, search: Search, runs: FlakyRuns, certainty: float) -> Build | None:
        """Return the build whose runs tell most, or None if the place is sure or none can run."""
        posterior = runs.posterior
        if posterior.confidence >= certainty:
            return None
        if posterior.no_change > 1 - posterior.no_change:  # Only the ends can settle that.
            if _are_alike(self._runs(replace(search, builds=search.ends))):
                raise self._alike(search, runs)
            build = min(search.ends, key=lambda end: runs.tally(end).runs)
        else:
            worth = [
                posterior.information(place) * (1 if build in self.ready else _INSTALL_DISCOUNT)
                for place, build in enumerate(runs.builds)
            ]
            build = runs.builds[worth.index(max(worth))]
        return None if build in runs.skips else build

    def _visit(self, search: Search, build: Build, certainty: float) -> None:
        """Run a build in batches, for as long as it is the best choice."""
        self.progress.testing(build)
        runs = self._runs(search)
        while True:
            self._run(search, build, runs.posterior.runs_to_fail(0.5))
            if self._choose(search, runs := self._judged(search), certainty) != build:
                break
        self.progress.tested(build, search.steps[build])
        self._estimate(search, runs)

    def _confirm_bad(self, search: Search, build: Build) -> Build | None:
        """Run the bad side until it has failed afresh, and return it if it does not."""
        self.progress.confirming(build)
        runs = self._runs(search)
        wanted = runs.tally(build).failures + _FRESH_FAILURES
        most = runs.tally(build).runs + runs.posterior.runs_to_fail(0.9999)
        while (tally := runs.tally(build)).failures < wanted:
            if tally.runs >= most or build in runs.skips or runs.sides[1] != build:
                return build
            self._run(search, build, runs.posterior.runs_to_fail(0.9))
            runs = self._runs(search)
        return None

    def _confirm_good(self, search: Search, build: Build) -> Build | None:
        """Run the good side so often that a bad build would fail, and return it if it seems bad."""
        self.progress.confirming(build)
        runs = self._runs(search)
        wanted = runs.tally(build).passes + max(CONFIRMATIONS, runs.posterior.runs_to_fail(0.9))
        while missing := int(wanted - runs.tally(build).passes):
            if build in runs.skips or runs.sides[0] != build or runs.posterior.no_change > _LIKELY:
                return build
            self._run(search, build, missing)
            runs = self._runs(search)
        return None

    def _run(self, search: Search, build: Build, times: int) -> None:
        """Run a build, and save each sample. A run that does not pass ends the batch."""
        step = search.steps.get(build, Step("skip", undecided=True))
        try:
            run_once = self.ready.runner(build)
        except UntestableError as error:
            self._untestable[build] = error.step
            if not step.samples:
                search.steps[build] = error.step
            return
        for _ in range(times):
            sample = run_once()
            step = search.steps[build] = replace(step, samples=(*step.samples, sample))
            self.progress.sampled(build)
            if sample.code != 0:
                break

    def _runs(self, search: Search) -> FlakyRuns:
        untestable = {
            build: replace(step, samples=search.steps[build].samples)
            for build, step in self._untestable.items()
            if build in search.steps
        }
        return FlakyRuns(search, self.rule, untestable)

    def _judged(self, search: Search) -> FlakyRuns:
        """Bring the steps up to date with the samples. The ends keep their verdicts."""
        runs = self._runs(search)
        search.steps.update(runs.inner_steps(max(_LIKELY, self._certainty(search))))
        for end in search.steps.keys() & search.ends:
            if (step := search.steps[end]).samples and step.verdict != "skip":
                search.steps[end] = runs.step(end, step.verdict)
        return runs

    def _certainty(self, search: Search) -> float:
        # One build between the ends is asked about for its own verdict.
        return CONFIDENCE if self.is_strict or len(search.builds[1:-1]) == 1 else _NARROWED

    def _estimate(self, search: Search, runs: FlakyRuns) -> None:
        first, *_, last = bracket = search.bracket()
        good, bad = runs.pooled()
        text = f"Left: {first} to {last}. Bad builds fail in about {runs.posterior.bad_rate:.0%}"
        text += f" of runs ({bad.failures:.0f} failures so far"
        text += f", and {good} on good builds)." if good.failures else ")."
        if len(bracket) > len(search.ends) and len(search.builds[1:-1]) > 1:
            left = runs.posterior.runs_left()
            seconds = fmean(one.seconds for step in search.steps.values() for one in step.samples)
            minutes = count(max(1, round(left * seconds / 60)), "minute")
            installs = count(2 * search.steps_left() + 2, "install")
            text += f" Expect about {left} more runs, in {minutes}, and {installs}."
        self.progress.estimate(text)


def _are_alike(ends: FlakyRuns) -> bool:
    good = ends.tally(ends.builds[0])
    return ends.posterior.no_change >= _LIKELY and good.failures >= _ALIKE_FAILURES
