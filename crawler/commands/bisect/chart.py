"""A chart of each tested build's runs, in characters."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from statistics import median

from crawler.commands.bisect.search import Build, Step
from crawler.model.text import align

_WIDTH = 36
_BLOCKS, _ASCII = "▁▂▃▄▅▆▇█", ".:+#"  # From few runs to many.


def chart_of_numbers(
    steps: Mapping[Build, Step], show: Callable[[float], str], encoding: str
) -> list[str]:
    """Draw a histogram of each build's numbers, all on one axis."""
    numbers = {
        build: sorted(values)
        for build, step in steps.items()
        if (values := [one.value for one in step.samples if one.value is not None])
    }
    if not numbers:
        return []
    # Outliers would squeeze the step into one column, so each build's outer fifths may fall off.
    low = min(values[len(values) // 5] for values in numbers.values())
    high = max(values[~(len(values) // 5)] for values in numbers.values())
    margin = (high - low) / 4
    low = max(low - margin, min(values[0] for values in numbers.values()))
    high = min(high + margin, max(values[-1] for values in numbers.values()))
    left, right = show(low), show(high)
    rows = [("BUILD", "", "RUNS", "MEDIAN", f" {left} {right:>{max(0, _WIDTH - len(left) - 1)}}")]
    for build, values in numbers.items():
        histogram = _histogram(values, low, high, _marks(encoding))
        runs = f"{len(values):>4}"
        rows.append((build, steps[build].adjective, runs, show(median(values)), histogram))
    return align(rows)


def chart_of_failures(steps: Mapping[Build, Step], encoding: str) -> list[str]:
    """Draw a bar for the share of each build's runs that failed."""
    rows = [("BUILD", "", "RUNS", "FAILED", f" 0%{'100%':>{_WIDTH - 2}}")]
    for build, step in steps.items():
        if runs := len(step.samples):
            failed = sum(sample.code != 0 for sample in step.samples)
            bar = _marks(encoding)[-1] * math.ceil(_WIDTH * failed / runs)
            rows.append((build, step.adjective, f"{runs:>4}", f"{failed:>6}", f"|{bar:{_WIDTH}}|"))
    return align(rows)


def _histogram(values: Sequence[float], low: float, high: float, marks: str) -> str:
    """Draw values between two borders. A border becomes an arrow if some lie beyond it."""
    columns = Counter(
        round((value - low) / (high - low or 1) * (_WIDTH - 1))
        for value in values
        if low <= value <= high
    )
    most = max(columns.values(), default=1)
    heights = (math.ceil(len(marks) * columns[column] / most) for column in range(_WIDTH))
    body = "".join(f" {marks}"[height] for height in heights)
    return ("<" if min(values) < low else "|") + body + (">" if max(values) > high else "|")


def _marks(encoding: str) -> str:
    return _ASCII if b"?" in _BLOCKS.encode(encoding, "replace") else _BLOCKS
