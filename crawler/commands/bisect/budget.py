"""`--max-runs`: the cap on the runs of a search that chooses how often to run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from crawler.commands.bisect.samples import Sample
from crawler.commands.bisect.search import Build, RunOnce, Testbed
from crawler.commands.bisect.state import State
from crawler.model.errors import CannotTellError
from crawler.model.text import count


class RunsUsedUpError(Exception):
    """The search needs a run, and `--max-runs` allows no more."""


@dataclass(frozen=True)
class CappedTestbed:
    """A `Testbed` that counts another's runs in the state. Raises RunsUsedUpError at the cap."""

    testbed: Testbed
    state: State

    @contextmanager
    def prepare(self, build: Build) -> Iterator[RunOnce]:
        self._check()  # Before an install that no run could follow.
        with self.testbed.prepare(build) as run_once:

            def run_counted() -> Sample:
                self._check()
                sample = run_once()
                self.state.runs += 1
                return sample

            yield run_counted

    def _check(self) -> None:
        if self.state.runs >= self.state.config.max_runs:
            raise RunsUsedUpError


def explain_cap(state: State, left: Sequence[Build], more: str = "") -> CannotTellError:
    """Say which builds are left when the runs are used up, and how to go on."""
    return CannotTellError(
        f"Cannot tell: --max-runs {state.config.max_runs} is used up, after"
        f" {count(state.runs, 'run')}. The range that is left is {left[0]} to {left[-1]}.{more}"
        f" All runs are saved: add --max-runs {2 * state.runs} to go on from them."
    )
