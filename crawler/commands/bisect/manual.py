"""A bisection from start to report: testing each day itself, or taking a person's verdicts."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import filelock

from crawler.commands.bisect.automatic import Runner, search_of
from crawler.commands.bisect.good_or_bad import Step
from crawler.commands.bisect.nightlies import prepare
from crawler.commands.bisect.report import BisectReport
from crawler.commands.bisect.search import Verdict
from crawler.commands.bisect.state import (
    MANUAL,
    BisectConfig,
    Bisection,
    folders_of_other_versions,
    keep_unreadable_state,
)
from crawler.commands.bisect.testbed import scratch_folder
from crawler.environment.processes import unwinding_on_termination
from crawler.install.request import ExtraRequirements
from crawler.install.sets import optional_companions_for
from crawler.lookup.answer import inquire
from crawler.model import log
from crawler.model.absence import PROGRAM
from crawler.model.errors import CannotTellError, InputError
from crawler.model.selection import Selection
from crawler.model.settings import Settings
from crawler.resolver.days import resolvers_for
from crawler.resolver.explain import require
from crawler.resolver.outcomes import Resolution
from crawler.resolver.resolver import Resolver


class NextDay(NamedTuple):
    found: Resolution
    steps_left: int


def bisect_automatically(
    settings: Settings,
    question: BisectConfig,
    extra_requirements: ExtraRequirements,
    work_dir: Path,
    *,
    restart: bool,
    installer: str | None,
) -> BisectReport:
    prepare(settings, question, optional_companions_for(extra_requirements))
    folder = work_dir / question.name
    if not Bisection.exists(folder):
        for other in folders_of_other_versions(work_dir, question.ends):
            log.progress(
                f"The verdicts in {other} are another version's. They are kept, but not used."
            )
    with (
        _opened(settings, folder, question, restart) as (state, resolver),
        unwinding_on_termination(),
        scratch_folder(folder) as scratch,
    ):
        unconfirmed = Runner(
            settings, state, resolver, extra_requirements, installer, scratch
        ).run()
        return BisectReport(state, search_of(state, resolver), resolver, unconfirmed)


def start_by_hand(
    settings: Settings,
    question: BisectConfig,
    work_dir: Path,
    *,
    restart: bool,
) -> NextDay | BisectReport:
    prepare(settings, question)
    with _opened(settings, work_dir / MANUAL, question, restart) as (state, resolver):
        return _next_step(state, resolver)


def go_on_by_hand(
    settings: Settings, work_dir: Path, verdict: Verdict | None
) -> NextDay | BisectReport:
    if not Bisection.exists(work_dir / MANUAL):
        raise InputError(f"no bisection was started in {work_dir}: run `{PROGRAM} bisect start`")
    with _opened(settings, work_dir / MANUAL, None, False) as (state, resolver):
        if verdict and not state.asked:
            raise InputError(f"no day awaits a verdict; `{PROGRAM} bisect status` has the report")
        if verdict and state.asked:
            step = state.steps[state.asked] = Step(verdict)
            log.progress(f"{state.asked} is {step}.")
        return _next_step(state, resolver)


def _next_step(state: Bisection, resolver: Resolver) -> NextDay | BisectReport:
    search = search_of(state, resolver)
    state.asked = search.next_build()
    state.save()
    if not state.asked:
        return BisectReport(state, search, resolver)
    return NextDay(require(resolver.explained(state.asked)), search.steps_left())


@contextmanager
def _opened(
    settings: Settings,
    folder: Path,
    question: BisectConfig | None,
    restart: bool,
) -> Iterator[tuple[Bisection, Resolver]]:
    with _locked(folder), inquire(settings, Selection()) as inquiry:
        if restart and (kept := keep_unreadable_state(folder)):
            log.progress(f"The state file could not be read, and is kept as {kept}.")
        state = _state(folder, question, restart)
        [resolver] = resolvers_for(inquiry, state.question.selection)
        yield state, resolver


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    try:
        if not folder.exists():
            folder.mkdir(parents=True)
            (folder / ".gitignore").write_text("*\n")
    except OSError as error:
        raise InputError(f"cannot use {folder}: {error.strerror}") from None
    try:
        with filelock.FileLock(folder / "lock", blocking=False):
            yield
    except filelock.Timeout:
        raise CannotTellError(f"Another bisection is running in {folder}.") from None


def _state(folder: Path, question: BisectConfig | None, restart: bool) -> Bisection:
    saved = None if restart and question else Bisection.load(folder)
    if saved and not question:
        return saved
    if saved and question and saved.question == question.redacted():
        return replace(saved, question=question)
    if not question:
        raise InputError(f"no bisection was started in {folder.parent}")
    if saved and saved.asked and saved.steps:
        raise InputError(f"another bisection is under way in {folder}; --restart replaces it")
    return Bisection(folder, question)
