"""How often `bisect --flaky` is right on a simulated machine, and in how many runs."""

from benchmarks.report import report
from tests.support.flaky_simulation import simulate

TRIALS = 1000
# The rates of bad and of good builds, and the target if there is one.
ROWS = {
    "Fails in 30% of runs": (
        0.3,
        0,
        lambda f: f.right >= 0.95 and f.wrong <= 0.01 and f.runs <= 90,
    ),
    "The same, and in 2% of good runs": (0.3, 0.02, lambda f: f.wrong <= 0.03),
    "Fails in 10% of runs": (0.1, 0, None),
    "All builds fail in 30% of runs": (0.3, 0.3, None),
}


def flaky(_scratch):
    for name, (bad_rate, good_rate, is_met) in ROWS.items():
        right, wrong, runs, installs = figures = simulate(bad_rate, good_rate, TRIALS)
        text = (
            f"{right:.1%} right, {wrong:.1%} wrong, in {runs:.1f} runs and {installs:.0f} installs"
        )
        report(name, text, is_met and is_met(figures))
