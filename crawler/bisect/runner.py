"""A bisection that installs and tests each day itself."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable

from crawler.bisect.days import exactly_pinned, installable_days
from crawler.bisect.search import Search
from crawler.bisect.state import Bisection
from crawler.bisect.trial import NOT_INSTALLED, NOT_SET_UP, Trials
from crawler.crawl.wheel_facts import download_size
from crawler.environment.processes import unwinding_on_termination
from crawler.messages.sets import require, warnings_of
from crawler.model.errors import CannotTellError, CrawlerError, NotFoundError
from crawler.model.settings import Settings
from crawler.model.text import count, describe_size
from crawler.operations.installing import spares_for, supply_of
from crawler.operations.wishes import Wishes
from crawler.resolve.resolver import Resolver
from crawler.workers import run_until_stopped


def search_of(state: Bisection, resolver: Resolver) -> Search:
    return Search(installable_days(resolver, state.question), state.question.old, state.verdicts)


class Runner:
    def __init__(
        self,
        settings: Settings,
        state: Bisection,
        resolver: Resolver,
        wishes: Wishes,
        installer: str | None,
        say: Callable[..., None],
    ) -> None:
        self._settings, self._state, self._resolver, self._say = settings, state, resolver, say
        self._spares = spares_for(wishes)
        self._days = installable_days(resolver, state.question)
        pinned = exactly_pinned(resolver, self._days)
        self._trials = Trials(settings, state, wishes, installer, pinned, say)
        if not self._steps_left():
            # Running a finished search again retries its failed installs: an outage may be over.
            failed = (NOT_INSTALLED, NOT_SET_UP)
            state.steps = {day: s for day, s in state.steps.items() if s.reason not in failed}

    def announce(self) -> None:
        if done := len(self._state.steps):
            self._say(f"Resuming with {count(done, 'saved verdict')}; --restart forgets them.")
        if not (steps := self._steps_left()):
            return
        sample = require(self._resolver.explained(self._days[len(self._days) // 2]))
        size = run_until_stopped(download_size(self._settings, sample.records))
        self._say(
            f"{count(len(self._days), 'day')} to search, with about {count(steps, 'step')} left.",
            "The download size is not known."
            if size is None
            else f"That downloads about {describe_size(size * steps)} of nightlies"
            f" ({describe_size(size)} a step), plus their dependencies.",
        )

    def run(self) -> None:
        with unwinding_on_termination():
            try:
                for end in self._state.question.ends:
                    self._test(end)
                self._check_ends()
                while day := search_of(self._state, self._resolver).next_day():
                    self._test(day)
            finally:
                self._trials.clean_up()

    def _steps_left(self) -> int:
        ends = sum(end not in self._state.steps for end in self._state.question.ends)
        return ends + search_of(self._state, self._resolver).steps_left()

    def _test(self, day: dt.date) -> None:
        if day in self._state.steps:
            return
        found = require(self._resolver.explained(day))
        self._say(
            f"Testing {day}; about {count(self._steps_left(), 'step')} left.", *warnings_of(found)
        )
        step = self._state.steps[day] = self._trials.run(
            supply_of(self._resolver, found, self._spares)
        )
        self._state.save()
        why = f" ({step.reason}; see {self._state.log_of(day)})" if step.reason else ""
        self._say(f"{day} is {step.adjective}{why}.", *step.cause.splitlines())

    def _check_ends(self) -> None:
        if error := self._ends_error():
            # The usual cause is a fault in the command, so its verdicts must not outlive the fix.
            self._state.steps.clear()
            self._state.held = None
            self._state.save()
            raise error

    def _ends_error(self) -> CrawlerError | None:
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
            return NotFoundError(
                f"The ends do not differ: {ends.first} and {ends.last} are both {first}."
            )
        if first != self._state.question.old:
            advice = "add" if first == "bad" else "drop"
            return NotFoundError(
                f"The ends are the other way round: {ends.first} is {first},"
                f" and {ends.last} is {last}. Swap --good and --bad, and {advice} --find-fix."
            )
        return None
