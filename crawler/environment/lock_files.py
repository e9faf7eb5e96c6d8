"""Finding the lock files that a command has just written."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from crawler.commands.revive.command_files import texts_of_command

_SUFFIXES = (".lock", ".txt", ".toml")  # uv.lock, compiled requirements and pylock.toml.
_MOST_FOLDERS = 1000
_MAX_BYTES = 64 * 2**20
_CLOCK_SLACK = 60  # A file server's clock may lag behind ours.


def locks_that_name(url: str, command: Sequence[str], since: float) -> list[Path]:
    """Search around the current folder, and around the files that the command names."""
    named = [Path(name) for name, _ in texts_of_command(command)]
    named += (Path(word.rpartition("=")[2]) for word in command)
    roots = [Path.cwd(), *(path.absolute().parent for path in named if _is_project(path))]
    above = (folder / "uv.lock" for root in roots for folder in root.parents)  # A workspace's.
    found: dict[Path, None] = {}
    for path in (*_files_below(roots), *named, *above):
        with suppress(OSError, ValueError):
            status = path.stat()
            is_new = status.st_mtime >= since - _CLOCK_SLACK and status.st_size <= _MAX_BYTES
            is_lock = path.suffix in _SUFFIXES and path.is_file()
            if is_new and is_lock and url.encode() in path.read_bytes():
                found[path.resolve()] = None
    return list(found)


def _is_project(path: Path) -> bool:
    return path.suffix in (".toml", ".py", ".in") and os.path.isfile(path)


def _files_below(roots: Iterable[Path]) -> Iterator[Path]:
    """Nearest first, passing over hidden folders and environments."""
    pending = deque(dict.fromkeys(roots))
    for _ in range(_MOST_FOLDERS):
        if not pending:
            return
        with suppress(OSError), os.scandir(pending.popleft()) as entries:
            for entry in entries:
                if entry.name.endswith(_SUFFIXES):
                    yield Path(entry)
                elif entry.is_dir(follow_symlinks=False) and not (
                    entry.name.startswith(".") or entry.name in ("site-packages", "node_modules")
                ):
                    pending.append(Path(entry))
