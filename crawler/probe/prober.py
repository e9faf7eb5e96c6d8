"""Asking whether wheels exist, and deciding when a refusal can be believed."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence

from crawler.catalog.probes import control_wheels
from crawler.context import Run
from crawler.http.failures import FetchError
from crawler.http.throttle import Budget, BudgetSpent
from crawler.model.names import WheelPath
from crawler.model.text import count
from crawler.workers import for_each

Answers = dict[WheelPath, bool]
Keep = Callable[[Answers], Awaitable[None]]
_REFUSALS = (403, 404, 410)
_HELD = 256  # Answers between two control checks, which is about what a kill can cost.


class Prober:
    """A proxy that blocks us answers 403, as the index does for a missing file. So refusals are
    held back until a control wheel, which is known to exist, has answered after them.
    """

    def __init__(self, run: Run, budget: int) -> None:
        self._run = run
        self._limit = budget
        # Set aside, or the last refusals of a budget could never be confirmed.
        self._reserve = Budget(min(1, budget))
        self._budget = Budget(budget - self._reserve.left)
        self._controls = control_wheels(run.reader)
        self._checking = asyncio.Lock()
        self._is_calibrated = False
        self._held: list[tuple[Keep, WheelPath, bool | None]] = []
        self._unanswered: list[str] = []
        self._blocked: str | None = None

    @property
    def left(self) -> int:
        return self._budget.left

    @property
    def stopped(self) -> bool:
        return self._run.report.budget_spent or self._blocked is not None

    async def ask(self, wheels: Sequence[WheelPath], keep: Keep) -> Answers:
        """Returns answers to plan with. `keep` is later handed those that can be believed."""
        answers: Answers = {}

        async def probe(wheel: WheelPath) -> None:
            if self.stopped:
                return
            try:
                answers[wheel] = await self._exists(wheel, self._budget)
            except BudgetSpent:
                self._run.report.budget_spent = True
                return
            except FetchError as error:
                self._unanswered.append(f"{wheel}: {error}")
            self._held.append((keep, wheel, answers.get(wheel)))
            self._run.progress("probes")
            if len(self._held) >= _HELD and not self._checking.locked():
                await self.confirm()

        if wheels and not self._is_calibrated:
            await self.start()
        # One worker more than there are connections, as one is often busy confirming.
        await for_each(wheels, probe, min(len(wheels), self._run.workers + 1))
        return answers

    async def confirm(self, budget: Budget | None = None) -> bool:
        """Hand over the held answers. False if the refusals among them could not be vouched for."""
        async with self._checking:
            held, self._held = self._held, []
            believed = all(exists for _, _, exists in held) or (
                not self._blocked and await self._control_answers(budget or self._budget)
            )
            batches: dict[Keep, Answers] = defaultdict(dict)
            for keep, wheel, exists in held:
                if exists or (believed and exists is not None):
                    batches[keep][wheel] = exists
                elif not believed:
                    self._held.append((keep, wheel, exists))
            for keep, answers in batches.items():
                await keep(answers)
        return believed and not self._blocked

    async def finish(self) -> None:
        await self.confirm(self._budget if self._budget.left else self._reserve)
        report = self._run.report
        report.probes = self._limit - self._budget.left - self._reserve.left
        if self._blocked:
            report.failures.append(f"Probing stopped: {self._blocked}")
        elif self._unanswered:
            report.failures.append(
                f"{count(len(self._unanswered), 'probe')} got no usable answer, and recorded"
                f" nothing. The first: {self._unanswered[0]}"
            )

    async def start(self) -> bool:
        """Whether the host tells a wheel that exists from one that cannot."""
        async with self._checking:
            if not (self._is_calibrated or self.stopped) and await self._control_answers(
                self._budget
            ):
                impossible = self._controls[0]._replace(version="0.0.0.dev19700101")
                try:
                    if await self._exists(impossible, self._budget):
                        self._blocked = "the host answers even for wheels that cannot exist."
                except BudgetSpent:
                    self._run.report.budget_spent = True
                except FetchError:
                    pass  # No false yes, at least.
            self._is_calibrated = True
        return not self.stopped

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
        if reply.status in _REFUSALS:
            return False
        if reply.status != 200:
            raise FetchError(f"HTTP {reply.status}")
        if reply.headers.get("Content-Type", "").startswith("text/html"):
            raise FetchError("a web page answered, not a wheel")
        return True
