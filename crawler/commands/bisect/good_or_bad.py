"""From the runs on one build to its verdict. Pure."""

from __future__ import annotations

import re
import signal
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from crawler.commands.bisect.search import Verdict

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_HEADER = "Traceback (most recent call last):"
_FRAME = re.compile(r'  File "')
_EXCEPTION = re.compile(r"([A-Za-z_][\w.<>]*)(?::|$)")
# pytest prints no header. It marks the exception's lines with E.
_PYTEST_EXCEPTION = re.compile(r"E +(?:(assert )|((?:\w+\.)*[A-Z]\w*)(?::|$))")
# A launcher raises these whatever its child died of.
_CHILD_FAILED = ("ChildFailedError", "CalledProcessError")
SKIP_CODE = 125


class Outcome(NamedTuple):
    code: int | None  # Minus the signal's number if one ended it, and None after a timeout.
    exception: str | None = None  # The type in the last traceback of a run that failed.
    matched: bool = False  # Whether it printed what --fails-with asks for.

    def __str__(self) -> str:
        if self.code is None:
            return "it timed out"
        ending = f"exit {self.code}" if self.code >= 0 else f"signal {-self.code}"
        with suppress(ValueError):
            ending = signal.Signals(-self.code).name
        return f"{ending}, {self.exception}" if self.exception else ending


def outcome_of(code: int | None, output: str, fails_with: str | None = None) -> Outcome:
    if code == 0:
        return Outcome(0)
    output = _COLOUR.sub("", output).replace("\r\n", "\n")
    matched = fails_with is not None and re.search(fails_with, output, re.MULTILINE) is not None
    # After a timeout, a traceback tells only how the command took our SIGTERM.
    return Outcome(code, None if code is None else last_exception(output), matched)


def last_exception(output: str) -> str | None:
    """The type of the exception in the last traceback, without its module, which may move."""
    types = [name.rpartition(".")[2] for name in _exceptions(output.split("\n"))]
    causes = [name for name in types if name not in _CHILD_FAILED] or types
    return causes[-1] if causes else None


def _exceptions(lines: list[str]) -> Iterator[str]:
    in_traceback = False
    margin = None  # The width of a prefix on each of its lines, such as `[rank0]: `.
    for previous, line in pairwise(("", *lines)):
        if _HEADER in line:
            # Python prints ignored exceptions as it shuts down, after the failure itself.
            in_traceback, margin = "Exception ignored " not in previous, None
        elif in_traceback and margin is None:
            # Not from the header, which may follow an unfinished line such as a progress bar.
            margin = frame.start() if (frame := _FRAME.search(line)) else None
        elif in_traceback:
            if found := _EXCEPTION.match(line[margin:]):
                in_traceback = False
                yield found[1]
        elif not previous.startswith("E ") and (found := _PYTEST_EXCEPTION.match(line)):
            yield "AssertionError" if found[1] else found[2]


@dataclass(frozen=True)
class Step:
    """A build's verdict, and what it rests on."""

    verdict: Verdict
    reason: str = ""
    cause: str = ""  # What the installer or the setup command said, if it failed.
    runs: tuple[Outcome, ...] = ()  # Empty if it did not install, or a person judged it.
    fails_otherwise: bool = False  # It is a skip because its failure is not the one sought.

    @property
    def adjective(self) -> str:
        return "skipped" if self.verdict == "skip" else self.verdict

    def __str__(self) -> str:
        return f"{self.adjective} ({self.reason})" if self.reason else self.adjective


@dataclass(frozen=True)
class FailureJudge:
    """Calls a build bad if the command fails on it as it does on the bad end."""

    repeat: int = 1
    fails_with: str | None = None
    on_timeout: Verdict | None = None  # With None, a timeout is a failure like any other.

    def needs_another_run(self, runs: Sequence[Outcome], bad_end: Step | None) -> bool:
        """One bad run shows that a flaky fault is there."""
        return len(runs) < self.repeat and (not runs or self.step(runs, bad_end).verdict != "bad")

    def step(self, runs: Sequence[Outcome], bad_end: Step | None) -> Step:
        """Judge the runs. Until the bad end is known to fail, any failure is bad."""
        sought = bad_end.runs[-1] if bad_end and bad_end.verdict == "bad" else None
        steps = [self._step_of(run, sought) for run in runs]
        worst = max(steps, key=lambda step: ("good", "skip", "bad").index(step.verdict))
        return replace(worst, runs=tuple(runs))

    def _step_of(self, run: Outcome, sought: Outcome | None) -> Step:
        if run.code == 0:
            return Step("good")
        if run.code == SKIP_CODE:
            return Step("skip", str(run))
        if run.code is None and self.on_timeout:
            return Step(self.on_timeout, str(run))
        if self.fails_with is not None:
            difference = "" if run.matched else f"it did not print {self.fails_with!r}"
        else:
            difference = "" if sought in (None, run) else f"on the bad end: {sought}"
        if difference:
            return Step("skip", f"{run}; {difference}", fails_otherwise=True)
        return Step("bad", str(run))
