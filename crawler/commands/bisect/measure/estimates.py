"""The statistics of `--measure`: what numbers from side-by-side runs show, and when that is enough.

Every function here is pure. A difference is between two runs of one round, so whatever slows the
whole machine cancels out of it.
"""

from __future__ import annotations

import math
import statistics
import sys
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

# Each look at the data is one more chance of a false alarm, so a comparison looks only at these.
LOOKS = (6, 10, 14, 20, 28, 40, 56, 80, 112, 160)
EXACT_ROUNDS = 3  # A number that repeats this often on both ends is taken as exact, until it fails.
MAX_HALVING_ROUNDS = 40
SMALLEST_SHARE = 1 / 4  # Of the whole change. A smaller step is not named as its cause.
# The logarithm of the odds that end a halving: if a wrong one can be undone, and if it cannot.
DECISIVE_SCORE, FINAL_SCORE = 4.5, 7.0

_TRIM = 0.2  # Of the differences, at each side.
_SAME_WITHIN = 0.05  # Ends are the same only if a change of this size is ruled out.
_MAX_ROUND_SCORE = 2.5  # So that no outlier decides alone.
_PRIOR_ROUNDS = 8  # The weight of the noise that is already known, against a halving's own.

Answer = Literal["yes", "no"] | None  # None asks for more runs.


class Scale(NamedTuple):
    """Makes differences relative: by logarithms, or by a unit if some number is not positive."""

    unit: float | None = None

    @classmethod
    def of(cls, values: Collection[float]) -> Scale:
        if all(value > 0 for value in values):
            return cls()
        return cls(statistics.median_high([abs(value) for value in values if value] or [1.0]))

    def __call__(self, value: float) -> float:
        return value / self.unit if self.unit else math.log(max(value, sys.float_info.min))

    def in_user_terms(self, difference: float) -> float:
        """Return a difference as a ratio, or with a unit, as a plain difference."""
        return difference * self.unit if self.unit else math.exp(min(difference, 700))

    def describe(self, difference: float) -> str:
        plain = self.in_user_terms(difference)
        if self.unit:
            return f"{plain:+.3g}"
        percent = 100 * (plain - 1)
        return f"{percent:+.1f}%" if abs(percent) >= 0.1 else f"{percent:+.2g}%"


class Estimate(NamedTuple):
    """The typical difference between two builds."""

    size: float
    error: float  # Its standard error.
    rounds: int
    borrowed: int = 0  # The degrees of freedom that other rounds add to the error.

    @classmethod
    def of(cls, differences: Sequence[float]) -> Estimate:
        """Take the trimmed mean, with Yuen's standard error. Outliers move neither."""
        ordered, rounds = sorted(differences), len(differences)
        cut = int(rounds * _TRIM)
        kept = ordered[cut : rounds - cut]
        if ordered[0] == ordered[-1]:
            return cls(ordered[0], 0.0, rounds)
        if kept[0] == kept[-1]:
            # A rounded number hides noise that is smaller than its last digit.
            digit = min(abs(one - kept[0]) for one in ordered if one != kept[0])
            return cls(kept[0], digit / 2 / math.sqrt(rounds), rounds)
        winsorized = [kept[0]] * cut + kept + [kept[-1]] * cut
        mean = sum(winsorized) / rounds
        spread = math.hypot(*(one - mean for one in winsorized))
        return cls(sum(kept) / len(kept), spread / math.sqrt(len(kept) * (len(kept) - 1)), rounds)

    @property
    def noise(self) -> float:
        """The spread of a single difference."""
        return self.error * math.sqrt(self.rounds)

    @property
    def freedom(self) -> int:
        return self.rounds - 2 * int(self.rounds * _TRIM) - 1 + self.borrowed

    def knowing_noise_of(self, other: Estimate) -> Estimate:
        """Let earlier rounds vouch for the noise. They can widen the error, but not narrow it."""
        borrowed = min(other.freedom, _PRIOR_ROUNDS)
        squares = borrowed * other.noise**2 + self.freedom * self.noise**2
        pooled = math.sqrt(squares / max(1, borrowed + self.freedom) / self.rounds)
        return self._replace(error=max(self.error, pooled), borrowed=borrowed)

    def margin(self, z: float) -> float:
        """Return the half-width of the interval that is as sure as `z` normal deviations."""
        freedom = max(2, self.freedom)
        # A close approximation of the quantile of Student's t.
        exponent = z * z * (freedom - 1.5) / (freedom - 1) ** 2
        return self.error * math.sqrt(freedom * math.expm1(exponent))

    def interval(self, z: float = 1.96) -> tuple[float, float]:
        return self.size - self.margin(z), self.size + self.margin(z)


def ends_differ(change: Estimate, smallest: float) -> Answer:
    """Tell whether the ends differ, by `smallest` at least."""
    size = abs(change.size)
    if size > change.margin(3.3) and size >= smallest:
        return "yes"
    is_nothing = size <= change.margin(2) or size < smallest
    is_tight = size + change.margin(2.5) < _SAME_WITHIN
    return "no" if is_nothing and is_tight and change.rounds > LOOKS[0] else None


def holds_step(step: Estimate, whole: Estimate) -> Answer:
    """Tell whether a step is real, and makes enough of a whole change to be named."""
    step, full = step.knowing_noise_of(whole), abs(whole.size)
    size = step.size * math.copysign(1, whole.size)
    if size - step.margin(3) > full / 20 and size >= full * SMALLEST_SHARE:
        return "yes"
    return "no" if size + step.margin(2) < full * 0.4 and size < full * SMALLEST_SHARE else None


def leaves_a_rest(step: Estimate, whole: Estimate, z: float) -> bool:
    """Tell whether a step falls short of the whole change, by more than chance would explain."""
    gap = abs(whole.size) - abs(step.size)
    return gap > max(0.1 * abs(whole.size), math.hypot(step.margin(z), whole.margin(z)))


def nearer_side(
    rounds: Sequence[tuple[float, float, float]], whole: Estimate, decisive: float
) -> Literal["good", "bad"] | None:
    """Say which neighbour the middle build is like, from rounds of good, middle and bad.

    This is a sequential test of the likelihood ratio. None asks for another round.
    """
    if not rounds:
        return None
    direction, full = math.copysign(1, whole.size), abs(whole.size)
    span = Estimate.of([direction * (bad - good) for good, _, bad in rounds])
    # The machine may have become noisier since, and the range may hold only part of the change.
    own = len(rounds) - 1
    variance = (_PRIOR_ROUNDS * whole.noise**2 + own * span.noise**2) / (_PRIOR_ROUNDS + own)
    noise = max(math.sqrt(variance), full / 20)
    step = min(full, max(full * SMALLEST_SHARE, span.size + 2 * noise / math.sqrt(len(rounds))))
    limit = min(_MAX_ROUND_SCORE, (step / 2 + noise) * step / (0.75 * noise**2))
    score = 0.0
    for good, middle, bad in rounds:
        offset = direction * (middle - (good + bad) / 2)
        score += max(-limit, min(limit, step * offset / (0.75 * noise**2)))
    if abs(score) < decisive and len(rounds) < MAX_HALVING_ROUNDS:
        return None
    return "bad" if score > 0 else "good"


def likely_runs(whole: Estimate, halvings: int) -> int:
    """Forecast the runs of so many halvings and a confirmation, with each first run."""
    if not whole.error:
        return halvings + 2 * (EXACT_ROUNDS + 1)
    noisiness = (whole.noise / whole.size) ** 2
    rounds = min(MAX_HALVING_ROUNDS, 2 + 1.5 * DECISIVE_SCORE * noisiness)
    pairs = min(LOOKS[-1], LOOKS[0] + 15 * noisiness)
    return round(halvings * (3 * rounds + 1) + 2 * (pairs + 1))
