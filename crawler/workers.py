"""Run coroutines with bounded concurrency, and stop them cleanly."""

from __future__ import annotations

import asyncio
import signal
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, TypeVar

T = TypeVar("T")


async def together(*jobs: Coroutine[Any, Any, None]) -> None:
    """Run jobs at once. The first error cancels the rest, and is raised as itself."""
    try:
        async with asyncio.TaskGroup() as group:
            for job in jobs:
                group.create_task(job)
    except BaseExceptionGroup as errors:
        raise errors.exceptions[0] from errors.exceptions[0].__cause__


async def for_each(items: Iterable[T], work: Callable[[T], Awaitable[None]], workers: int) -> None:
    pending = iter(items)

    async def worker() -> None:
        for item in pending:
            await work(item)

    await together(*(worker() for _ in range(workers)))


def run_until_stopped(job: Coroutine[Any, Any, T]) -> T:
    """Run a job as asyncio.run does, but let SIGTERM cancel it as Ctrl-C would."""
    terminated = False

    def terminate(*_: object) -> None:
        nonlocal terminated
        terminated = True
        loop.call_soon_threadsafe(main[0].cancel)

    async def tracked() -> T:
        main.append(asyncio.ensure_future(job))
        if threading.current_thread() is not threading.main_thread():
            return await main[0]
        previous = signal.signal(signal.SIGTERM, terminate)
        try:
            return await main[0]
        finally:
            signal.signal(signal.SIGTERM, previous)

    main: list[asyncio.Future[T]] = []
    with asyncio.Runner() as runner:
        loop = runner.get_loop()
        try:
            return runner.run(tracked())
        except asyncio.CancelledError:
            raise KeyboardInterrupt(signal.SIGTERM if terminated else signal.SIGINT) from None
