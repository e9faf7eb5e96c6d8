"""What a bisection has learned, kept on disk so that it can resume."""

from __future__ import annotations

import datetime as dt
import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self, get_args

from crawler.bisect.search import Verdict
from crawler.files import write_atomically
from crawler.formats.selectors import parse_date, parse_selection
from crawler.model.days import Span
from crawler.model.errors import InputError
from crawler.model.selection import Selection
from crawler.model.target import Target, one_target

MANUAL = "bisect-by-hand"
_FILE = "state.json"


@dataclass(frozen=True)
class Question:
    """Everything that a verdict depends on. With no command, a person gives the verdicts."""

    good: str
    bad: str
    variant: str
    python: str
    platform: str
    packages: list[str]
    command: list[str]
    requirements: str | None = None
    requirements_sha256: str | None = None
    repeat: int = 1
    timeout: float | None = None
    on_timeout: Verdict = "bad"
    extras: list[str] = field(default_factory=list)
    setup: str | None = None
    as_of_day: bool = False

    @property
    def target(self) -> Target:
        return one_target(
            parse_selection(variant=self.variant, python=self.python, platform=self.platform)
        )

    @property
    def ends(self) -> Span:
        return Span(*sorted(map(parse_date, (self.good, self.bad))))

    @property
    def selection(self) -> Selection:
        return self.target.selection(*self.packages).between(*self.ends)

    @property
    def old(self) -> Verdict:
        return "good" if self.good < self.bad else "bad"

    @property
    def name(self) -> str:
        if not self.command:
            return MANUAL
        # Searches that were saved without these fields keep their folders.
        optional = ("extras", "setup", "as_of_day")
        facts = {k: value for k, value in asdict(self).items() if value or k not in optional}
        digest = hashlib.sha256(json.dumps(facts).encode()).hexdigest()
        return "{}_{}_{}".format(*self.ends, digest[:8])


@dataclass(frozen=True)
class Step:
    verdict: Verdict
    reason: str = ""
    commit: str | None = None  # torch's git_version, as installed.
    cause: str = ""  # What the installer or the setup command said, if it failed.

    @property
    def adjective(self) -> str:
        return "skipped" if self.verdict == "skip" else self.verdict


@dataclass
class Bisection:
    """It has a folder of its own in the work folder, and touches nothing outside that."""

    folder: Path
    question: Question
    steps: dict[dt.date, Step] = field(default_factory=dict)
    asked: dt.date | None = None  # The day that a person is testing.
    held: list[str] | None = None  # Versions of the other packages, fixed by the first install.

    @property
    def verdicts(self) -> dict[dt.date, Verdict]:
        return {day: step.verdict for day, step in self.steps.items()}

    def log_of(self, day: dt.date) -> Path:
        return self.folder / f"{day}.log"

    def save(self) -> None:
        saved = {
            "question": asdict(self.question),
            "steps": {str(day): asdict(step) for day, step in self.steps.items()},
            "asked": self.asked and str(self.asked),
            "held": self.held,
        }
        write_atomically(self.folder / _FILE, json.dumps(saved, indent=2) + "\n")

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / _FILE).exists()

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        path = folder / _FILE
        if not path.exists():
            return None
        try:
            saved = json.loads(path.read_bytes())
            steps = {parse_date(day): Step(**step) for day, step in saved["steps"].items()}
            if any(step.verdict not in get_args(Verdict) for step in steps.values()):
                raise ValueError("a verdict is not good, bad or skip")
            asked = saved["asked"] and parse_date(saved["asked"])
            return cls(folder, Question(**saved["question"]), steps, asked, saved["held"])
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is damaged ({error}); start again with --restart") from None
