"""What a bisection has learned, kept on disk so that it can resume."""

from __future__ import annotations

import datetime as dt
import hashlib
import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any, Self, get_args

from crawler.commands.bisect.good_or_bad import Outcome, Step
from crawler.commands.bisect.search import Verdict
from crawler.files import write_atomically
from crawler.model.days import Span
from crawler.model.errors import InputError
from crawler.model.selection import Selection
from crawler.model.selectors import parse_date, parse_selection
from crawler.model.target import Target, one_target
from crawler.model.text import redact

MANUAL = "bisect-by-hand"
FORMAT = 2  # Of the state file. The first had no number.
_FILE = "state.json"


@dataclass(frozen=True)
class BisectConfig:
    """The settings that a verdict depends on. With no command, a person gives the verdicts."""

    good: str
    bad: str
    variant: str
    python: str
    platform: str
    packages: list[str]
    command: list[str]
    requirements: str | None = None
    repeat: int = 1
    timeout: float | None = None
    on_timeout: Verdict | None = None
    fails_with: str | None = None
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
        return "good" if parse_date(self.good) < parse_date(self.bad) else "bad"

    @property
    def name(self) -> str:
        """The name of its folder."""
        if not self.command:
            return MANUAL
        digest = hashlib.sha256(json.dumps(asdict(self.redacted())).encode()).hexdigest()
        return "{}_{}_{}".format(*self.ends, digest[:8])

    def redacted(self) -> Self:
        """As it is saved, compared and shown: without the passwords of its URLs."""
        return replace(
            self,
            command=list(map(redact, self.command)),
            extras=list(map(redact, self.extras)),
            setup=self.setup and redact(self.setup),
            fails_with=self.fails_with and redact(self.fails_with),
        )


@dataclass
class Bisection:
    """A search and its verdicts. It touches nothing outside its own folder in the work folder."""

    folder: Path
    question: BisectConfig
    steps: dict[dt.date, Step] = field(default_factory=dict)
    commits: dict[dt.date, str | None] = field(default_factory=dict)  # torch's git_version.
    asked: dt.date | None = None  # The day that a person is testing.
    held: list[str] | None = None  # Versions of the other packages, fixed by the first install.
    files: dict[str, str] = field(default_factory=dict)  # Digests of those that the command names.

    @property
    def verdicts(self) -> dict[dt.date, Verdict]:
        return {day: step.verdict for day, step in self.steps.items()}

    def log_of(self, day: dt.date) -> Path:
        return self.folder / f"{day}.log"

    def forget_verdicts(self) -> None:
        self.steps.clear()
        self.held = None

    def save(self) -> None:
        saved = {
            "format": FORMAT,
            "question": asdict(self.question.redacted()),
            "steps": {str(day): asdict(step) for day, step in self.steps.items()},
            "commits": {str(day): commit for day, commit in self.commits.items()},
            "asked": self.asked and str(self.asked),
            "held": self.held,
            "files": self.files,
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
        advice = "--restart starts again, and keeps that file under another name"
        try:
            saved = json.loads(path.read_bytes())
            if saved.get("format") == FORMAT:
                return cls(
                    folder,
                    BisectConfig(**saved["question"]),
                    {parse_date(day): _step_from(step) for day, step in saved["steps"].items()},
                    {parse_date(day): commit for day, commit in saved["commits"].items()},
                    saved["asked"] and parse_date(saved["asked"]),
                    saved["held"],
                    dict(saved["files"]),
                )
            verdicts = [f"{day} {step['verdict']}" for day, step in saved["steps"].items()]
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is damaged ({error}); {advice}") from None
        raise InputError(
            f"{path} was saved by another version, which alone can go on from it."
            f" Its verdicts: {', '.join(verdicts) or 'none'}. {advice}"
        )


def keep_unreadable_state(folder: Path) -> Path | None:
    """Rename a state file that cannot be read, as it may hold a person's work or be their own."""
    with suppress(InputError):
        Bisection.load(folder)
        return None
    names = (folder / f"state.{number}.json" for number in count(1))
    return (folder / _FILE).rename(next(name for name in names if not name.exists()))


def folders_of_other_versions(work_dir: Path, ends: Span) -> list[Path]:
    """The searches between these ends whose state has another format."""
    folders = []
    for path in sorted(work_dir.glob(f"{ends.first}_{ends.last}_*/{_FILE}")):
        with suppress(OSError, ValueError, AttributeError):
            if json.loads(path.read_bytes()).get("format") != FORMAT:
                folders.append(path.parent)
    return folders


def _step_from(saved: dict[str, Any]) -> Step:
    if saved["verdict"] not in get_args(Verdict):
        raise ValueError("a verdict is not good, bad or skip")
    return Step(**{**saved, "runs": tuple(Outcome(*run) for run in saved["runs"])})
