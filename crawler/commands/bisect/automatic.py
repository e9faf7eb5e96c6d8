"""A bisection that installs and tests each day itself."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from crawler.commands.bisect.bisector import Bisector, Event, Unconfirmed
from crawler.commands.bisect.good_or_bad import FailureJudge, Outcome
from crawler.commands.bisect.named_files import digests_of
from crawler.commands.bisect.nightlies import exactly_pinned, installable_days
from crawler.commands.bisect.search import Search
from crawler.commands.bisect.state import Bisection
from crawler.commands.bisect.testbed import Trials
from crawler.crawl.wheel_facts import download_size
from crawler.install.request import ExtraRequirements
from crawler.install.sets import optional_companions_for, resolved_set_of
from crawler.model import log
from crawler.model.errors import CannotTellError, CrawlerError, NotFoundError
from crawler.model.settings import Settings
from crawler.model.text import count, describe_size
from crawler.resolver.explain import require, warnings_of
from crawler.resolver.resolver import Resolver
from crawler.workers import run_until_stopped

_SIDES = 2  # Of the answer. Each is installed once more.


def search_of(state: Bisection, resolver: Resolver) -> Search[dt.date]:
    return Search(installable_days(resolver, state.question), state.question.old, state.verdicts)


class Runner:
    """Gives the bisector nightlies to test, tells of its progress, and saves its verdicts."""

    def __init__(
        self,
        settings: Settings,
        state: Bisection,
        resolver: Resolver,
        extra_requirements: ExtraRequirements,
        installer: str | None,
        scratch: Path,
    ) -> None:
        self._settings, self._state, self._resolver = settings, state, resolver
        self._spares = optional_companions_for(extra_requirements)
        self._days = installable_days(resolver, state.question)
        pinned = exactly_pinned(resolver, self._days)
        self._trials = Trials(settings, state, extra_requirements, installer, pinned, scratch)
        question = state.question
        judge = FailureJudge(question.repeat, question.fails_with, question.on_timeout)
        self._bisector = Bisector(self._days, question.old, state.steps, judge, self, self._observe)
        self._words = [*question.command, question.setup or "", *extra_requirements.files]
        # A requirement that is only a name means no folder of that name.
        self._words += (
            line.text for line in extra_requirements.lines if re.search(r"[./\\]", line.text)
        )

    def run(self) -> Unconfirmed[dt.date] | None:
        self._forget_stale_verdicts()
        self._announce()
        try:
            unconfirmed = self._bisector.run()
        finally:
            self._save()
        if not self._bisector.ends_differ():
            error = self._ends_error()
            # The usual cause is a fault in the command, so its verdicts must not outlive the fix.
            self._state.forget_verdicts()
            self._save()
            raise error
        return unconfirmed

    def installed(self, build: dt.date) -> AbstractContextManager[Callable[[], Outcome]]:
        found = require(self._resolver.explained(build))
        return self._trials.installed(resolved_set_of(self._resolver, found, self._spares))

    def _forget_stale_verdicts(self) -> None:
        saved, now = self._state.files, digests_of(self._words, self._state.folder.parent)
        changed = sorted({path for path, _ in saved.items() ^ now.items()})
        if changed and self._state.steps:
            others = f" and {count(len(changed) - 1, 'other')} have" if changed[1:] else " has"
            log.progress(f"{changed[0]}{others} changed, so the saved verdicts are dropped.")
            self._state.forget_verdicts()

    def _save(self) -> None:
        # Taken afresh, so that what the command itself writes does not count as an edit. An edit
        # that is made during the search is caught when the answer is confirmed.
        self._state.files = digests_of(self._words, self._state.folder.parent)
        self._state.save()

    def _steps_left(self) -> int:
        return self._bisector.steps_left() + _SIDES

    def _announce(self) -> None:
        if done := len(self._state.steps):
            log.progress(f"Resuming with {count(done, 'saved verdict')}; --restart forgets them.")
        steps = self._steps_left()
        sample = require(self._resolver.explained(self._days[len(self._days) // 2]))
        size = run_until_stopped(download_size(self._settings, sample.records))
        log.progress(
            f"{count(len(self._days), 'day')} to search, with about {count(steps, 'step')} left.",
            "The download size is not known."
            if size is None
            else f"That downloads about {describe_size(size * steps)} of nightlies"
            f" ({describe_size(size)} a step), plus their dependencies.",
        )

    def _observe(self, event: Event[dt.date]) -> None:
        day, step = event.build, event.step
        if event.kind == "testing":
            log.progress(
                f"Testing {day}; about {count(self._steps_left(), 'step')} left.",
                *warnings_of(require(self._resolver.explained(day))),
            )
        elif event.kind == "tested" and step:
            self._save()
            why = f" ({step.reason}; see {self._state.log_of(day)})" if step.reason else ""
            log.progress(f"{day} is {step.adjective}{why}.", *step.cause.splitlines())
        elif event.kind == "confirming":
            log.progress(f"Testing {day} again, to confirm the answer.")
        elif event.kind == "confirmed":
            log.progress(f"{day} is still {step}.")
        else:
            self._state.forget_verdicts()
            log.progress(f"{day} is now {step}, so the saved verdicts are dropped.")

    def _ends_error(self) -> CrawlerError:
        ends = self._state.question.ends
        first, last = (self._state.steps[end].verdict for end in ends)
        for end, inner in zip(ends, (self._days[1], self._days[-2]), strict=True):
            if (step := self._state.steps[end]).verdict == "skip":
                other = f" The next day with a set is {inner}." if inner not in ends else ""
                return CannotTellError(
                    f"Cannot tell: the end {end} could not be tested ({step.reason})."
                    f" See {self._state.log_of(end)}.{other}"
                )
        if first == last:
            advice = " If it fails only in some runs, use --repeat." if first == "good" else ""
            return NotFoundError(
                f"The ends do not differ: {ends.first} and {ends.last} are both {first}.{advice}"
            )
        advice = "add" if first == "bad" else "drop"
        return NotFoundError(
            f"The ends are the other way round: {ends.first} is {first},"
            f" and {ends.last} is {last}. Swap --good and --bad, and {advice} --find-fix."
        )
