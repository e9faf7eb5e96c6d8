"""The part of a bisection's report that is about the measured number."""

from __future__ import annotations

from dataclasses import dataclass, replace

from crawler.commands.bisect.measure.change import MeasuredChange
from crawler.commands.bisect.state import State
from crawler.model.text import align, count

_SUBJECTS = {"time": "wall time", "memory": "peak memory", "output": "the last number printed"}


@dataclass(frozen=True)
class MeasureReport:
    """How large the step is. `change` is None if fresh runs did not confirm it."""

    state: State
    change: MeasuredChange | None
    find_fix: bool  # Of the stage that was searched.

    def as_json(self) -> dict[str, object]:
        """Return the fields that it adds to the report of the builds."""
        change, names = self.change, ("good", "bad", "before", "after", "ratio")
        numbers = {name: change and getattr(change, name) for name in names}
        details = change and {
            "interval": change.interval,
            "share": change.share,
            "rest": self._commands_for_rest(),
        }
        return {"measure": numbers | {"runs": self.state.runs}, "measure_details": details}

    def as_lines(self) -> list[str]:
        subject = _SUBJECTS[self.state.config.measure or "output"]
        rows = [("Measured", f"{subject}, in {count(self.state.runs, 'run')}")]
        if not (change := self.change):
            return align(rows)
        step = f"{self.show(change.before)} to {self.show(change.after)}"
        rows += [
            ("Ends", f"{self.show(change.good)} when good, {self.show(change.bad)} when bad"),
            ("Step", f"{step}: {self._size(change)}"),
        ]
        if not (commands := self._commands_for_rest()):
            return align(rows)
        return [
            *align(rows),
            "",
            f"This step explains about {change.share:.0%} of the change. To find the rest:",
            *commands,
        ]

    def show(self, value: float) -> str:
        """Write a measured number with its unit."""
        match self.state.config.measure:
            case "time":
                return f"{value:,.3f} s" if abs(value) >= 1 else f"{value * 1000:.1f} ms"
            case "memory":
                return f"{value / 1e6:,.1f} MB"
        number = f"{value:,.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.6g}"
        return f"{number} {self.state.unit}".rstrip()

    def _size(self, change: MeasuredChange) -> str:
        figures = change.ratio or change.after - change.before, *change.interval
        if change.ratio is None:
            size, low, high = ("+" * (one > 0) + self.show(one) for one in figures)
        else:
            size, low, high = (_as_percent(one - 1) for one in figures)
        return size if low == high else f"{size} (95% interval {low} to {high})"

    def _commands_for_rest(self) -> list[str]:
        return [
            replace(self.state.config, good=good, bad=bad, find_fix=self.find_fix).command_line()
            for good, bad in (self.change.rest if self.change else ())
        ]


def _as_percent(change: float) -> str:
    return f"{change:+,.1%}" if abs(change) >= 0.001 else f"{100 * change:+.2g}%"
