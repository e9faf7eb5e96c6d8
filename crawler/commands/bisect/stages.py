"""Searching across release branches: which builds hold the change, and then which two.

A release is not on main. It is on a branch that was cut from main, and then got cherry-picks. So
the change between two ends is on the newer one's branch, on main, or on the older one's branch.
The nightlies at each cut are tested to tell which. This module does no input or output.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from crawler.commands.bisect.search import (
    Build,
    Judge,
    Progress,
    Search,
    Unconfirmed,
    WrongEndsError,
    forget_skips_beside_answer,
    narrow,
)

JudgeFactory = Callable[[Search], Judge]


class Branch(NamedTuple):
    """The release branch of one end."""

    name: str
    releases: Sequence[Build]  # Lowest first. The last is the end.
    near_cut: Sequence[Build] = ()  # The nightlies of the days around its cut, oldest first.
    before_cut: Sequence[Build] = ()  # Those of them that are sure to be its ancestors.


class Route(NamedTuple):
    """The builds that may hold the change, in the order of their versions."""

    ends: tuple[Build, Build]  # The older, and the newer.
    builds: Sequence[Build]
    older: Branch | None = None  # None for an end that is a nightly.
    newer: Branch | None = None


class Stage(NamedTuple):
    """The builds that hold the change. Its direction may be the reverse of the ends'."""

    search: Search
    branch: str | None = None  # The release branch, if the change is on one.
    reason: str = ""  # Why these builds, for the user.


class Answer(NamedTuple):
    """A narrowed stage, and what stands against its two builds."""

    stage: Stage
    unconfirmed: Unconfirmed | None

    @property
    def search(self) -> Search:
        return self.stage.search

    @property
    def good(self) -> Build:
        return self.search.bracket()[-1 if self.search.find_fix else 0]

    @property
    def bad(self) -> Build:
        return self.search.bracket()[0 if self.search.find_fix else -1]


class StageProgress(Progress):
    """Also receives the choice of a stage."""

    def staged(self, stage: Stage) -> None:
        """Note that the search goes on among these builds."""


def find_change_in_stages(
    route: Route, ends: Search, judge_for: JudgeFactory, progress: StageProgress
) -> Answer:
    """Find two neighbouring builds that differ as the ends do, and confirm them.

    `ends` has the route's two ends, and any steps of an earlier invocation. Raises WrongEndsError.
    """
    planner = _Planner(route, ends, judge_for)

    def search_once(*, is_resumed: bool) -> Answer:
        stage = planner.choose_stage()
        judge = judge_for(stage.search)
        if is_resumed:
            forget_skips_beside_answer(stage.search, judge)
        progress.staged(stage)
        narrow(stage.search, judge)
        return Answer(stage, judge.confirm(stage.search))

    if is_resumed := bool(ends.steps):
        planner.forget_skips_near_cuts()
    answer = search_once(is_resumed=is_resumed)
    if is_resumed and (unconfirmed := answer.unconfirmed) and unconfirmed.again.samples:
        # Something that the command depends on may have changed, and the stage with it.
        ends.steps.clear()
        progress.contradicted(unconfirmed.build, unconfirmed.again)
        return search_once(is_resumed=False)
    return answer


@dataclass(frozen=True)
class _Planner:
    """Tests the ends, and the nightlies at their branches' cuts, to choose the stage."""

    route: Route
    ends: Search
    judge_for: JudgeFactory

    def forget_skips_near_cuts(self) -> None:
        judge, steps = self.judge_for(self.ends), self.ends.steps
        for branch in filter(None, (self.route.older, self.route.newer)):
            for build in branch.near_cut:
                step = steps.get(build)
                if step and step.verdict == "skip" and judge.should_retry(step):
                    del steps[build]

    def choose_stage(self) -> Stage:
        (first, last), builds, older, newer = self.route
        if not (older or newer):
            return Stage(self._search(builds))
        if older and newer and older.name == newer.name:
            releases = newer.releases[newer.releases.index(first) :]
            reason = f"Both ends are on the release branch {newer.name}, which has no nightlies."
            return Stage(self._search(releases), newer.name, reason)
        if not self.judge_for(self.ends).test_ends(self.ends):
            raise WrongEndsError(self.ends)
        before, after = ("bad", "good") if self.ends.find_fix else ("good", "bad")
        if newer:
            tested = self._test_until(after, newer.near_cut[::-1])
            if after in tested:
                last = tested[after]
            elif day := tested.get(before):
                reason = (
                    f"The nightly of {day}, from about when {newer.name} was cut, is {before}, but"
                    f" {last} is {after}. So the change is on that release branch, or in main's"
                    " last days before the cut."
                )
                return Stage(self._search([day, *newer.releases]), newer.name, reason)
        if older:
            tested = self._test_until(before, older.near_cut)
            if before in tested:
                first = tested[before]
            elif ancestors := [day for day in older.before_cut if self._verdict(day) == after]:
                day, change = ancestors[0], "fault" if self.ends.find_fix else "fix"
                reason = (
                    f"The nightly of {day}, from before {older.name} was cut, is already {after},"
                    f" but {first} is {before}. So that release branch has a {change} that"
                    f" {self.ends.ends[1]} lacks, and the search is for that {change}."
                )
                search = self._search([day, *older.releases], reverse=True)
                return Stage(search, older.name, reason)
        return self._on_main(first, last)

    def _on_main(self, first: Build, last: Build) -> Stage:
        builds, older = self.route.builds, self.route.older
        start, stop = builds.index(first), builds.index(last)
        if stop < start:  # The older end is a nightly from after the newer one's cut.
            change = "fault" if self.ends.find_fix else "fix"
            reason = (
                f"{first} is from after the branch of {self.ends.ends[1]} was cut, and may have a"
                f" {change} that the branch lacks. The search is for that {change}."
            )
            return Stage(self._search(builds[stop : start + 1], reverse=True), None, reason)
        aside = older.releases if older else ()
        between = [build for build in builds[start + 1 : stop] if build not in aside]
        return Stage(self._search([first, *between, last]))

    def _test_until(self, wanted: str, days: Sequence[Build]) -> dict[str, Build]:
        """Test the first and then the last of the days, passing over skips, until one is `wanted`.

        The day of a cut is not known, so a change in these days may or may not be in the release.
        Returns the day that last got each verdict.
        """
        tested = {}
        for order in (days, days[::-1]):
            for day in order:
                if (verdict := self._verdict(day)) != "skip":
                    tested[verdict] = day
                    break
            if wanted in tested:
                break
        return tested

    def _verdict(self, day: Build) -> str:
        """Judge a nightly against the ends, so that only the bad end's failure makes it bad."""
        first, last = self.ends.ends
        if day in self.ends.ends:
            return "good" if day == self.ends.good_end else "bad"
        search = self._search([first, day, last])
        narrow(search, self.judge_for(search))
        return search.steps[day].verdict

    def _search(self, builds: Sequence[Build], *, reverse: bool = False) -> Search:
        return Search(builds, self.ends.find_fix != reverse, self.ends.steps)
