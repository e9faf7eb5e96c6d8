"""What the saved runs of a flaky search show: each build's tally, and where the change lies."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

from crawler.commands.bisect.flaky.rates import Tally, posterior_of, total
from crawler.commands.bisect.good_or_bad import FailureRule
from crawler.commands.bisect.samples import Sample
from crawler.commands.bisect.search import Build, Search, Step, Verdict
from crawler.model.text import count

_SKIPS_AT_FIRST, _SKIPS_IN_A_ROW = 5, 15  # After so many, no run of that build will tell anything.
_OWN_SKIPS = 0.2  # The share of runs from which a failure that the ends lack makes a skip.
# Builds outside the search tell the rates too. They count less, as they were picked by verdict.
_OUTSIDE_WEIGHT = 0.5


def usual_failure(rule: FailureRule, samples: Sequence[Sample]) -> Sample | None:
    """Return a run that failed in the commonest of the ways that the rule may call bad."""
    failed = Counter(sample._replace(seconds=0) for sample in samples if sample.code != 0)
    kinds = Counter(sample.failure for sample in failed.elements())
    possible = (sample for sample in failed if rule.step_of(sample, None).verdict == "bad")
    return max(possible, key=lambda sample: (kinds[sample.failure], failed[sample]), default=None)


class FlakyRuns:
    """The runs of a search so far. A run that is a skip by the rule counts for neither side."""

    def __init__(
        self, search: Search, rule: FailureRule, untestable: Mapping[Build, Step] = {}
    ) -> None:
        self._search, self._rule = search, rule
        bad_end = search.steps.get(search.bad_end)
        self._sought = rule.exactly or usual_failure(rule, bad_end.samples if bad_end else ())
        self._tallies: dict[Build, Tally] = {}
        self._left_out: dict[Build, list[Sample]] = {}
        verdict_of = cache(lambda sample: rule.step_of(sample, self._sought).verdict)
        for build, step in search.steps.items():
            failed = [sample for sample in step.samples if sample.code != 0]
            verdicts = [verdict_of(sample._replace(seconds=0)) for sample in failed]
            self._tallies[build] = Tally(verdicts.count("bad"), len(step.samples) - len(failed))
            self._left_out[build] = [
                one for one, verdict in zip(failed, verdicts, strict=True) if verdict == "skip"
            ]
        tested = (build for build in search.builds if build in search.steps)
        skips = {build: untestable.get(build) or self._skip(build) for build in tested}
        self.skips = {build: step for build, step in skips.items() if step}
        order = search.builds[::-1] if search.find_fix else search.builds
        # From the good end to the bad end.
        self.builds = [one for one in order if one not in self.skips or one in search.ends]
        self.posterior = posterior_of(
            list(map(self.tally, self.builds)), self._outside("good"), self._outside("bad")
        )

    @property
    def sides(self) -> tuple[Build, Build]:
        """The good build and the bad build that the change most likely lies between."""
        place = self.posterior.place
        return self.builds[place - 1], self.builds[place]

    def tally(self, build: Build) -> Tally:
        return self._tallies.get(build, Tally())

    def pooled(self) -> tuple[Tally, Tally]:
        """Add up the runs on the good side of the likeliest change, and on its bad side."""
        tallies, place = list(map(self.tally, self.builds)), self.posterior.place
        return total(tallies[:place]), total(tallies[place:])

    def left_out(self, build: Build) -> Step | None:
        """Return the verdict of the build's last run that was a skip, if it had one."""
        samples = self._left_out.get(build)
        return self._rule.step_of(samples[-1], self._sought) if samples else None

    def step(self, build: Build, verdict: Verdict | None) -> Step:
        """Make the step of a build that has run. With no verdict, it is undecided."""
        tally = self.tally(build)
        how = f"{self._sought}, in" if tally.failures else "it failed in"
        reason = f"{how} {tally}"
        if left_out := self._left_out[build]:
            reason += f"; {count(len(left_out), 'other run')} left out: {left_out[-1]}"
        samples = self._search.steps[build].samples
        return Step(verdict or "skip", reason, samples=samples, undecided=verdict is None)

    def inner_steps(self, certainty: float) -> dict[Build, Step]:
        """Judge the builds between the ends that have a step."""
        steps = dict(self.skips)
        for build, is_bad in zip(self.builds, self.posterior.is_bad, strict=True):
            if build in self._tallies:
                verdict: Verdict | None = None
                if is_bad >= certainty and self.tally(build).failures:
                    verdict = "bad"
                elif 1 - is_bad >= certainty and self.tally(build).passes:
                    verdict = "good"
                steps[build] = self.step(build, verdict)
        return {build: step for build, step in steps.items() if build not in self._search.ends}

    def _skip(self, build: Build) -> Step | None:
        """Return the build's step if it cannot be judged."""
        step, left_out = self._search.steps[build], self._left_out[build]
        if not step.samples:
            return None if step.undecided else step
        if not (skip := self.left_out(build)):
            return None
        in_a_row = _SKIPS_IN_A_ROW if self.tally(build).runs else _SKIPS_AT_FIRST
        is_stuck = len(left_out) >= in_a_row and step.samples[-in_a_row:] == (
            *left_out[-in_a_row:],
        )
        on_ends = {one.failure for end in self._search.ends for one in self._left_out.get(end, ())}
        own = sum(sample.failure not in on_ends for sample in left_out)
        has_own = own >= max(2, _OWN_SKIPS * len(step.samples)) and not self.tally(build).failures
        return replace(skip, samples=step.samples) if is_stuck or has_own else None

    def _outside(self, verdict: Verdict) -> Tally:
        steps, inside = self._search.steps, set(self._search.builds)
        builds = (one for one in steps if one not in inside and steps[one].verdict == verdict)
        return total(map(self.tally, builds), _OUTSIDE_WEIGHT)
