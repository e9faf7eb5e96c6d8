"""Running a program so that nothing it starts outlives it."""

from __future__ import annotations

import math
import os
import re
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple, cast

from crawler.environment.foreground import handle_signals, on_path
from crawler.environment.process_memory import PeakMemory
from crawler.environment.process_tree import START_FLAGS, process_tree
from crawler.model.log import debug
from crawler.model.text import redact, redact_stream


class Ending(NamedTuple):
    code: int | None  # None after a timeout.
    seconds: float  # From the command's start to its exit.


def run_logged(
    command: Sequence[str] | str,
    environ: Mapping[str, str],
    log: IO[bytes],
    *,
    timeout: float | None = None,
    echo: bool = False,
) -> int | None:
    """Run a command into a log, and then end whatever it started.

    Returns the exit code, or None after a timeout. Raises OSError if it cannot start.
    A string is a line for the shell.
    """
    return run_measured(command, environ, log, timeout=timeout, echo=echo).code


def run_measured(
    command: Sequence[str] | str,
    environ: Mapping[str, str],
    log: IO[bytes],
    *,
    timeout: float | None = None,
    echo: bool = False,
    stdout: IO[bytes] | None = None,
    memory: PeakMemory | None = None,
) -> Ending:
    """Like `run_logged`, and time it. `stdout` gets a copy of its standard output alone."""
    log.write(heading := log_header(command))
    debug(heading.decode().rstrip())
    program: Sequence[str] = command if isinstance(command, str) else on_path(command, environ)
    descriptors: Collection[int] = ()
    if memory:
        program, descriptors = memory.launching(program)
    sinks = (log, sys.stderr.buffer) if echo else (log,)
    copiers = (_Copier((*sinks, stdout)), _Copier(sinks)) if stdout else (_Copier(sinks),)
    stopwatch = _Stopwatch()

    def start() -> subprocess.Popen[bytes]:
        stopwatch.reset()
        return subprocess.Popen(
            program,
            shell=isinstance(command, str),
            env=environ,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if stdout else subprocess.STDOUT,
            pass_fds=descriptors,
            start_new_session=True,
            creationflags=START_FLAGS,
        )

    try:
        with process_tree(start) as process:
            stopwatch.stop_at_exit_of(process)
            for copier, pipe in zip(copiers, (process.stdout, process.stderr), strict=False):
                copier.start_on(cast("IO[bytes]", pipe))
            if memory:
                memory.start(process.pid)
            code, seconds = stopwatch.wait(timeout)
            if memory and code is not None:
                code = memory.finish(code)
        return Ending(code, seconds)
    finally:
        for copier in copiers:
            copier.finish()


def log_header(command: Sequence[str] | str) -> bytes:
    """Return what `run_logged` writes before the command's output."""
    shown = command if isinstance(command, str) else command_line(command)
    return f"$ {redact(shown)}\n".encode(errors="replace")


def command_line(words: Sequence[str]) -> str:
    """Quote a command as it is typed in this system's shell."""
    if sys.platform != "win32":
        return shlex.join(words)
    return " ".join(f'"{word}"' if re.search(r"[\s<>|&^(),;]|^$", word) else word for word in words)


class _Stopwatch(threading.Thread):
    """Notes the moment of a process's exit. `Popen.wait` with a timeout would be 50 ms late."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self._ending: Ending | None = None
        self._has_ended = threading.Event()

    def reset(self) -> None:
        self._began = time.perf_counter()

    def stop_at_exit_of(self, process: subprocess.Popen[bytes]) -> None:
        self._process = process
        self.start()

    def run(self) -> None:
        self._ending = Ending(self._process.wait(), time.perf_counter() - self._began)
        self._has_ended.set()

    def wait(self, timeout: float | None) -> Ending:
        deadline = self._began + (math.inf if timeout is None else timeout)
        # In slices, as Ctrl-C does not interrupt a wait on Windows.
        while (left := deadline - time.perf_counter()) > 0:
            if self._has_ended.wait(min(left, 0.5)):
                break
        return self._ending or Ending(None, time.perf_counter() - self._began)


class _Copier(threading.Thread):
    """Copies a program's output to the sinks, without the passwords of its URLs."""

    def __init__(self, sinks: Sequence[IO[bytes]]) -> None:
        super().__init__(daemon=True)
        self._sinks = sinks
        self._is_writing = False

    def start_on(self, output: IO[bytes]) -> None:
        self._output = output
        self.start()

    def finish(self) -> None:
        """Wait for a slow sink, but not for a process beyond our reach that holds the pipe."""
        while self.is_alive():
            was_writing = self._is_writing
            self.join(2)
            if not (was_writing or self._is_writing):
                return

    def run(self) -> None:
        with self._output:
            for chunk in redact_stream(iter(lambda: os.read(self._output.fileno(), 2**16), b"")):
                self._write(chunk)

    def _write(self, data: bytes) -> None:
        self._is_writing = True
        for sink in self._sinks:
            # Keep draining whatever fails, or the program would block and look like a hang.
            with suppress(OSError, ValueError):
                sink.write(data)
                sink.flush()
        self._is_writing = False


@contextmanager
def unwinding_on_termination() -> Iterator[None]:
    """Treat SIGTERM and a hang-up like Ctrl-C, so that child processes are cleaned up."""

    def stop(number: int, _: object) -> None:
        raise KeyboardInterrupt(number)

    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    with handle_signals(numbers, stop):
        yield
