"""Running a program so that nothing it starts outlives it."""

from __future__ import annotations

import os
import re
import shlex
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO

from crawler.environment.foreground import handling, on_path
from crawler.environment.process_tree import START_FLAGS, ending_with_its_tree
from crawler.formats.urls import redact


def run_logged(
    command: Sequence[str] | str,
    environ: Mapping[str, str],
    log: IO[bytes],
    *,
    timeout: float | None = None,
    echo: bool = False,
) -> int | None:
    """The exit code, or None after a timeout. Raises OSError if it cannot start.

    A string is a line for the shell.
    """
    shown = command if isinstance(command, str) else command_line(command)
    log.write(f"$ {redact(shown)}\n".encode(errors="replace"))
    process = subprocess.Popen(
        command if isinstance(command, str) else on_path(command, environ),
        shell=isinstance(command, str),
        env=environ,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        creationflags=START_FLAGS,
    )
    copier = threading.Thread(target=_copy, args=(process.stdout, log, echo), daemon=True)
    copier.start()
    try:
        with ending_with_its_tree(process):
            return process.wait(timeout)
    except subprocess.TimeoutExpired:
        return None
    finally:
        process.wait()
        copier.join(2)  # Bounded, as a daemon that left the group may hold the pipe open.


def command_line(words: Sequence[str]) -> str:
    """As it is typed in this system's shell."""
    if sys.platform != "win32":
        return shlex.join(words)
    return " ".join(f'"{word}"' if re.search(r"[\s<>|&^(),;]|^$", word) else word for word in words)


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
