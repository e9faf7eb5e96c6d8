"""A bisection that runs the command itself: it joins the nightlies, a testbed and a judge.

It also tells the user of each step, and saves it.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from crawler.commands.bisect.good_or_bad import ExitCodeJudge, FailureRule
from crawler.commands.bisect.named_files import digests_of
from crawler.commands.bisect.nightlies import Nightlies, open_nightlies, update_catalog
from crawler.commands.bisect.report import BisectReport
from crawler.commands.bisect.search import (
    Build,
    Judge,
    Progress,
    Search,
    Step,
    Testbed,
    Unconfirmed,
    WrongEndsError,
    find_change,
)
from crawler.commands.bisect.state import BisectConfig, State, open_state
from crawler.commands.bisect.testbed import InstallingTestbed, scratch_folder
from crawler.crawl.wheel_facts import download_size
from crawler.environment.processes import unwinding_on_termination
from crawler.install.request import ExtraRequirements
from crawler.install.sets import ResolvedSet, optional_companions_for, resolved_set_of
from crawler.model import log
from crawler.model.errors import CannotTellError, CrawlerError, NotFoundError
from crawler.model.settings import Settings
from crawler.model.text import count, describe_size
from crawler.resolver.resolution import warnings_of
from crawler.workers import run_until_stopped

_SIDES = 2  # Of the answer. Each is installed once more.


def bisect_automatically(
    settings: Settings,
    config: BisectConfig,
    extra: ExtraRequirements,
    work_dir: Path,
    *,
    restart: bool,
    installer: str | None,
) -> BisectReport:
    """Search the nightlies between the ends, resuming from saved steps that still hold."""
    companions = optional_companions_for(extra)
    update_catalog(settings, config, companions)
    with (
        open_state(work_dir, config, restart=restart) as state,
        open_nightlies(settings, config) as nightlies,
        unwinding_on_termination(),
        scratch_folder(state.folder) as scratch,
    ):

        def set_of(build: Build) -> ResolvedSet:
            return resolved_set_of(nightlies.resolver, nightlies.resolution(build), companions)

        pinned = nightlies.exactly_pinned()
        testbed = InstallingTestbed(settings, state, extra, installer, set_of, pinned, scratch)
        search = Search(nightlies.builds, config.find_fix, state.steps)
        progress = SavingProgress(state, search, nightlies, _words_naming_files(config, extra))
        progress.forget_stale_verdicts()
        progress.announce(settings)
        unconfirmed = _find_change(state, search, _judge_for(config, testbed, progress), progress)
        return BisectReport(state, search, nightlies, unconfirmed)


def _judge_for(config: BisectConfig, testbed: Testbed, progress: Progress) -> Judge:
    rule = FailureRule(config.repeat, config.fails_with, config.on_timeout)
    return ExitCodeJudge(rule, testbed, progress)


def _words_naming_files(config: BisectConfig, extra: ExtraRequirements) -> list[str]:
    # A requirement that is only a name means no folder of that name.
    paths = (line.text for line in extra.lines if re.search(r"[./\\]", line.text))
    return [*config.command, config.setup or "", *extra.files, *paths]


def _find_change(
    state: State, search: Search, judge: Judge, progress: SavingProgress
) -> Unconfirmed | None:
    """Run the search, and save its state however it ends."""
    try:
        return find_change(search, judge, progress)
    except WrongEndsError:
        error = _explain_wrong_ends(state, search)
        # The usual cause is a fault in the command, so its verdicts must not outlive the fix.
        state.forget_verdicts()
        raise error from None
    finally:
        progress.save()


def _explain_wrong_ends(state: State, search: Search) -> CrawlerError:
    older, newer = ends = search.ends
    for end, inner in zip(ends, (search.builds[1], search.builds[-2]), strict=True):
        if (step := search.steps[end]).verdict == "skip":
            other = f" The next day with a set is {inner}." if inner not in ends else ""
            return CannotTellError(
                f"Cannot tell: the end {end} could not be tested ({step.reason})."
                f" See {state.log_of(end)}.{other}"
            )
    first, last = (search.steps[end].verdict for end in ends)
    if first == last:
        advice = " If it fails only in some runs, use --repeat." if first == "good" else ""
        return NotFoundError(
            f"The ends do not differ: {older} and {newer} are both {first}.{advice}"
        )
    advice = "drop" if search.find_fix else "add"
    return NotFoundError(
        f"The ends are the other way round: {older} is {first},"
        f" and {newer} is {last}. Swap --good and --bad, and {advice} --find-fix."
    )


@dataclass(frozen=True)
class SavingProgress(Progress):
    """Tells the user of each step, and saves it with digests of the files that `words` name."""

    state: State
    search: Search
    nightlies: Nightlies
    words: list[str]

    def forget_stale_verdicts(self) -> None:
        """Drop the saved verdicts if a file that they depend on has changed."""
        differences = self.state.digests.items() ^ self._digests().items()
        changed = sorted({path for path, _ in differences})
        if changed and self.state.steps:
            others = f" and {count(len(changed) - 1, 'other')} have" if changed[1:] else " has"
            log.progress(f"{changed[0]}{others} changed, so the saved verdicts are dropped.")
            self.state.forget_verdicts()

    def announce(self, settings: Settings) -> None:
        """Say how many steps are left, and how much they download."""
        if done := len(self.state.steps):
            log.progress(f"Resuming with {count(done, 'saved verdict')}; --restart forgets them.")
        builds, steps = self.search.builds, self._steps_left()
        typical = self.nightlies.resolution(builds[len(builds) // 2])
        size = run_until_stopped(download_size(settings, typical.records))
        days = count(len(builds), "day")
        log.progress(f"{days} to search, with about {count(steps, 'step')} left.")
        if size is None:
            log.progress("The download size is not known.")
        else:
            log.progress(
                f"That downloads about {describe_size(size * steps)} of nightlies"
                f" ({describe_size(size)} a step), plus their dependencies."
            )

    def save(self) -> None:
        # Taken afresh, so that what the command itself writes does not count as an edit. An edit
        # that is made during the search is caught when the answer is confirmed.
        self.state.digests = self._digests()
        self.state.save()

    def testing(self, build: Build) -> None:
        log.progress(f"Testing {build}; about {count(self._steps_left(), 'step')} left.")
        log.progress(*warnings_of(self.nightlies.resolution(build)))

    def tested(self, build: Build, step: Step) -> None:
        self.save()
        why = f" ({step.reason}; see {self.state.log_of(build)})" if step.reason else ""
        log.progress(f"{build} is {step.adjective}{why}.")
        log.progress(*step.cause.splitlines())

    def confirming(self, build: Build) -> None:
        log.progress(f"Testing {build} again, to confirm the answer.")

    def confirmed(self, build: Build, step: Step) -> None:
        log.progress(f"{build} is still {step}.")

    def contradicted(self, build: Build, step: Step) -> None:
        self.state.forget_verdicts()
        log.progress(f"{build} is now {step}, so the saved verdicts are dropped.")

    def _digests(self) -> dict[str, str]:
        return digests_of(self.words, self.state.folder.parent)

    def _steps_left(self) -> int:
        untested_ends = sum(end not in self.search.steps for end in self.search.ends)
        return untested_ends + self.search.steps_left() + _SIDES
