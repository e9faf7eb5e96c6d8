"""Send probes within a budget, and hold each refusal back until a block is ruled out."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from crawler.catalog.probes import store_found
from crawler.crawl.session import Session
from crawler.index.retries import Allowance, Budget, BudgetSpent, FetchError
from crawler.model.names import WheelPath
from crawler.model.text import count
from crawler.model.wheel import Content
from crawler.probe.blocks import SURVEY_SIZE, BlockChecks, BlockedError, Host, flaky_block
from crawler.workers import for_each, together

Answers = dict[WheelPath, Content | None]  # None for a refusal.
Store = Callable[[Answers], Awaitable[None]]
_HELD = 256  # Answers between two checks for a block, which is about what a kill can cost.


class _Held(NamedTuple):
    store: Store
    wheel: WheelPath
    content: Content | None


class Prober:
    """Request wheels, and hand over only the answers that can be believed."""

    def __init__(self, session: Session, budget: int, survey: int = SURVEY_SIZE) -> None:
        self._session = session
        self._limit = budget
        self._folders_asked: set[tuple[str, str]] = set()  # Since the last check.
        self._budget = Budget(budget)
        # Checked as each request leaves, since many workers can wait at the throttle together.
        self._allowance = Allowance(self._budget, self._reserve)
        self._host = Host(session.client)
        self._checks = BlockChecks(session, self._host, max(1, min(survey, budget // 10)))
        self._checking = asyncio.Lock()
        self._is_calibrated = False
        self._held: list[_Held] = []
        self._unanswered: list[str] = []
        self._block: BlockedError | None = None
        self._undos: list[Callable[[], Awaitable[None]]] = []
        self._is_spent = False

    @property
    def left(self) -> int:
        return max(0, self._budget.left - self._reserve())

    def _reserve(self) -> int:
        """Return the requests to set aside for confirming the last refusals."""
        return min(self._checks.owed + len(self._folders_asked) + 1, self._limit // 2)

    @property
    def stopped(self) -> bool:
        return self._is_spent or self._block is not None

    @property
    def is_blocked(self) -> bool:
        return self._block is not None

    def if_flaky(self, undo: Callable[[], Awaitable[None]]) -> None:
        """Register a function that undoes stored refusals if the host refuses at random."""
        self._undos.append(undo)

    async def start(self) -> bool:
        async with self._checking:
            if not (self._is_calibrated or self.stopped):
                with self._stopping():
                    await self._checks.calibrate(self._budget)
            self._is_calibrated = True
        return not self.stopped

    async def ask(self, wheels: Sequence[WheelPath], store: Store) -> Answers:
        """Probe these wheels, and return provisional answers to plan with.

        `store` is later handed those that can be believed.
        """
        answers: Answers = {}

        async def probe(wheel: WheelPath) -> None:
            if self.stopped:
                return
            if not self.left:
                self._is_spent = True
                return
            self._folders_asked.add((wheel.spelling, wheel.folder))
            with self._stopping():
                try:
                    answers[wheel] = await self._ask(wheel)
                except FetchError as error:
                    self._unanswered.append(f"{wheel}: {error}")
                    return
                self._held.append(_Held(store, wheel, answers[wheel]))
            self._session.progress("probes")
            if len(self._held) >= _HELD and not self._checking.locked():
                await self.confirm()

        if wheels and not self._is_calibrated:
            await self.start()
        # One worker more than there are connections, as one is often busy confirming.
        await for_each(wheels, probe, min(len(wheels), self._session.workers + 1))
        return answers

    async def ask_again(self, refused: Sequence[WheelPath], store: Store) -> None:
        """Repeat refused probes. If any answers now, the host refuses at random."""

        async def store_unless_flaky(answers: Answers) -> None:
            if found := {
                wheel: content for wheel, content in answers.items() if content is not None
            }:
                self._block = flaky_block(min(found))
            await store(dict(found) if self._block else answers)

        self._checks.forget_checked_folders()
        await self.ask(refused, store_unless_flaky)
        await self.confirm()

    def drop_refusals(self) -> None:
        self._held = [one for one in self._held if one.content is not None]

    async def confirm(self) -> bool:
        """Hand over the held answers. Return False if a block could explain their refusals."""
        async with self._checking:
            held, self._held = self._held, []
            refused = [one.wheel for one in held if one.content is None]
            found = [one.wheel for one in held if one.content is not None]
            is_believed = not refused
            if refused and not self._block:
                with self._stopping():
                    await together(
                        self._checks.confirm_refusals(refused, found, self._budget),
                        self._checks.recheck_gaps(refused, found, self._budget),
                    )
                    is_believed = True
            self._folders_asked = {(one.wheel.spelling, one.wheel.folder) for one in self._held}
            batches: dict[Store, Answers] = defaultdict(dict)
            for store, wheel, content in held:
                if content is not None or (is_believed and not self._block):
                    batches[store][wheel] = content
            for store, answers in batches.items():
                await store(answers)
        return is_believed and not self.stopped

    async def finish(self) -> int:
        """Store and report the outcome, and return what is left of the budget."""
        await self.confirm()
        async with self._session.writer.transaction():
            await store_found(self._session.writer, self._checks.answered)
            for undo in self._undos if self._block and self._block.is_flaky else ():
                await undo()
        report = self._session.report
        report.probes += self._limit - self._budget.left
        report.budget_spent |= self._is_spent
        if self._block:
            report.failures.append(
                f"Probing stopped: {self._block}. A block looks just like a missing file, so no"
                " refusal that it could explain was recorded."
            )
        elif self._unanswered:
            report.failures.append(
                f"{count(len(self._unanswered), 'probe')} got no usable answer, and recorded"
                f" nothing. The first: {self._unanswered[0]}"
            )
        return self._budget.left

    async def _ask(self, wheel: WheelPath) -> Content | None:
        answer = await self._host.ask(wheel, self._allowance)
        if isinstance(answer, Content):
            return answer
        self._checks.inspect(wheel, answer)
        return None

    @contextmanager
    def _stopping(self) -> Iterator[None]:
        try:
            yield
        except BudgetSpent:
            self._is_spent = True
        except BlockedError as block:
            self._block = block if block.is_flaky else self._block or block
