"""Tell the user something, through the `crawler` logger.

Importing `logging` takes longer than a lookup has to spare, so it waits for the first message.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

from crawler.model.text import printable, redact

if TYPE_CHECKING:
    from logging import Logger, LogRecord

DEBUG, INFO, WARNING = 10, 20, 30  # As in `logging`.
_MOST_WARNINGS = 10
_handlers: list[tuple[Callable[[LogRecord], None], int]] = []
_recorders: list[tuple[list[str], bool]] = []


def debug(line: str) -> None:
    """Log a detail that only `--verbose` shows."""
    _log(DEBUG, [line], repeats=True)


def progress(*lines: str) -> None:
    """Log a step of a long job. It is shown even if an earlier step read the same."""
    _log(INFO, lines, repeats=True)


def info(*lines: str) -> None:
    """Log a note. A command shows it once, however often it is logged."""
    notes, hold = _recorders[-1] if _recorders else ([], False)
    notes += (line for line in lines if line not in notes)
    if not hold:
        _log(INFO, lines)


def warning(problem: str) -> None:
    """Log a problem that does not stop the command. It is shown once, after `Warning:`."""
    _log(WARNING, [problem])


def warnings(problems: Iterable[str]) -> None:
    """Log the first few of many problems, and count the rest."""
    ordered = sorted(problems)
    _log(WARNING, ordered[:_MOST_WARNINGS])
    if rest := ordered[_MOST_WARNINGS:]:
        info(f"And {len(rest):,} more warnings.")


@contextmanager
def handled_by(handle: Callable[[LogRecord], None], level: int) -> Iterator[None]:
    """Pass each record of this level or above to `handle`, in place of any outer handler."""
    _handlers.append((handle, level))
    try:
        yield
    finally:
        _handlers.pop()


@contextmanager
def recorded(*, hold: bool = False) -> Iterator[list[str]]:
    """Collect the lines that `info` gets in a block. With `hold`, they are not logged as well."""
    notes: list[str] = []
    _recorders.append((notes, hold))
    try:
        yield notes
    finally:
        _recorders.pop()


def _log(level: int, lines: Iterable[str], *, repeats: bool = False) -> None:
    if _handlers and level < _handlers[-1][1]:
        return
    for line in lines:
        logger = _logger()
        # A command's level is its handler's. In a library, the program that imports it decides.
        if _handlers or logger.isEnabledFor(level):
            message, extra = printable(redact(line)), {"repeats": repeats}
            record = logger.makeRecord(logger.name, level, "", 0, message, (), None, extra=extra)
            logger.handle(record)


@cache
def _logger() -> Logger:
    import logging

    class Forward(logging.NullHandler):
        def handle(self, record: LogRecord) -> bool:
            if _handlers:
                _handlers[-1][0](record)
            return True

    logger = logging.getLogger("crawler")
    logger.addHandler(Forward())
    return logger
