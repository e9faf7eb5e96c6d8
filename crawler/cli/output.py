"""Data to stdout, explanations to stderr."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import TextIO

from crawler.model.errors import CannotTellError
from crawler.model.text import plain, printable

_LINES_AT_A_TIME = 1000


def note(*lines: str) -> None:
    """If nobody can hear it, the exit code still tells."""
    try:
        for line in lines:
            print(printable(line), file=sys.stderr, flush=True)
    except OSError:
        discard(sys.stderr)


def print_lines(lines: Iterable[str]) -> bool:
    """False if the reader has left, as `head` does. The command's exit code is still its own."""
    encoding, pending = sys.stdout.encoding or "utf-8", iter(lines)
    try:
        while text := "".join(f"{line}\n" for line in islice(pending, _LINES_AT_A_TIME)):
            sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
        sys.stdout.flush()  # So that a note which follows also appears after it.
    except OSError as error:
        discard(sys.stdout)
        if not isinstance(error, BrokenPipeError):
            raise CannotTellError(f"cannot write to standard output: {error.strerror}") from None
        return False
    return True


def discard(stream: TextIO) -> None:
    """Python flushes once more at exit, and would complain again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def reopen_closed_streams() -> None:
    """Otherwise the next file opened would take a stream's place, and get its text."""
    if sys.stdin is None:
        sys.stdin = open(os.open(os.devnull, os.O_WRONLY))  # noqa: SIM115 - reading it fails
    if sys.stdout is None:
        sys.stdout = open(os.open(os.devnull, os.O_RDONLY), "w")  # noqa: SIM115 - and writing it
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115


def print_json(value: object) -> None:
    import json

    print_lines([json.dumps(value, indent=2, default=plain)])


def print_paths(paths: Sequence[object], form: str) -> None:
    if form == "json":
        print_json(paths)
    else:
        print_lines(map(str, paths))
