"""Asking whether wheels exist, and deciding when a refusal can be believed."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from crawler.catalog.probes import control_wheels
from crawler.crawl.client import REFUSALS, FetchError
from crawler.crawl.run import Run
from crawler.crawl.throttle import Budget, BudgetSpent
from crawler.crawl.workers import for_each
from crawler.formats.names import WheelPath
from crawler.formats.text import count

Answers = dict[WheelPath, bool]
_BATCH = 256  # The most refusals that one control check vouches for.
_OVERLAPPING_BATCHES = 2  # So that connections stay busy while a batch is checked and stored.


class Prober:
    """A proxy that blocks us answers 403, as the index does for a missing file. So every batch
    with a refusal ends by asking for a control wheel, which is known to exist.
    """

    def __init__(self, run: Run, budget: int) -> None:
        self._run = run
        self._limit = budget
        self._budget = Budget(budget)
        self._controls = control_wheels(run.reader)
        self._starting = asyncio.Lock()
        self._started = False
        self._unanswered: list[str] = []
        self._blocked: str | None = None

    @property
    def left(self) -> int:
        return self._budget.left

    @property
    def stopped(self) -> bool:
        return self._run.report.budget_spent or self._blocked is not None

    async def ask(
        self, wheels: Sequence[WheelPath], keep: Callable[[Answers], Awaitable[None]]
    ) -> None:
        """Hand `keep` the answers that can be believed, batch by batch, and leave out the rest."""

        async def ask_batch(start: int) -> None:
            if not self.stopped and (answers := await self._batch(wheels[start : start + _BATCH])):
                await keep(answers)

        async with self._starting:
            if wheels and not self._started:
                self._started = True
                await self._calibrate()
        await for_each(range(0, len(wheels), _BATCH), ask_batch, _OVERLAPPING_BATCHES)

    def finish(self) -> None:
        report = self._run.report
        report.probes = self._limit - self._budget.left
        if self._blocked:
            report.failures.append(f"Probing stopped: {self._blocked}")
        elif self._unanswered:
            report.failures.append(
                f"{count(len(self._unanswered), 'probe')} got no usable answer, and recorded"
                f" nothing. The first: {self._unanswered[0]}"
            )

    async def _calibrate(self) -> None:
        """The host must tell a wheel that exists from one that cannot."""
        if not await self._control_answers(self._budget):
            return
        impossible = self._controls[0]._replace(version="0.0.0.dev19700101")
        try:
            if await self._exists(impossible, self._budget):
                self._blocked = "the host answers even for wheels that cannot exist."
        except BudgetSpent:
            self._run.report.budget_spent = True
        except FetchError:
            pass  # No false yes, at least.

    async def _batch(self, wheels: Sequence[WheelPath]) -> Answers:
        answers: Answers = {}

        async def probe(wheel: WheelPath) -> None:
            try:
                if not self.stopped:
                    answers[wheel] = await self._exists(wheel, self._budget)
                    self._run.progress("probes")
            except BudgetSpent:
                self._run.report.budget_spent = True
            except FetchError as error:
                self._unanswered.append(f"{wheel}: {error}")

        # Set aside first, or the last refusals of a budget could never be confirmed.
        check = Budget(min(1, self._budget.left), then=self._budget)
        self._budget.left -= check.left
        await for_each(wheels, probe, min(len(wheels), self._run.workers))
        in_doubt = not all(answers.values()) or (len(answers) < len(wheels) and not self.stopped)
        believed = not in_doubt or (not self._blocked and await self._control_answers(check))
        self._budget.left += check.left
        return answers if believed else {wheel: True for wheel, exists in answers.items() if exists}

    async def _control_answers(self, budget: Budget) -> bool:
        reason = "the catalog has none"
        for control in list(self._controls):
            try:
                if await self._exists(control, budget):
                    self._controls.sort(key=lambda wheel: wheel != control)
                    return True
                reason = f"{control} was refused"
            except BudgetSpent:
                self._run.report.budget_spent = True
                return False
            except FetchError as error:
                reason = f"{control}: {error}"
                break
        self._blocked = (
            f"no control wheel answers ({reason}). A block looks just like a missing file,"
            " so the refusals since the last good check were dropped."
        )
        return False

    async def _exists(self, wheel: WheelPath, budget: Budget) -> bool:
        reply = await self._run.client.head(str(wheel), budget)
        if reply.status in REFUSALS:
            return False
        if reply.status != 200:
            raise FetchError(f"HTTP {reply.status}")
        if reply.headers.get("Content-Type", "").startswith("text/html"):
            raise FetchError("a web page answered, not a wheel")
        return True
