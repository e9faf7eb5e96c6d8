"""A file in an environment that says which packages an install is changing.

It outlives an install that stops half way, so that the next one knows what was there before.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from crawler.environment.installed import Installed
from crawler.environment.interpreter import Interpreter
from crawler.files import write_atomically
from crawler.model.errors import InputError


class Entry(NamedTuple):
    """A package as it was before the install. All is empty if it was not installed."""

    version: str = ""
    site: str = ""
    folder: str = ""
    files: Sequence[str] = ()


Journal = Mapping[str, Entry]


def is_half_changed(into: Interpreter) -> bool:
    return _path_in(into).exists()


def read_journal(into: Interpreter) -> Journal:
    """Empty unless an install stopped half way."""
    path = _path_in(into)
    try:
        entries = {name: Entry(**one) for name, one in json.loads(path.read_bytes()).items()}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, TypeError, AttributeError):
        raise InputError(f"cannot read {path}, which an earlier install left. Delete it.") from None
    # A copy of the environment must not act on the original's files.
    return {
        name: one if is_inside(one.site, into) else Entry(one.version)
        for name, one in entries.items()
    }


@contextmanager
def journaled(into: Interpreter, packages: Iterable[str]) -> Iterator[None]:
    """Keep the journal if the block fails after something has changed."""
    path, earlier, installed = _path_in(into), read_journal(into), into.installed
    entries = {name: _entry_for(installed.get(name)) for name in packages} | dict(earlier)
    before = _paths_present(into, entries)
    try:
        write_atomically(path, json.dumps({name: one._asdict() for name, one in entries.items()}))
        yield
    except BaseException:
        if not earlier and _paths_present(into, entries) == before:
            with suppress(OSError):
                path.unlink()
        raise
    path.unlink(missing_ok=True)


def is_inside(site: str, into: Interpreter) -> bool:
    """Whether a folder of the search path is the environment's own, and not an inherited one."""
    return bool(site) and Path(site).is_relative_to(into.prefix)


def _path_in(into: Interpreter) -> Path:
    return Path(into.prefix, "torch-nightlies-unfinished.json")


def _entry_for(one: Installed | None) -> Entry:
    return Entry(one.version, one.site, one.folder, one.files) if one else Entry()


def _paths_present(into: Interpreter, journal: Journal) -> set[str]:
    sites = (site for site in into.search_path if is_inside(site, into) and os.path.isdir(site))
    paths = {os.path.join(site, name) for site in sites for name in os.listdir(site)}
    paths.update(os.path.join(one.site, file) for one in journal.values() for file in one.files)
    return {path for path in paths if "__pycache__" not in path and os.path.lexists(path)}
