"""Measuring the peak resident memory of a command, with all that it starts.

The kernel keeps the exact peak of each process, but not of their sum. So the sum is sampled, and
the kernel's figures supply the spikes that fall between two samples.
"""

from __future__ import annotations

import os
import re
import sys
import tempfile
import threading
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

import psutil

_SAMPLE_SECONDS = 0.01
_HIGH_WATER = re.compile(rb"VmHWM:\s*(\d+) kB")
# A program's recorded peak starts at the size of the process that started it, so a small one must.
_LAUNCHER = """
import os, signal, sys
report, command = int(sys.argv[1]), sys.argv[2:]
os.set_inheritable(report, False)
if not (pid := os.fork()):
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        os.write(report, b"%d " % error.errno)
    os._exit(127)
_, status, usage = os.wait4(pid, 0)
os.write(report, b"%d %d" % (os.waitstatus_to_exitcode(status), usage.ru_maxrss))
"""


class _Usage(NamedTuple):
    resident: int
    high_water: int


class PeakMemory:
    """Finds the peak, in bytes, of one command that is started and ended within its block."""

    def __init__(self) -> None:
        self.peak = 0
        self._unrelated = set(psutil.Process().children(recursive=True))
        self._usage: dict[psutil.Process, _Usage] = {}
        self._total = 0
        self._is_over = threading.Event()
        self._sampler = threading.Thread(target=self._sample_until_over, daemon=True)

    def __enter__(self) -> Self:
        self._report = tempfile.TemporaryFile()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._report.close()

    def launching(self, command: Sequence[str]) -> tuple[Sequence[str], Collection[int]]:
        """Return the command to start in place of this one, and the descriptors that it needs."""
        if sys.platform == "win32":
            return command, ()
        report = self._report.fileno()
        return [sys.executable, "-I", "-S", "-c", _LAUNCHER, str(report), *command], (report,)

    def start(self, pid: int) -> None:
        self._launcher = None if sys.platform == "win32" else pid
        self._sampler.start()

    def stop(self) -> None:
        self._is_over.set()
        if self._sampler.is_alive():
            self._sampler.join()

    def finish(self, launcher_code: int) -> int:
        """Return the command's own exit code. Raises OSError if it could not start."""
        self.stop()
        self._report.seek(0)
        match list(map(int, self._report.read().split())):
            case [errno, _, _]:
                raise OSError(errno, os.strerror(errno))
            case [code, largest]:
                self.peak = max(self.peak, largest * (1 if sys.platform == "darwin" else 1024))
                return code
        return launcher_code

    def _sample_until_over(self) -> None:
        spent = 0.0
        while not self._is_over.wait(max(_SAMPLE_SECONDS, spent)):  # At most half of one core.
            start = time.thread_time()
            self._sample()
            spent = time.thread_time() - start

    def _sample(self) -> None:
        # Linux makes orphans our children. Elsewhere they are known only from an earlier sample.
        tree = {*psutil.Process().children(recursive=True), *self._usage} - self._unrelated
        usage = {
            process: found
            for process in tree
            if process.pid != self._launcher and (found := _usage_of(process))
        }
        spikes = [
            now.high_water - now.resident
            for process, now in usage.items()
            if process in self._usage and now.high_water > self._usage[process].high_water
        ]
        total = _total_of(usage) if len(usage) > 1 else sum(u.resident for u in usage.values())
        self.peak = max(
            self.peak,
            total,
            min(total, self._total) + max(spikes, default=0),
            *(one.high_water for one in usage.values()),
        )
        self._usage, self._total = usage, total


def _usage_of(process: psutil.Process) -> _Usage | None:
    with suppress(psutil.Error, OSError):
        if not process.is_running():
            return None
        memory = process.memory_info()
        if sys.platform != "linux":
            return _Usage(memory.rss, getattr(memory, "peak_wset", memory.rss))
        # Between vfork and exec, a child shows its parent's very memory.
        if psutil.Process(process.ppid()).memory_info() == memory:
            return None
        found = _HIGH_WATER.search(Path(f"/proc/{process.pid}/status").read_bytes())
        # Read after the mark, or memory that is growing would look like a spike.
        resident = process.memory_info().rss
        return _Usage(resident, int(found[1]) * 1024 if found else resident)
    return None


def _total_of(processes: Collection[psutil.Process]) -> int:
    """Add up the processes' memory, counting once a page that they share."""
    # Twice, as a process that ends meanwhile leaves its share to others, which count it again.
    first, second = ([_share_of(process) for process in processes] for _ in range(2))
    return sum(map(min, first, second))


def _share_of(process: psutil.Process) -> int:
    with suppress(psutil.Error):
        if sys.platform == "linux":
            with suppress(psutil.AccessDenied):
                return process.memory_full_info().pss
        return process.memory_info().rss
    return 0
