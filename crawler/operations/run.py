"""Running a command in a cached private environment.

A run that repeats an earlier one's words finds its environment without resolving them again, so
this module loads nothing that reads pins, the catalog or the network.
"""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from crawler.environment.cache import Cached, EnvironmentCache, Lease
from crawler.environment.foreground import run_in_foreground
from crawler.environment.private import shadowing_torch
from crawler.formats.selectors import tidy_value
from crawler.model.notices import AwaitingInstall, TorchShadowed
from crawler.model.settings import Settings, catalog_path
from crawler.operations.naming import Named, hardware_named
from crawler.operations.wishes import Installing

_BUILD_OUTPUT = ("build", "dist", "__pycache__")
_VARIABLES = ("CRAWLER_INDEX_URL", "PIP_CONSTRAINT", "UV_CONSTRAINT")


class Words(NamedTuple):
    named: Named
    installing: Installing
    python: str | None  # A version, or an interpreter's path.


def key_for(settings: Settings, words: Words) -> str | None:
    """None where the same words can mean something else next time."""
    named = words.named
    days = (tidy_value(str(word)[:20]) for word in (*named.what, named.date))
    streams = (name for name in named.files if not os.path.isfile(os.path.expanduser(name)))
    if any(day in ("today", "yesterday") for day in days) or any(streams):
        return None
    folder = os.getcwd() if named.files or words.installing.extras or words.python else None
    variables = [os.environ.get(name) for name in _VARIABLES]
    place = settings.index_url, catalog_path(settings.db), settings.wheelhouse, sys.prefix
    return key_of(
        named,
        words.installing.extras,
        words.installing.as_of_day,
        words.python,
        folder,
        variables,
        place,
    )


def cached_for(settings: Settings, words: Words) -> Lease | None:
    key = key_for(settings, words)
    if not (lease := EnvironmentCache().lease(key) if key else None):
        return None
    paths, hardware = lease.note or ({}, None)
    if lease.note == conditions(words, paths, bool(hardware)):
        return lease
    lease.file.close()
    return None


def conditions(words: Words, paths: Iterable[str], by_hardware: bool) -> list[object]:
    """What else must be the same, for the same words to mean the same environment."""
    hardware = repr(hardware_named(words.named)) if by_hardware else None
    return [{os.path.abspath(path): stamp_of(path) for path in paths}, hardware]


def run_leased(settings: Settings, lease: Lease, command: Sequence[str]) -> int:
    if folder := shadowing_torch():
        settings.notify(TorchShadowed(folder))
    with lease.file:
        return run_in_foreground(command, lease.environment.environ()).code


def cached_environments(settings: Settings, *, clear: bool = False) -> list[Cached]:
    """Those that are there afterwards."""
    cache = EnvironmentCache()
    if clear:
        with cache.locked(lambda: settings.notify(AwaitingInstall())):
            cache.clear()
    return cache.entries()


def key_of(*facts: object) -> str:
    return f"key-{hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]}"


def stamp_of(path: str) -> str:
    """It changes when a file does, or any source file of a project."""
    return key_of(*_stamps_in(path))


def _stamps_in(path: str) -> Iterator[object]:
    if os.path.isfile(path):
        status = os.stat(path)
        yield (
            Path(path).read_bytes()
            if status.st_size < 2**20
            else (status.st_mtime_ns, status.st_size)
        )
    for folder, folders, files in os.walk(path):
        folders[:] = sorted(
            name
            for name in folders
            if not (name.startswith(".") or name.endswith(".egg-info") or name in _BUILD_OUTPUT)
        )
        yield from (
            (name, os.lstat(os.path.join(folder, name)).st_mtime_ns) for name in sorted(files)
        )
