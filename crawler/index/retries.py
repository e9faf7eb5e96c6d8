"""Request errors, and what limits requests: backoff, budgets and throttling."""

from __future__ import annotations

import asyncio
import email.utils
import os
import random
import time
from collections.abc import Callable

import aiohttp
import tenacity

from crawler.model.errors import CannotTellError
from crawler.model.text import printable, redact

_FIRST_BACKOFF, _MAX_BACKOFF = 0.25, 8.0


class FetchError(CannotTellError):
    """A request that failed, and so proves nothing about the file."""

    def __init__(self, reason: str) -> None:
        super().__init__(printable(redact(reason))[:300])


class TooLargeError(FetchError):
    def __init__(self, limit: int) -> None:
        size = f"{limit / 2**30:g} GiB" if limit >= 2**30 else f"{limit / 2**20:g} MiB"
        super().__init__(f"it is past the limit of {size}")


class TransientError(FetchError):
    def __init__(self, reason: str, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class NoAnswerError(TransientError):
    pass


def as_fetch_error(error: Exception) -> FetchError:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return FetchError("its certificate is not trusted; name your CA in SSL_CERT_FILE")
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return NoAnswerError(f"the proxy answered HTTP {error.status}")
    if isinstance(error, aiohttp.ClientConnectorError):
        refused = isinstance(error.os_error, ConnectionError) and error.errno
        reason = os.strerror(refused) if refused else error.strerror
        return NoAnswerError(f"no connection to {error.host}: {reason}")
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return NoAnswerError("no connection: timed out")
    if isinstance(error, TimeoutError):
        return NoAnswerError("timed out")
    if isinstance(error, aiohttp.ClientConnectionError):
        return NoAnswerError("the connection was lost")
    if isinstance(error, aiohttp.ClientPayloadError):
        return TransientError("the body is cut off")
    if isinstance(error, OSError):
        return FetchError(error.strerror or str(error))
    return TransientError("the answer is not valid HTTP")


def backoff(state: tenacity.RetryCallState) -> float:
    """Return the wait before a retry: jittered, exponential, and no less than the server asked."""
    error = state.outcome and state.outcome.exception()
    ceiling = min(_FIRST_BACKOFF * 2.0 ** (state.attempt_number - 1), _MAX_BACKOFF)
    asked = error.retry_after if isinstance(error, TransientError) else 0
    return asked + random.uniform(ceiling / 4, ceiling)


def retry_after(header: str | None) -> float:
    if not header:
        return 0
    try:
        return max(0.0, float(header))
    except ValueError:
        pass
    try:
        return max(0, email.utils.parsedate_to_datetime(header).timestamp() - time.time())
    except (ValueError, OverflowError):
        return 0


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
