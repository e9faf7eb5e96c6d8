"""A copy of an installed environment that is brought to any list of files, by their differences.

No file is ever edited. It is removed and made anew, so nothing is written through a hard link.
"""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_BYTECODE = "__pycache__"


# A file's mode, inode, size and mtime, of which one changes if it is replaced or edited. Its ctime
# would change with each new link.
Signature = tuple[int, int, int, int]


class OriginalFile(NamedTuple):
    """A file of an installed environment, as it was found."""

    path: str
    signature: Signature

    @property
    def is_symlink(self) -> bool:
        return stat.S_ISLNK(self.signature[0])

    @property
    def is_intact(self) -> bool:
        try:
            return _signature_of(self.path) == self.signature
        except OSError:
            return False


class Content(NamedTuple):
    """A file that is written from memory."""

    data: bytes
    is_executable: bool = False


Files = dict[str, OriginalFile | Content]  # By relative path, with forward slashes.


def files_in(root: Path) -> dict[str, OriginalFile]:
    """List a folder's files and symbolic links, without bytecode."""
    return {
        name: OriginalFile(path, _signature_of(path))
        for name, path, is_folder in _walk(str(root))
        if not is_folder
    }


class WorkingCopy:
    """A folder that `check_out` makes hold exactly the given files, and their bytecode."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._placed: dict[str, tuple[OriginalFile | Content, Signature]] = {}

    def check_out(self, files: Mapping[str, OriginalFile | Content]) -> None:
        """Replace the files that differ, and undo whatever else was done here. Raises OSError."""
        self._root.mkdir(parents=True, exist_ok=True)
        folders = folders_of(files)
        kept = {}
        for name, path, is_folder in _walk(str(self._root)):
            if is_folder:
                if name not in folders:  # Even an empty one could be imported.
                    shutil.rmtree(path)
            elif self._placed.get(name) == (files.get(name), _signature_of(path)):
                kept[name] = self._placed[name]
            else:
                os.unlink(path)
                _remove_bytecode(path)
        self._placed = kept
        missing = [name for name in files if name not in kept]
        for folder in folders_of(missing):
            (self._root / folder).mkdir(parents=True, exist_ok=True)
        for name in missing:
            path = os.path.join(self._root, name)
            _remove_bytecode(path)  # A run may have deleted the source alone.
            _create(path, files[name])
            self._placed[name] = files[name], _signature_of(path)


def _walk(root: str) -> Iterator[tuple[str, str, bool]]:
    """Yield each entry's relative name, its path, and whether it is a folder. Follow no link."""
    pending = [(root, "")]
    while pending:
        folder, prefix = pending.pop()
        for entry in list(os.scandir(folder)):
            is_folder = entry.is_dir(follow_symlinks=False)
            if not (is_folder and entry.name == _BYTECODE):
                yield prefix + entry.name, entry.path, is_folder
                if is_folder and os.path.isdir(entry.path):  # The caller may have removed it.
                    pending.append((entry.path, f"{prefix}{entry.name}/"))


def folders_of(names: Collection[str]) -> set[str]:
    """Return every folder above these relative paths."""
    folders = set()
    for name in names:
        while (name := name.rpartition("/")[0]) and name not in folders:
            folders.add(name)
    return folders


def _signature_of(path: str) -> Signature:
    found = os.lstat(path)
    return found.st_mode, found.st_ino, found.st_size, found.st_mtime_ns


def _remove_bytecode(source: str) -> None:
    """Remove a module's bytecode, which Python trusts for a source of the same size and second."""
    folder, name = os.path.split(source)
    if name.endswith(".py"):
        with suppress(FileNotFoundError, NotADirectoryError):
            for cached in os.listdir(os.path.join(folder, _BYTECODE)):
                if cached.startswith(name.removesuffix("py")):
                    os.unlink(os.path.join(folder, _BYTECODE, cached))


def _create(path: str, file: OriginalFile | Content) -> None:
    if isinstance(file, Content):
        with open(path, "xb") as new:
            new.write(file.data)
        os.chmod(path, 0o755 if file.is_executable else 0o644)
    elif file.is_symlink:
        os.symlink(os.readlink(file.path), path)
    elif not _linked(file.path, path):
        with open(file.path, "rb") as original, open(path, "xb") as new:
            shutil.copyfileobj(original, new)
        shutil.copystat(file.path, path)


def _linked(original: str, path: str) -> bool:
    """Try a hard link. Modules get none, as a user's script may well patch one in place."""
    if not path.endswith(".py"):
        with suppress(OSError):  # Some file systems have no hard links.
            os.link(original, path)
            return True
    return False
