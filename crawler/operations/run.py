"""Running a command in a cached private environment."""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from crawler.environment.cache import Cached, EnvironmentCache, Lease
from crawler.environment.foreground import run_in_foreground
from crawler.environment.interpreter import Interpreter, inspect_python
from crawler.model.notices import AwaitingInstall
from crawler.model.settings import Settings, catalog_path
from crawler.operations.naming import Named, Request
from crawler.operations.wishes import Installing, Wishes, request_to_install

_BUILD_OUTPUT = ("build", "dist", "__pycache__")


class Asked(NamedTuple):
    request: Request
    wishes: Wishes
    base: Interpreter | None  # If it was given by its path.
    key: str  # The same for the same words, so that they need not be resolved again.


def ask_for(settings: Settings, named: Named, installing: Installing, python: str | None) -> Asked:
    """`python` is a version, or an interpreter's path."""
    base = inspect_python(python) if python and os.path.dirname(python) else None
    if base:
        named = named._replace(python=str(base.python), platform=str(base.platform))
    request, wishes = request_to_install(
        settings, named._replace(python=named.python or python), installing
    )
    index = settings.index_url or os.environ.get("CRAWLER_INDEX_URL") or catalog_path(settings.db)
    interpreter = base.executable if base else sys.executable
    standing = [os.environ.get(name) for name in ("PIP_CONSTRAINT", "UV_CONSTRAINT")]
    lines = [(line.text, line.is_constraint) for line in wishes.lines]
    local = list(local_stamps([text for text, _ in lines]))
    key = key_of(request.selection, lines, local, wishes.as_of_day, index, interpreter, standing)
    return Asked(request, wishes, base, key)


def cached_for(asked: Asked) -> Lease | None:
    """The latest day moves, so it is always resolved again."""
    return None if asked.request.latest else EnvironmentCache().lease(asked.key)


def run_leased(lease: Lease, command: Sequence[str]) -> int:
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


def local_stamps(lines: Sequence[str]) -> Iterator[tuple[str, float]]:
    """A requirement that is a local file or project is another one once that has changed."""
    for line in lines:
        place, _, _ = line.removeprefix("-e ").removeprefix("--editable ").partition("[")
        if (
            place.startswith(".") or os.path.dirname(place) or place.endswith(".whl")
        ) and os.path.exists(place):
            yield os.path.abspath(place), 0 if line.startswith("-") else max(_times_in(place))


def _times_in(place: str) -> Iterator[float]:
    yield os.path.getmtime(place) if os.path.isfile(place) else 0
    for folder, folders, files in os.walk(place):
        folders[:] = [
            name
            for name in folders
            if not (name.startswith(".") or name.endswith(".egg-info") or name in _BUILD_OUTPUT)
        ]
        yield from (os.lstat(os.path.join(folder, name)).st_mtime for name in files)
