"""Ending a process together with all that it has started."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

Start = Callable[[], subprocess.Popen[bytes]]

if sys.platform == "win32":
    import ctypes
    from ctypes import wintypes

    _EXTENDED_LIMITS, _KILL_ON_CLOSE = 9, 0x2000
    _LIMITS_BYTES, _FLAGS_OFFSET = 144, 16  # Of JOBOBJECT_EXTENDED_LIMIT_INFORMATION, on 64 bits.
    _SET_QUOTA_AND_TERMINATE_AND_RESUME = 0x0901
    # A virtual environment's python.exe starts another at once, so it must wait to join the job.
    START_FLAGS = 0x4  # CREATE_SUSPENDED

    @contextmanager
    def ending_with_its_tree(process: subprocess.Popen[bytes]) -> Iterator[None]:
        """For a process started with `START_FLAGS`. Its job ends even if we are killed."""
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
        with ending_with_its_tree(process):
            yield process

else:
    START_FLAGS = 0
    ending_with_its_tree = nullcontext  # A command in the foreground gets our signals instead.

    @contextmanager
    def process_tree(start: Start) -> Iterator[subprocess.Popen[bytes]]:
        """Start a process, and end it and all its descendants when the block is left.

        `start` must give it a new session.
        """
        from crawler.environment.descendants import Descendants  # A cached run needs no psutil.

        with Descendants() as descendants:
            yield descendants.follow(start())
