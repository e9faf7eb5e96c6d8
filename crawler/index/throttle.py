"""How many requests may be under way, and how many may be made at all."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable


class BudgetSpent(Exception):  # noqa: N818 - the normal end of a run, not an error
    pass


class Budget:
    """A hard cap on requests. Retries and redirects count."""

    def __init__(self, requests: int) -> None:
        self.left = requests

    def spend(self) -> None:
        if self.left <= 0:
            raise BudgetSpent
        self.left -= 1


class Allowance(Budget):
    """The part of a budget that lies above a reserve."""

    def __init__(self, whole: Budget, reserve: Callable[[], int]) -> None:
        self._whole, self._reserve = whole, reserve

    def spend(self) -> None:
        if self._whole.left <= self._reserve():
            raise BudgetSpent
        self._whole.spend()


class Throttle:
    """A gate that narrows by half when the server says to slow down, and widens step by step."""

    def __init__(self, width: int) -> None:
        self._slots = asyncio.Semaphore(width)
        self._full_width = self._width = width
        self._owed = 0  # Slots to withhold as their requests end.
        self._successes = 0
        self._resume_at = 0.0

    async def __aenter__(self) -> None:
        await self._slots.acquire()
        try:
            while (pause := self._resume_at - time.monotonic()) > 0:  # noqa: ASYNC110
                await asyncio.sleep(pause)
        except BaseException:
            self._slots.release()
            raise

    async def __aexit__(self, *_: object) -> None:
        if self._owed:
            self._owed -= 1
        else:
            self._slots.release()

    def slow_down(self, pause: float) -> None:
        """Hold every request for `pause` seconds, and run fewer at once afterwards."""
        self._resume_at = max(self._resume_at, time.monotonic() + pause)
        self._owed += self._width // 2
        self._width -= self._width // 2
        self._successes = 0

    def succeeded(self) -> None:
        self._successes += 1
        if self._width < self._full_width and self._successes >= self._width:
            self._successes = 0
            self._width += 1
            if self._owed:
                self._owed -= 1
            else:
                self._slots.release()
