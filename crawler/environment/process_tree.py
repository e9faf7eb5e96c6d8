"""Ending a process together with all that it has started."""

from __future__ import annotations

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Self

import psutil

GRACE_SECONDS = 5.0  # From SIGTERM to SIGKILL.
_WATCH_SECONDS, _POLL_SECONDS = 0.5, 0.02
_PR_SET_CHILD_SUBREAPER = 36
Start = Callable[[], subprocess.Popen[bytes]]


class Descendants:
    """Ends the process that it follows, and that one's descendants, when its block is left."""

    def __init__(self) -> None:
        self._command: subprocess.Popen[bytes] | None = None
        self._unrelated = set(psutil.Process().children(recursive=True))
        self._seen: set[psutil.Process] = set()
        self._is_over = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        self._adopts = _adopt_orphans(True)
        return self

    def follow(self, command: subprocess.Popen[bytes]) -> subprocess.Popen[bytes]:
        self._command = command
        self._watcher.start()
        return command

    def __exit__(self, *_: object) -> None:
        self._is_over.set()
        try:
            if self._watcher.is_alive():
                self._watcher.join()
            self._signal_until_gone(signal.SIGTERM)
        finally:  # A second Ctrl-C cuts the grace time short.
            self._signal_until_gone(signal.SIGKILL)
            _adopt_orphans(False)

    def _watch(self) -> None:
        while not self._is_over.wait(_WATCH_SECONDS):
            # Where orphans come to us none is lost, and a needless look would slow a timed command.
            if not self._adopts or _has_child_to_collect():
                self._living()

    def _signal_until_gone(self, number: signal.Signals) -> None:
        """Signal each process once, also one that starts meanwhile, for at most the grace time."""
        deadline = time.monotonic() + GRACE_SECONDS
        signalled: set[psutil.Process] = set()
        while living := self._living():
            for process in living - signalled:
                with suppress(psutil.Error):  # It has just ended, or runs as another user.
                    process.send_signal(number)
                    process.resume()  # A stopped process would not act on SIGTERM.
            signalled |= living
            if time.monotonic() > deadline:
                return
            time.sleep(_POLL_SECONDS)

    def _living(self) -> set[psutil.Process]:
        """Look for new descendants, and collect those of our children that have ended."""
        # Twice, since a process that ends during one look may leave an orphan that it misses.
        for _ in range(2):
            found: set[psutil.Process] = set()
            for process in (*self._roots(), *self._seen):
                if process not in found:
                    with suppress(psutil.Error):
                        found.update((process, *process.children(recursive=True)))
            self._seen = {process for process in found if not self._has_ended(process)}
            if self._seen or not found:
                break
        return self._seen

    def _roots(self) -> set[psutil.Process]:
        """The command and its orphans. Unlike our other children, they are in other sessions."""
        roots = set()
        for child in set(psutil.Process().children()) - self._unrelated:
            with suppress(OSError):
                if os.getsid(child.pid) != os.getsid(0):
                    roots.add(child)
        if self._command and sys.platform != "linux":
            for process in psutil.process_iter():
                with suppress(OSError):
                    if process.pid and os.getsid(process.pid) == self._command.pid:
                        roots.add(process)
        return roots

    def _has_ended(self, process: psutil.Process) -> bool:
        with suppress(psutil.Error):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                return False
            if self._command and process.pid == self._command.pid:
                self._command.poll()
            elif process.ppid() == os.getpid():
                # As init would, or a script that waits for its daemon to go would wait for ever.
                with suppress(ChildProcessError):
                    os.waitpid(process.pid, os.WNOHANG)
        return True


def _adopt_orphans(adopt: bool) -> bool:
    """Make orphaned descendants our children, or stop that. Tell whether the system can."""
    if sys.platform != "linux":
        return False
    arguments = map(ctypes.c_ulong, (adopt, 0, 0, 0))
    return not ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *arguments)


def _has_child_to_collect() -> bool:
    with suppress(ChildProcessError):
        if sys.platform == "linux":
            return os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
    return False


if sys.platform == "win32":
    import ctypes
    from ctypes import wintypes

    _EXTENDED_LIMITS, _KILL_ON_CLOSE = 9, 0x2000
    _LIMITS_BYTES, _FLAGS_OFFSET = 144, 16  # Of JOBOBJECT_EXTENDED_LIMIT_INFORMATION, on 64 bits.
    _SET_QUOTA_AND_TERMINATE_AND_RESUME = 0x0901
    # A virtual environment's python.exe starts another at once, so it must wait to join the job.
    START_FLAGS = 0x4  # CREATE_SUSPENDED

    @contextmanager
    def kill_tree_on_exit(process: subprocess.Popen[bytes]) -> Iterator[None]:
        """Resume a process started with `START_FLAGS`, in a job that ends even if we die."""
        kernel = ctypes.WinDLL("kernel32")
        kernel.CreateJobObjectW.restype = kernel.OpenProcess.restype = wintypes.HANDLE
        job = wintypes.HANDLE(kernel.CreateJobObjectW(None, None))
        limits = ctypes.create_string_buffer(_LIMITS_BYTES)
        wintypes.DWORD.from_buffer(limits, _FLAGS_OFFSET).value = _KILL_ON_CLOSE
        kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, _LIMITS_BYTES)
        access = _SET_QUOTA_AND_TERMINATE_AND_RESUME
        handle = wintypes.HANDLE(kernel.OpenProcess(access, False, process.pid))
        try:
            kernel.AssignProcessToJobObject(job, handle)
            ctypes.WinDLL("ntdll").NtResumeProcess(handle)
            yield
        finally:
            kernel.TerminateJobObject(job, 1)
            process.kill()
            kernel.CloseHandle(handle)
            kernel.CloseHandle(job)

    @contextmanager
    def process_tree(start: Start) -> Iterator[subprocess.Popen[bytes]]:
        """Start a process, and end it and all its descendants when the block is left."""
        process = start()
        with kill_tree_on_exit(process):
            yield process

else:
    START_FLAGS = 0
    kill_tree_on_exit = nullcontext  # A command in the foreground gets our signals instead.

    @contextmanager
    def process_tree(start: Start) -> Iterator[subprocess.Popen[bytes]]:
        """Start a process, and end it and all its descendants when the block is left.

        `start` must give it a new session.
        """

        with Descendants() as descendants:
            yield descendants.follow(start())
