"""Sharing out work among the machine's cores."""

from __future__ import annotations

import atexit
import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
_MOST_PROCESSES = 8


def map_on_cores(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    processes = min(len(items), os.cpu_count() or 1, _MOST_PROCESSES)
    if processes < 2:
        return list(map(work, items))
    # Spawned and not forked, since `serve` has threads.
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(processes, context, initializer=_start_worker) as pool:
        return list(pool.map(work, items))


def _start_worker() -> None:
    gc.set_threshold(200_000, 100)
    atexit.register(gc.freeze)  # The parent would wait while the last collection frees everything.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to report.
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A worker whose parent was killed would wait for work for ever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
