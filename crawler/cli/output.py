"""Data to stdout, explanations to stderr."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence

from crawler.model.text import plain, printable


def note(*lines: str) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr)


def print_lines(lines: Iterable[str]) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    text = "".join(f"{line}\n" for line in lines)
    sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
    sys.stdout.flush()  # So that a note which follows also appears after it.


def print_json(value: object) -> None:
    import json

    print_lines([json.dumps(value, indent=2, default=plain)])


def print_paths(paths: Sequence[object], form: str) -> None:
    if form == "json":
        print_json(paths)
    else:
        print_lines(map(str, paths))
