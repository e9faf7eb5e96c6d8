"""Run the user's command with the offered wheels in its find-links."""

from __future__ import annotations

import os
import shutil
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from crawler.commands.revive.command_files import texts_of_command
from crawler.commands.revive.select_wheels import OfferedWheels
from crawler.environment.foreground import run_in_foreground
from crawler.index.simple_pages import files_html, link_to
from crawler.install.find_links import Document, Redirect, Resource, environ_with_links, serving
from crawler.model import log
from crawler.model.settings import Settings
from crawler.model.urls import encode_path
from crawler.model.wheel import Record
from crawler.wheelhouse.folder import DamagedWheelError, checked, file_of

_PAGE = "/links.html"
_LOCK_SUFFIXES = (".lock", ".txt", ".toml")  # uv.lock, compiled requirements and pylock.toml.
_MAX_FOLDERS = 1000
_MAX_LOCK_BYTES = 64 * 2**20
_CLOCK_SLACK = 60  # A file server's clock may lag behind ours.


class CommandResult(NamedTuple):
    """How the user's command ended."""

    code: int
    output: str  # Its end, on one line, since uv wraps its messages.
    was_page_read: bool
    stale_locks: list[Path]  # Files that now name our page, which ended with the command.


def run_with_wheels(
    settings: Settings, offered: OfferedWheels, command: Sequence[str]
) -> CommandResult:
    """Run the command, with a page of the offered wheels in its find-links."""
    kept = {r: f"/{encode_path(str(r.path))}" for r in offered.records if r.is_kept}
    links = (link_to(record, kept.get(record)) for record in offered.records)
    page = files_html(f"PyTorch nightlies for {offered.variant}", links)
    files = {unquote(link): record for record, link in kept.items()}
    was_page_read = threading.Event()

    @cache
    def resource_at(path: str) -> Resource:
        if path == _PAGE:
            was_page_read.set()
            return Document("text/html; charset=utf-8", page)
        return _kept_wheel(files[path]) if path in files else None

    started = time.time()
    with serving(resource_at) as origin:
        environ = environ_with_links([origin + _PAGE, *offered.find_links], _pip_prefix(command))
        code, output = run_in_foreground(command, environ, watch=True)
    locks = _locks_naming(f"{origin}/", command, started)
    return CommandResult(code, " ".join(output.split()), was_page_read.is_set(), locks)


def _kept_wheel(record: Record) -> Resource:
    try:
        record = checked(record)
    except DamagedWheelError as error:
        log.info(str(error))
        return None
    return file_of(record) if record.is_kept else Redirect(record.wheel.url)


def _pip_prefix(command: Sequence[str]) -> str | None:
    """Return the environment of the pip that the command runs, or else of the one on PATH."""
    is_direct = Path(command[0]).name.startswith(("pip", "python"))
    program = shutil.which(command[0] if is_direct else "pip")
    return program and str(Path(program).absolute().parent.parent)


def _locks_naming(url: str, command: Sequence[str], since: float) -> list[Path]:
    """Find the lock files that the command wrote with this URL in them.

    It searches around the current folder, and around the files that the command names.
    """
    named = [Path(name) for name, _ in texts_of_command(command)]
    named += (Path(word.rpartition("=")[2]) for word in command)
    roots = [Path.cwd(), *(path.absolute().parent for path in named if _is_project(path))]
    above = (folder / "uv.lock" for root in roots for folder in root.parents)  # A workspace's.
    found: dict[Path, None] = {}
    for path in (*_files_below(roots), *named, *above):
        with suppress(OSError, ValueError):
            status = path.stat()
            is_new = status.st_mtime >= since - _CLOCK_SLACK and status.st_size <= _MAX_LOCK_BYTES
            is_lock = path.suffix in _LOCK_SUFFIXES and path.is_file()
            if is_new and is_lock and url.encode() in path.read_bytes():
                found[path.resolve()] = None
    return list(found)


def _is_project(path: Path) -> bool:
    return path.suffix in (".toml", ".py", ".in") and os.path.isfile(path)


def _files_below(roots: Iterable[Path]) -> Iterator[Path]:
    """Yield the possible lock files, nearest first, skipping hidden folders and environments."""
    pending = deque(dict.fromkeys(roots))
    for _ in range(_MAX_FOLDERS):
        if not pending:
            return
        with suppress(OSError), os.scandir(pending.popleft()) as entries:
            for entry in entries:
                if entry.name.endswith(_LOCK_SUFFIXES):
                    yield Path(entry)
                elif entry.is_dir(follow_symlinks=False) and not (
                    entry.name.startswith(".") or entry.name in ("site-packages", "node_modules")
                ):
                    pending.append(Path(entry))
