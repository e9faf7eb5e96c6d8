"""A bisection by hand: each invocation takes a person's verdict, and names the next build."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from crawler.commands.bisect.nightlies import Nightlies, open_nightlies, update_catalog
from crawler.commands.bisect.report import BisectReport
from crawler.commands.bisect.search import Build, Progress, Search, Step, Verdict, find_change
from crawler.commands.bisect.state import BisectConfig, State, open_manual_state, open_state
from crawler.model import log
from crawler.model.absence import PROGRAM
from crawler.model.errors import InputError
from crawler.model.settings import Settings
from crawler.resolver.resolution import Resolution


class NextBuild(NamedTuple):
    """The wheel set that a person is asked to test."""

    resolution: Resolution
    steps_left: int


class VerdictNeededError(Exception):
    """The search cannot go on until a person has tested a build."""

    def __init__(self, build: Build) -> None:
        self.build = build


class ManualJudge:
    """A `Judge` that runs nothing: it believes the ends, and stops the search to ask."""

    def test_ends(self, search: Search) -> bool:
        return True

    def next_build(self, search: Search) -> Build | None:
        return search.midpoint()

    def test(self, search: Search, build: Build) -> None:
        raise VerdictNeededError(build)

    def confirm(self, search: Search) -> None:
        return None

    def should_retry(self, step: Step) -> bool:
        return False


def start_manual(
    settings: Settings, config: BisectConfig, work_dir: Path, *, restart: bool
) -> NextBuild | BisectReport:
    """Begin a bisection by hand, or resume the same one."""
    update_catalog(settings, config)
    with (
        open_state(work_dir, config, restart=restart) as state,
        open_nightlies(settings, config) as nightlies,
    ):
        return _advance(state, nightlies)


def record_verdict(
    settings: Settings, work_dir: Path, verdict: Verdict | None
) -> NextBuild | BisectReport:
    """Give the pending build its verdict, and go on. With no verdict, only repeat what is next."""
    with open_manual_state(work_dir) as state, open_nightlies(settings, state.config) as nightlies:
        if verdict:
            if not state.pending:
                raise InputError(
                    f"no day awaits a verdict; `{PROGRAM} bisect status` has the report"
                )
            step = state.steps[state.pending] = Step(verdict)
            log.progress(f"{state.pending} is {step}.")
        return _advance(state, nightlies)


def _advance(state: State, nightlies: Nightlies) -> NextBuild | BisectReport:
    search = Search(nightlies.builds, state.config.find_fix, state.steps)
    state.pending = None
    try:
        find_change(search, ManualJudge(), Progress())
    except VerdictNeededError as needed:
        state.pending = needed.build
    state.save()
    if state.pending:
        return NextBuild(nightlies.resolution(state.pending), search.steps_left())
    return BisectReport(state, search, nightlies)
