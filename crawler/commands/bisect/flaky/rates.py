"""Where a rate of failure changes: the statistics of `--flaky`. This module is pure.

Builds are in order from the good end to the bad end. Those from some place on fail at one unknown
rate. Those before it probably never fail, but may do so at another, low rate. Both rates are
integrated out, so Bayes' rule gives each place a probability, however the runs were chosen.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import ceil, exp, lgamma, log, log2
from typing import NamedTuple

# The priors. The bad builds' rate is uniform. Good builds never fail with this probability, and
# otherwise their rate is Beta(1, _GOOD_PASSES), which has a mean of about 5%.
_GOOD_NEVER_FAIL = 0.8
_GOOD_PASSES = 20
_NO_CHANGE = 0.05  # That all builds are bad, and that all are good, as a share of the other places.


class Tally(NamedTuple):
    """How many runs failed in the way that is sought, and how many passed."""

    failures: float = 0
    passes: float = 0

    @property
    def runs(self) -> float:
        return self.failures + self.passes

    def __str__(self) -> str:
        return f"{self.failures:.0f} of {self.runs:.0f} run{'s' * (self.runs != 1)}"


def total(tallies: Iterable[Tally], weight: float = 1) -> Tally:
    failures = passes = 0.0
    for tally in tallies:
        failures += tally.failures
        passes += tally.passes
    return Tally(failures * weight, passes * weight)


@dataclass(frozen=True)
class Posterior:
    """What the runs say about the place of the change."""

    # For each build, the probability that it is the first bad one; then that none is bad.
    first_bad: Sequence[float]
    is_bad: Sequence[float]  # For each build.
    bad_rate: float
    good_rate: float

    @property
    def place(self) -> int:
        """The likeliest first bad build, if the ends differ."""
        return max(range(1, len(self.is_bad)), key=self.first_bad.__getitem__)

    @property
    def confidence(self) -> float:
        return self.first_bad[self.place]

    @property
    def no_change(self) -> float:
        """The probability that all builds fail at one rate."""
        return self.first_bad[0] + self.first_bad[-1]

    def information(self, place: int) -> float:
        """Return how many bits one run of a build is expected to tell about the change."""
        bad = self.is_bad[place]
        fails = bad * self.bad_rate + (1 - bad) * self.good_rate
        noise = bad * _entropy(self.bad_rate) + (1 - bad) * _entropy(self.good_rate)
        return _entropy(fails) - noise

    def runs_to_fail(self, chance: float) -> int:
        """Count the runs in which a bad build fails at least once with this chance."""
        return ceil(log(1 - chance) / log(1 - self.bad_rate))

    def runs_left(self) -> int:
        """Estimate the runs that finding and confirming the change take, as simulations show."""
        bits = -sum(chance * log2(chance) for chance in self.first_bad if chance > 0)
        return ceil((2.3 * bits + 8) / self.bad_rate)


def posterior_of(tallies: Sequence[Tally], known_good: Tally, known_bad: Tally) -> Posterior:
    """Weigh each place of the change. The known runs are of other builds, and tell the rates."""
    failures, passes = known_good
    all_failures, all_passes = total([*tallies, known_good, known_bad])
    logs, rates = [], []
    for tally in (None, *tallies):  # Each in turn joins the good side.
        if tally is None or tally.runs:
            if tally is not None:
                failures, passes = failures + tally.failures, passes + tally.passes
            bad = Tally(all_failures - failures, all_passes - passes)
            good_log, good_rate = _good_side(Tally(failures, passes))
            likelihood = good_log + _log_beta(bad.failures + 1, bad.passes + 1)
            rate = (bad.failures + 1) / (bad.runs + 2), good_rate
        logs.append(likelihood)
        rates.append(rate)
    highest = max(logs)
    weights = [exp(one - highest) for one in logs]
    for place in (0, -1):
        weights[place] *= max(1, _NO_CHANGE * len(tallies))
    whole = sum(weights)
    chances = [weight / whole for weight in weights]
    return Posterior(
        chances,
        [min(1, chance) for chance in accumulate(chances[:-1])],
        sum(chance * rate for chance, (rate, _) in zip(chances, rates, strict=True)),
        sum(chance * rate for chance, (_, rate) in zip(chances, rates, strict=True)),
    )


def _good_side(tally: Tally) -> tuple[float, float]:
    """Return the logarithm of the probability of these runs on good builds, and their mean rate."""
    failures, passes = tally.failures + 1, tally.passes + _GOOD_PASSES
    sometimes = log(1 - _GOOD_NEVER_FAIL) + _log_beta(failures, passes) + log(_GOOD_PASSES)
    rate = failures / (failures + passes)
    if tally.failures:
        return sometimes, rate
    either = _GOOD_NEVER_FAIL + exp(sometimes)
    return log(either), rate * exp(sometimes) / either


def _log_beta(first: float, second: float) -> float:
    return lgamma(first) + lgamma(second) - lgamma(first + second)


def _entropy(chance: float) -> float:
    return -chance * log2(chance) - (1 - chance) * log2(1 - chance)
