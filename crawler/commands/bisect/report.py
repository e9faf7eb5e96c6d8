"""What a finished bisection found, ready to paste into a bug report."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from crawler.catalog.commits import Commits, commits_of
from crawler.commands.bisect.builds import Builds, build_of, id_of
from crawler.commands.bisect.chart import chart_of_failures, chart_of_numbers
from crawler.commands.bisect.commit.report import OFFER, CommitReport
from crawler.commands.bisect.failure_search import Flakiness
from crawler.commands.bisect.measure.change import MeasuredChange
from crawler.commands.bisect.measure.report import MeasureReport
from crawler.commands.bisect.search import Build, Unconfirmed
from crawler.commands.bisect.stages import Answer
from crawler.commands.bisect.state import State
from crawler.model.builds import Nightly
from crawler.model.days import each_day
from crawler.model.sets import PinChange
from crawler.model.text import align, printable
from crawler.resolver.diff import changes_between, describe_change
from crawler.resolver.unresolvable import Unresolvable, reason_of

_COMPARE = "https://github.com/pytorch/pytorch/compare/{}...{}"


@dataclass(frozen=True)
class Side:
    """One of the two builds that the change lies between."""

    build: Build
    version: str
    commits: Commits  # A release has neither.
    is_release: bool = False
    release_commit: str | None = None

    @property
    def commit(self) -> str | None:
        """The commit that git can bisect from: main's, or the release branch's."""
        return self.release_commit or self.commits.main

    def commits_as_json(self) -> dict[str, str | None]:
        own = {"release": self.release_commit} if self.is_release else {}
        return self.commits._asdict() | own


class BisectReport:
    """The two builds that the change lies between, and how sure that is."""

    def __init__(
        self,
        state: State,
        answer: Answer,
        builds: Builds,
        commit: CommitReport | None = None,
        *,
        measured: MeasuredChange | None = None,
        flaky: Flakiness | None = None,
    ) -> None:
        self._flaky = flaky
        self._measure = (
            MeasureReport(state, measured, answer.search.find_fix) if state.config.measure else None
        )
        # The builds in their order, and then the mixes.
        order = dict.fromkeys((*builds.route.builds, *state.steps))
        self._tested = {build: state.steps[build] for build in order if build in state.steps}
        self._commit = commit
        self._state, self._stage, self._unconfirmed = state, answer.stage, answer.unconfirmed
        self._is_fix = answer.search.find_fix
        before, *_, after = bracket = answer.search.bracket()
        self._old, self._new = _side(state, builds, before), _side(state, builds, after)
        self._has_release = self._old.is_release or self._new.is_release
        self._noun = "build" if self._has_release else "day"
        self._failure = None if self._measure else state.steps.get(answer.bad)
        self._skipped = _skipped_in(state, builds, bracket)
        self._pins = _changed_pins(builds, before, after)

    def as_json(self) -> dict[str, object]:
        old, new = self._old, self._new
        ends = ("last_bad", "first_good") if self._is_fix else ("last_good", "first_bad")
        return {
            **dict.fromkeys(("last_good", "first_bad", "last_bad", "first_good")),
            **dict(zip(ends, (old.build, new.build), strict=True)),
            "branch": self._stage.branch,
            "note": self._note() or None,
            "skipped": list(self._skipped),
            "certain": not self._doubts(),
            "doubts": self._doubts(),
            "versions": {"before": old.version, "after": new.version},
            "pins": self._pins and [change._asdict() for change in self._pins],
            "commits": {"before": old.commits_as_json(), "after": new.commits_as_json()},
            "compare_url": self._compare_url(),
            "git_bisect": self._git_bisect(),
            "steps": [
                {"date": build, "verdict": step.verdict, "reason": step.reason}
                | ({"cause": step.cause} if step.cause else {})
                for build, step in self._state.steps.items()
            ],
            "logs": self._state.folder,
            "repeat": self._repeat(),
            "flaky": self._flaky and self._flaky.as_json(),
            **dict.fromkeys(("measure", "measure_details")),
            **(self._measure.as_json() if self._measure else {}),
            **(self._commit.as_json() if self._commit else {"commit": None, "commit_notes": []}),
        }

    def as_lines(self, encoding: str = "ascii") -> list[str]:
        config = self._state.config.redacted()
        labels = ("Last bad", "First good") if self._is_fix else ("Last good", "First bad")
        sides = zip(labels, (self._old, self._new), strict=True)
        failure = self._failure
        lines = align(
            [
                *((label, f"{side.build}  torch {side.version}") for label, side in sides),
                *(("Skipped", f"{day}  {reason}") for day, reason in self._skipped.items()),
                *([("Failure", failure.reason)] if failure and failure.reason else []),
                ("Target", str(config.target)),
                *([("Command", shlex.join(config.command))] if config.command else []),
                *([("Repeat", repeat)] if (repeat := self._repeat()) else []),
            ]
        )
        if self._measure:
            lines += ["", *self._measure.as_lines()]
            lines += ["", *chart_of_numbers(self._tested, self._measure.show, encoding)]
        if self._flaky:
            lines += ["", *self._flaky.as_lines(), "", *chart_of_failures(self._tested, encoding)]
        if note := self._note():
            lines += ["", note]
        if doubts := self._doubts():
            lines += ["", "This is not certain.", *doubts]
        else:
            lines += [
                "",
                f"Both {self._noun}s were installed and run again, with the same verdicts.",
            ]
        if self._pins:
            lines += ["", "Pins that changed:", *align(list(map(describe_change, self._pins)))]
        else:
            lines += ["", "The pins are not known." if self._pins is None else "No pin changed."]
        if not (self._commit and self._commit.between):
            lines += ["", *self._commit_lines()]
        if self._commit:
            lines += ["", *self._commit.as_lines()]
        elif config.command:
            lines += ["", OFFER]
        return list(map(printable, lines))

    def _repeat(self) -> str | None:
        config, options = self._state.config, ["--to-commit"] if self._commit else []
        return config.command_line(*options) if config.command else None

    def _note(self) -> str:
        """Say where the change is, unless it is simply on main."""
        if self._stage.reason or not self._has_release:
            return self._stage.reason
        return (
            f"No nightly between {self._old.build} and {self._new.build} could be tested for this"
            " target, so the change may be on main or on a release branch."
        )

    def _doubts(self) -> list[str]:
        """Say why the answer is not certain, in a sentence each."""
        doubts = []
        if not self._state.config.command:
            doubts.append(f"The verdicts were given by hand, and no {self._noun} was run again.")
        if self._unconfirmed:
            doubts.append(_describe(self._unconfirmed, is_measured=bool(self._measure)))
        if self._skipped:
            doubts.append(
                f"The change may have come on {self._new.build} or on any skipped {self._noun}."
            )
        steps = map(self._state.steps.get, self._skipped)
        if any(step and step.fails_otherwise for step in steps):
            doubts.append(
                f"There may be two faults, as a skipped {self._noun} fails in another way."
                " --fails-with REGEX says which one to look for, and --fails-with '' takes both."
            )
        return doubts

    def _commit_lines(self) -> list[str]:
        if self._has_release:
            known_commits = (
                (side.build, side.commit or side.commits.nightly or "not known")
                for side in (self._old, self._new)
            )
            table = align([("BUILD", "COMMIT"), *known_commits])
            return [*table, *filter(None, (self._compare_url(), self._git_bisect()))]
        old, new = self._old.commits, self._new.commits
        rows = [
            (side.build, side.commits.nightly or "not known", side.commits.main or "not known")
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
        start, end = self._old.commit, self._new.commit
        if not (start and end):
            start, end = self._old.commits.nightly, self._new.commits.nightly
        return _COMPARE.format(start, end) if start and end and start != end else None

    def _git_bisect(self) -> str | None:
        old, new = self._old.commit, self._new.commit
        terms = " --term-old=broken --term-new=fixed" if self._is_fix else ""
        return f"git bisect start{terms} {new} {old}" if old and new and old != new else None


def _describe(unconfirmed: Unconfirmed, *, is_measured: bool) -> str:
    build, first, again = unconfirmed
    if not again.samples:
        return f"{build} could not be tested again: {again.reason}."
    if is_measured:
        return f"The step did not show again in fresh runs: {build} was {first}, and then {again}."
    return (
        f"A verdict did not repeat: {build} was {first}, and then {again}, so others may be wrong"
        " too. The failure may depend on something besides the build, such as an earlier run."
    )


def _side(state: State, builds: Builds, build: Build) -> Side:
    torch, *_ = builds.resolution(build).wheels
    built_from = state.commits.get(build)
    if not isinstance(nightly := id_of(build), Nightly):
        return Side(build, torch.version, Commits(), True, built_from)
    reader = builds.resolver.evidence.reader
    return Side(build, torch.version, commits_of(reader, nightly.day, built_from))


def _skipped_in(state: State, builds: Builds, bracket: Sequence[Build]) -> dict[Build, str]:
    """Give the reason that each build inside the bracket, or day with no set, has no verdict."""
    skipped = {
        build: step.reason or "skipped"
        for build in bracket[1:-1]
        if (step := state.steps.get(build))
    }
    old, new = id_of(bracket[0]), id_of(bracket[-1])
    if not (isinstance(old, Nightly) and isinstance(new, Nightly)):
        return skipped
    for day in each_day(old.day, new.day)[1:-1]:
        outcome = builds.resolver.on(day)
        # A day on which torch was not built cannot be the first to show the change.
        if isinstance(outcome, Unresolvable) and outcome.obstacle != "none":
            skipped.setdefault(build_of(Nightly(day)), reason_of(outcome))
    return dict(sorted(skipped.items()))


def _changed_pins(builds: Builds, old: Build, new: Build) -> list[PinChange] | None:
    """List the pins that changed, except among the set's own packages, which always move."""
    resolver = builds.resolver
    before, after = (
        {record.wheel.package: record for record in builds.resolution(build).records}
        for build in (old, new)
    )
    changes = []
    for package in resolver.packages:
        moved = changes_between(resolver.candidates, before[package], after[package])
        if moved is None and package == "torch":
            return None
        changes += moved or []
    return [change for change in changes if change.dependency not in resolver.packages]
