"""Running a program so that nothing it starts outlives it."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO

from crawler.environment.foreground import handling


def run_logged(
    command: Sequence[str],
    environ: Mapping[str, str],
    log: IO[bytes],
    *,
    timeout: float | None = None,
    echo: bool = False,
) -> int | None:
    """The exit code, or None after a timeout. Raises OSError if it cannot start."""
    process = subprocess.Popen(
        command,
        env=environ,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    copier = threading.Thread(target=_copy, args=(process.stdout, log, echo), daemon=True)
    try:
        copier.start()
        return process.wait(timeout)
    except subprocess.TimeoutExpired:
        return None
    finally:
        with suppress(ProcessLookupError, PermissionError):
            if sys.platform == "win32":
                process.kill()
            else:
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        copier.join(2)  # Bounded, as a daemon that left the group may hold the pipe open.


def _copy(output: IO[bytes], log: IO[bytes], echo: bool) -> None:
    with output:
        while chunk := os.read(output.fileno(), 2**16):
            # Keep draining whatever fails, or the program would block and look like a hang.
            for sink in (log, sys.stderr.buffer) if echo else (log,):
                with suppress(OSError, ValueError):
                    sink.write(chunk)
                    sink.flush()


@contextmanager
def unwinding_on_termination() -> Iterator[None]:
    """Treat SIGTERM and a hang-up like Ctrl-C, so that child processes are cleaned up."""

    def stop(number: int, _: object) -> None:
        raise KeyboardInterrupt(number)

    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    with handling(numbers, stop):
        yield
