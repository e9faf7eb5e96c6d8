"""What one run of the command showed, read from its exit code and its output."""

from __future__ import annotations

import hashlib
import re
import signal
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Literal, NamedTuple

Measure = Literal["time", "memory", "output"]  # In seconds, in bytes, and as printed.

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_HEADER = "Traceback (most recent call last):"
_FRAME = re.compile(r'  File "')
_EXCEPTION = re.compile(r"([A-Za-z_][\w.<>]*)(?::|$)")
# pytest prints no header. It marks the exception's lines with E.
_PYTEST_EXCEPTION = re.compile(r"E +(?:(assert )|((?:\w+\.)*[A-Z]\w*)(?::|$))")
# A launcher raises these whatever its child died of.
_CHILD_FAILED = ("ChildFailedError", "CalledProcessError")
_VALUES = {"nan", "inf", "True", "False"}


class Sample(NamedTuple):
    """How one run of the command ended."""

    code: int | None  # Minus the signal's number if one ended it, and None after a timeout.
    exception: str | None = None  # The type in the last traceback of a run that failed.
    matched: bool = False  # Whether it printed what --fails-with asks for.
    wording: str = ""  # A digest of the words in the exception's first line.
    value: float | None = None  # What --measure found in a run that succeeded. It is finite.
    seconds: float = 0.0  # The command's wall time.
    problem: str = ""  # Why a run that succeeded has no value.

    @property
    def failure(self) -> tuple[int | None, str | None]:
        """What two runs have in common if they failed alike."""
        return self.code, self.exception

    def __str__(self) -> str:
        if self.code is None:
            return "it timed out"
        if self.problem:
            return self.problem
        ending = f"exit {self.code}" if self.code >= 0 else f"signal {-self.code}"
        with suppress(ValueError):
            ending = signal.Signals(-self.code).name
        return f"{ending}, {self.exception}" if self.exception else ending


def sample_of(code: int | None, output: str, fails_with: str | None = None) -> Sample:
    """Make a sample from a run's exit code and output."""
    if code == 0:
        return Sample(0)
    output = _COLOUR.sub("", output).replace("\r\n", "\n")
    matched = fails_with is not None and re.search(fails_with, output, re.MULTILINE) is not None
    # After a timeout, a traceback tells only how the command took our SIGTERM.
    if code is None or not (last := _last_exception(output)):
        return Sample(code, None, matched)
    exception, line = last
    return Sample(code, exception, matched, _wording_of(line))


def last_exception(output: str) -> str | None:
    """Return the last traceback's type of exception, without its module, which may move."""
    last = _last_exception(output)
    return last[0] if last else None


def _last_exception(output: str) -> tuple[str, str] | None:
    """Return the last exception's type, and the rest of its first line."""
    found = [(name.rpartition(".")[2], rest) for name, rest in _exceptions(output.split("\n"))]
    causes = [one for one in found if one[0] not in _CHILD_FAILED] or found
    return causes[-1] if causes else None


def _wording_of(message: str) -> str:
    """Hash a message's words, leaving out the numbers and paths that may differ in each run."""
    plain = (part for part in message.split() if "/" not in part and "\\" not in part)
    words = set(re.findall(r"\b[^\W\d]+\b", " ".join(plain))) - _VALUES
    return hashlib.sha256(" ".join(sorted(words)).encode()).hexdigest()[:12]


def _exceptions(lines: list[str]) -> Iterator[tuple[str, str]]:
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
                yield found[1], found.string[found.end() :]
        elif not previous.startswith("E ") and (found := _PYTEST_EXCEPTION.match(line)):
            yield "AssertionError" if found[1] else found[2], line[found.end() :]
