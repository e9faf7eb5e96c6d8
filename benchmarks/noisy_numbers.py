"""How often `bisect --measure` is right on a simulated machine, and in how many runs."""

from benchmarks.report import report
from tests.support.noisy_numbers import ROWS

TRIALS = 1000


def number(_scratch):
    for name, row in ROWS.items():
        shares, runs, installs = row.simulate(TRIALS)
        outcomes = ", ".join(
            f"{share:.1%} {kind}" for kind, share in {"wrong": 0, **shares}.items()
        )
        figures = f"{outcomes}, in {runs:.0f} runs and {installs:.0f} installs"
        report(name, figures, row.is_met(shares, runs))
