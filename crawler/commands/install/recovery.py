"""Journal an install, and find what an interrupted one left behind.

Only what a RECORD proves to be a leftover is removed.
"""

from __future__ import annotations

import json
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from crawler.environment.installed import Installed
from crawler.environment.interpreter import Interpreter
from crawler.files import write_atomically
from crawler.model.errors import CannotTellError, InputError
from crawler.model.names import normalize_name


class JournalEntry(NamedTuple):
    """A package as it was before the install. All is empty if it was not installed."""

    version: str = ""
    site: str = ""
    folder: str = ""
    files: Sequence[str] = ()


Journal = Mapping[str, JournalEntry]


def is_half_changed(into: Interpreter) -> bool:
    return _path_in(into).exists()


def read_journal(into: Interpreter) -> Journal:
    """Return the journal, which is empty unless an install stopped half way."""
    path = _path_in(into)
    try:
        entries = {name: JournalEntry(**one) for name, one in json.loads(path.read_bytes()).items()}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, TypeError, AttributeError):
        raise InputError(f"cannot read {path}, which an earlier install left. Delete it.") from None
    # A copy of the environment must not act on the original's files.
    return {
        name: one if is_inside(one.site, into) else JournalEntry(one.version)
        for name, one in entries.items()
    }


@contextmanager
def journaled(into: Interpreter, packages: Iterable[str]) -> Iterator[None]:
    """Write a journal for the block, and keep it if that fails after changing something."""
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
    """Tell whether a folder of the search path is the environment's own, not inherited."""
    return bool(site) and Path(site).is_relative_to(into.prefix)


def _path_in(into: Interpreter) -> Path:
    return Path(into.prefix, "torch-nightlies-unfinished.json")


def _entry_for(one: Installed | None) -> JournalEntry:
    return JournalEntry(one.version, one.site, one.folder, one.files) if one else JournalEntry()


def _paths_present(into: Interpreter, journal: Journal) -> set[str]:
    sites = (site for site in into.search_path if is_inside(site, into) and os.path.isdir(site))
    paths = {os.path.join(site, name) for site in sites for name in os.listdir(site)}
    paths.update(os.path.join(one.site, file) for one in journal.values() for file in one.files)
    return {path for path in paths if "__pycache__" not in path and os.path.lexists(path)}


def find_leftovers(
    distributions: Sequence[Installed], journal: Journal, packages: Collection[str]
) -> list[str]:
    """Return the leftover folders and files of `packages` and of the journal's packages."""
    names = {*packages, *journal}
    unfinished = [one for one in distributions if _is_unfinished(one, journal)]
    sound = [one for one in distributions if one not in unfinished]
    stashed = [one for one in sound if one.name.startswith("~") and _stated_name(one) in names]
    # A package with no RECORD may own any file of its name.
    opaque = {one.name for one in sound if not one.files}
    abandoned: list[tuple[str, Sequence[str]]] = [(one.site, one.files) for one in unfinished]
    abandoned += ((one.site, one.files) for name, one in journal.items() if name not in opaque)
    current = [(one.site, one.files) for one in sound if one.name in names or one in stashed]
    folders = {one.folder for one in unfinished}
    folders.update(stash for record in (*abandoned, *current) for stash in _stashes(*record))
    files = _unowned(abandoned, [one for one in sound if one not in stashed])
    return [*sorted(folders), *(file for file in files if os.path.dirname(file) not in folders)]


def remove_paths(paths: Iterable[str]) -> None:
    for path in paths:
        try:
            if os.path.isdir(path) and not os.path.islink(path):
                shutil.rmtree(path)
            else:
                Path(path).unlink(missing_ok=True)
        except OSError as error:
            raise CannotTellError(f"cannot remove {path}: {error.strerror}") from None
        if not _is_site(parent := os.path.dirname(path)):
            with suppress(OSError):  # An empty folder would still import, as a namespace.
                os.rmdir(parent)


def _is_site(folder: str) -> bool:
    return os.path.basename(folder) in ("site-packages", "dist-packages")


def _is_unfinished(one: Installed, journal: Journal) -> bool:
    """Tell whether an installer stopped while it was adding or removing this distribution.

    Installers write INSTALLER after a package's files, and remove a `.dist-info` piecemeal.
    """
    before = journal.get(one.name)
    if not before or not one.folder.endswith(".dist-info"):
        return False
    if before.folder == one.folder and not before.files:  # It never had a RECORD.
        return False
    return not (one.files and one.read("METADATA") and one.read("INSTALLER"))


def _stated_name(one: Installed) -> str:
    return normalize_name(next(iter(one.fields("METADATA", "Name")), ""))


def _unowned(
    records: Sequence[tuple[str, Sequence[str]]], owners: Sequence[Installed]
) -> list[str]:
    if not records:
        return []
    owned = {(one.site, file) for one in owners for file in one.files}
    paths = {
        os.path.normpath(os.path.join(site, file))
        for site, files in records
        for file in filter(_is_below, files)
        if (site, file) not in owned
    }
    return sorted(filter(os.path.isfile, paths))


def _stashes(site: str, files: Sequence[str]) -> Iterator[str]:
    """Yield the folders that pip set aside, as `~orch` for `torch`, and did not remove.

    Such a folder is pip's only if the RECORD accounts for everything in it.
    """
    recorded = set(filter(_is_below, files))
    children = defaultdict(set)
    for folder in map(PurePosixPath, {file.rpartition("/")[0] for file in recorded}):
        for one in filter(lambda one: one.name, (folder, *folder.parents)):
            children[one.parent].add(one.name)
    for parent, names in children.items():
        for stash in Path(site, parent).glob("~*"):
            originals = (parent / name for name in names if _is_stash_name(stash.name, name))
            if any(_holds_only(stash, original, recorded) for original in originals):
                yield str(stash)


def _is_stash_name(stash: str, original: str) -> bool:
    """Tell whether pip could give a folder this name: `~orch`, `~-rch`, `~~rch` and so on."""
    rest = re.sub(r"^~[-~.=%0-9]*", "", stash)
    return len(stash) == len(original) and original.endswith(rest)


def _holds_only(stash: Path, original: PurePosixPath, recorded: Collection[str]) -> bool:
    if stash.is_symlink() or not stash.is_dir():
        return False
    files = (path for path in stash.rglob("*") if path.is_symlink() or not path.is_dir())
    return all(
        file.suffix == ".pyc" or str(original / file.relative_to(stash).as_posix()) in recorded
        for file in files
    )


def _is_below(file: str) -> bool:
    return not (os.path.isabs(file) or ".." in file.split("/"))
