"""What a finished bisection found, ready to paste into a bug report."""

from __future__ import annotations

import datetime as dt
import shlex
from dataclasses import dataclass

from crawler.catalog.commits import Commits, commits_of
from crawler.commands.bisect.nightlies import Nightlies, build_of, day_of
from crawler.commands.bisect.search import Build, Search, Unconfirmed
from crawler.commands.bisect.state import State
from crawler.model.builds import Nightly
from crawler.model.days import each_day
from crawler.model.sets import PinChange
from crawler.model.text import align, printable
from crawler.resolver.diff import changes_between, describe_change
from crawler.resolver.resolver import Resolver
from crawler.resolver.unresolvable import Unresolvable, reason_of, require

_COMPARE = "https://github.com/pytorch/pytorch/compare/{}...{}"


@dataclass(frozen=True)
class Side:
    """One of the two days that the change lies between."""

    day: dt.date
    version: str
    commits: Commits


class BisectReport:
    """The two nightlies that the change lies between, and how sure that is."""

    def __init__(
        self,
        state: State,
        search: Search,
        nightlies: Nightlies,
        unconfirmed: Unconfirmed | None = None,
    ) -> None:
        self._state, self._unconfirmed = state, unconfirmed
        self._is_fix, resolver = search.find_fix, nightlies.resolver
        before, *_, after = search.bracket()
        self._old, self._new = _side(state, nightlies, before), _side(state, nightlies, after)
        self._failure = state.steps.get(before if self._is_fix else after)
        self._skipped: dict[dt.date, str] = {}
        for day in each_day(self._old.day, self._new.day)[1:-1]:
            outcome = resolver.on(day)
            if step := state.steps.get(build_of(day)):
                self._skipped[day] = step.reason or "skipped"
            # A day on which torch was not built cannot be the first to show the change.
            elif isinstance(outcome, Unresolvable) and outcome.obstacle != "none":
                self._skipped[day] = reason_of(outcome)
        self._pins = _changed_pins(resolver, self._old.day, self._new.day)

    def as_json(self) -> dict[str, object]:
        old, new = self._old, self._new
        ends = ("last_bad", "first_good") if self._is_fix else ("last_good", "first_bad")
        return {
            **dict.fromkeys(("last_good", "first_bad", "last_bad", "first_good")),
            **dict(zip(ends, (old.day, new.day), strict=True)),
            "skipped": list(self._skipped),
            "certain": not self._doubts(),
            "doubts": self._doubts(),
            "versions": {"before": old.version, "after": new.version},
            "pins": self._pins and [change._asdict() for change in self._pins],
            "commits": {"before": old.commits._asdict(), "after": new.commits._asdict()},
            "compare_url": self._compare_url(),
            "git_bisect": self._git_bisect(),
            "steps": [
                {"date": build, "verdict": step.verdict, "reason": step.reason}
                | ({"cause": step.cause} if step.cause else {})
                for build, step in self._state.steps.items()
            ],
            "logs": self._state.folder,
        }

    def as_lines(self) -> list[str]:
        config = self._state.config.redacted()
        labels = ("Last bad", "First good") if self._is_fix else ("Last good", "First bad")
        sides = zip(labels, (self._old, self._new), strict=True)
        failure = self._failure
        lines = align(
            [
                *((label, f"{side.day}  torch {side.version}") for label, side in sides),
                *(("Skipped", f"{day}  {reason}") for day, reason in self._skipped.items()),
                *([("Failure", failure.reason)] if failure and failure.reason else []),
                ("Target", str(config.target)),
                *([("Command", shlex.join(config.command))] if config.command else []),
            ]
        )
        if doubts := self._doubts():
            lines += ["", "This is not certain.", *doubts]
        else:
            lines += ["", "Both days were installed and run again, with the same verdicts."]
        if self._pins:
            lines += ["", "Pins that changed:", *align(list(map(describe_change, self._pins)))]
        else:
            lines += ["", "The pins are not known." if self._pins is None else "No pin changed."]
        return [printable(line) for line in (*lines, "", *self._commit_lines())]

    def _doubts(self) -> list[str]:
        """Say why the answer is not certain, in a sentence each."""
        doubts = []
        if not self._state.config.command:
            doubts.append("The verdicts were given by hand, and no day was run again.")
        if self._unconfirmed:
            doubts.append(_describe(self._unconfirmed))
        if self._skipped:
            doubts.append(f"The change may have come on {self._new.day} or on any skipped day.")
        steps = (self._state.steps.get(build_of(day)) for day in self._skipped)
        if any(step and step.fails_otherwise for step in steps):
            doubts.append(
                "There may be two faults, as a skipped day fails in another way."
                " --fails-with REGEX says which one to look for, and --fails-with '' takes both."
            )
        return doubts

    def _commit_lines(self) -> list[str]:
        old, new = self._old.commits, self._new.commits
        rows = [
            (str(side.day), side.commits.nightly or "not known", side.commits.main or "not known")
            for side in (self._old, self._new)
        ]
        lines = align([("COMMITS", "NIGHTLY BRANCH", "MAIN"), *rows])
        lines += filter(None, (self._compare_url(), self._git_bisect()))
        if not (old.main and new.main):
            known = (
                "Only nightly-branch commits are known"
                if old.nightly and new.nightly
                else "Not all commits are known"
            )
            lines.append(
                f"{known}, and git bisect needs main's. They are in those commits' titles: run"
                " `torch-nightlies commits --repo PATH` on a PyTorch clone, then this again."
            )
        elif old.main == new.main:
            lines.append("Both were cut from one commit of main: suspect the pins or the build.")
        return lines

    def _compare_url(self) -> str | None:
        old, new = self._old.commits, self._new.commits
        start, end = (old.main, new.main) if old.main and new.main else (old.nightly, new.nightly)
        return _COMPARE.format(start, end) if start and end and start != end else None

    def _git_bisect(self) -> str | None:
        old, new = self._old.commits.main, self._new.commits.main
        terms = " --term-old=broken --term-new=fixed" if self._is_fix else ""
        return f"git bisect start{terms} {new} {old}" if old and new and old != new else None


def _describe(unconfirmed: Unconfirmed) -> str:
    build, first, again = unconfirmed
    if not again.samples:
        return f"{build} could not be tested again: {again.reason}."
    return (
        f"A verdict did not repeat: {build} was {first}, and then {again}, so others may be wrong"
        " too. For a failure that shows only in some runs, use --repeat, or raise it."
    )


def _side(state: State, nightlies: Nightlies, build: Build) -> Side:
    torch, *_ = nightlies.resolution(build).wheels
    reader, day = nightlies.resolver.evidence.reader, day_of(build)
    return Side(day, torch.version, commits_of(reader, day, state.commits.get(build)))


def _changed_pins(resolver: Resolver, old: dt.date, new: dt.date) -> list[PinChange] | None:
    """List the pins that changed, except among the nightlies, where they move every day."""
    before, after = (
        {
            record.wheel.package: record
            for record in require(resolver.explained(Nightly(day))).records
        }
        for day in (old, new)
    )
    changes = []
    for package in resolver.packages:
        moved = changes_between(resolver.candidates, before[package], after[package])
        if moved is None and package == "torch":
            return None
        changes += moved or []
    return [change for change in changes if change.dependency not in resolver.packages]
