"""Running the user's command as if we were not there: its streams, signals and exit code."""

from __future__ import annotations

import os
import select
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import IO, NamedTuple, TextIO

from crawler.environment.process_tree import START_FLAGS, kill_tree_on_exit
from crawler.model.errors import CrawlerError

NOT_FOUND, NOT_RUNNABLE = 127, 126  # As a shell exits.
_FORWARDED = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")
_TAIL_BYTES = 2**16
_PIPE_BYTES = 2**20  # The most that a pipe can hold, so that one read empties it.


class CannotStartError(CrawlerError):
    """The command's program is missing, or cannot be run."""

    def __init__(self, program: str, error: OSError) -> None:
        super().__init__(f"cannot start {program!r}: {error.strerror}")
        self.exit_code = NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_RUNNABLE


class Finished(NamedTuple):
    code: int
    tail: str  # The end of its output, if that was watched.


def run_in_foreground(
    command: Sequence[str], environ: Mapping[str, str], *, watch: bool = False
) -> Finished:
    """Run a command to its end. With `watch`, also return the end of its output.

    To be watched, its errors pass through a pipe, and so does output that is no terminal's.
    """
    stdout = subprocess.PIPE if watch and not sys.stdout.isatty() else None
    stderr = subprocess.PIPE if watch else None
    if stdout and os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno()):
        stderr = subprocess.STDOUT  # Two pipes would lose the order between them.
    started: list[subprocess.Popen[bytes]] = []
    with _forwarding_signals(started):
        try:
            process = subprocess.Popen(
                on_path(command, environ),
                env=environ,
                stdout=stdout,
                stderr=stderr,
                close_fds=False,  # It inherits what we did, such as make's job server.
                creationflags=START_FLAGS,
            )
        except OSError as error:
            raise CannotStartError(command[0], error) from None
        started.append(process)
        tail, ended = bytearray(), threading.Event()
        streams = ((process.stdout, sys.stdout), (process.stderr, sys.stderr))
        copiers = [
            threading.Thread(target=_copy, args=(*pair, tail, ended), daemon=True)
            for pair in streams
            if all(pair)
        ]
        for copier in copiers:
            copier.start()
        # Windows has no signals to pass on, so there the command ends when we do.
        with kill_tree_on_exit(process) if sys.platform == "win32" else nullcontext():
            code = process.wait()
    ended.set()
    for copier in copiers:
        copier.join()
    return Finished(code if code >= 0 else 128 - code, tail.decode(errors="replace"))


def on_path(command: Sequence[str], environ: Mapping[str, str]) -> list[str]:
    """Find the program on the command's own PATH, where Windows would not look."""
    program, *arguments = command
    if sys.platform == "win32":
        program = shutil.which(program, path=environ.get("PATH")) or program
    return [program, *arguments]


def _copy(source: IO[bytes], sink: TextIO, tail: bytearray, ended: threading.Event) -> None:
    """Pass on all that the command wrote, however slowly it is read, but wait for no daemon."""
    with source, suppress(OSError, ValueError):
        reads_after_end = 0
        while reads_after_end < 2:  # One empties the pipe, and the next finds it closed.
            if sys.platform != "win32":  # There, the command's whole tree ends with it.
                reads_after_end += ended.is_set()
                if not select.select([source], [], [], 0.05)[0]:
                    continue
            if not (chunk := os.read(source.fileno(), _PIPE_BYTES)):
                return
            tail[:] = (tail + chunk)[-_TAIL_BYTES:]
            sink.buffer.write(chunk)
            sink.flush()
        # A background job may still write to the pipe, and would die of SIGPIPE with no reader.
        relay = "exec 3<&0; cat <&3 2>/dev/null &"
        subprocess.run(["/bin/sh", "-c", relay], stdin=source, stdout=sink)


@contextmanager
def _forwarding_signals(started: Sequence[subprocess.Popen[bytes]]) -> Iterator[None]:
    def forward(number: int, _: object) -> None:
        if not started:
            raise KeyboardInterrupt(number)
        # A key pressed at the terminal has reached the command already.
        if signal.Signals(number).name not in ("SIGINT", "SIGQUIT") or not _has_the_terminal():
            started[0].send_signal(number)

    numbers = [getattr(signal, name) for name in _FORWARDED if hasattr(signal, name)]
    with handle_signals(numbers, forward):
        yield


def _has_the_terminal() -> bool:
    if sys.platform == "win32":
        return True
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


@contextmanager
def handle_signals(
    numbers: Iterable[int], handler: Callable[[int, object], None]
) -> Iterator[None]:
    """Handle these signals within the block, except one that is ignored, as under nohup."""
    previous = {
        n: signal.signal(n, handler) for n in numbers if signal.getsignal(n) != signal.SIG_IGN
    }
    try:
        yield
    finally:
        for number, before in previous.items():
            signal.signal(number, before)
