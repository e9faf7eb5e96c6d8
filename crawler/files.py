"""Write files atomically, and lock them."""

from __future__ import annotations

import errno
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from crawler.model.errors import CannotTellError, InputError
from crawler.model.settings import catalog_path

SQLITE_HEADER = b"SQLite format 3\0"
_LOCK = "lock"
_STREAMS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/")


def write_output(path: Path, content: str | bytes, catalog: str | None) -> None:
    """Write a file that the user named, unless that would destroy a catalog."""
    own = os.path.realpath(catalog_path(catalog))
    if os.path.realpath(path) in (own, f"{own}-journal", f"{own}.lock") or _is_database(path):
        raise InputError(f"{path} is a catalog, or belongs to one. Name another file.")
    write_atomically(path, content)


def write_atomically(path: Path, content: str | bytes) -> None:
    """Write a file so that readers see the old one or the whole new one.

    Missing folders are created, a link is followed, a file keeps its mode, and a stream is
    written to.
    """
    data = content.encode() if isinstance(content, str) else content
    try:
        if _is_stream(path):
            with path.open("ab") as stream:
                stream.write(data)
        else:
            with replacing(path) as draft:
                draft.write_bytes(data)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield an empty file beside `path`, which takes its place if the block succeeds."""
    path = Path(os.path.realpath(path))
    draft = path.with_name(f".{path.name[:100]}.{os.getpid()}.tmp")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with draft.open("wb") as file:
            if path.exists():
                _copy_access(path, draft)
            yield draft
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _copy_access(path: Path, draft: Path) -> None:
    status = path.stat()
    if not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    if sys.platform != "win32":
        with suppress(PermissionError):
            os.chown(draft, status.st_uid, status.st_gid)
    draft.chmod(stat.S_IMODE(status.st_mode))


def _is_stream(path: Path) -> bool:
    return str(path).startswith(_STREAMS) or (path.exists() and not path.is_file())


def _is_database(path: Path) -> bool:
    if _is_stream(path):
        return False
    with suppress(OSError), path.open("rb") as file:
        return file.read(len(SQLITE_HEADER)) == SQLITE_HEADER
    return False


def try_lock(
    path: str | Path, *, timeout: float = 0, shared: bool = False
) -> AbstractContextManager[object] | None:
    """Take a file lock, or return None if another process still has it after `timeout` seconds.

    Leaving the result's `with` block releases it. Any user may take a `shared` lock file.
    """
    import filelock  # Slow to load.

    lock = filelock.FileLock(path, mode=0o666) if shared else filelock.FileLock(path)
    try:
        return lock.acquire(timeout=timeout)
    except filelock.Timeout:
        return None


def lock_folder(folder: Path, busy_message: str) -> AbstractContextManager[object]:
    """Create a folder if it is missing and lock it, or raise CannotTellError if it is in use."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        held = try_lock(folder / _LOCK)
    except OSError as error:
        unwritable = folder if os.path.isdir(folder) else folder.parent
        raise InputError(f"cannot write in {unwritable}: {error.strerror}") from None
    if not held:
        raise CannotTellError(busy_message)
    return held


@contextmanager
def work_folder(path: Path, job: str) -> Iterator[Path]:
    """Lock a folder for one process's unfinished files, and remove it if none are left."""
    held = lock_folder(path, f"Another {job} is using {path.parent}; try again when it ends.")
    try:
        with held:
            yield path
    finally:
        with suppress(OSError):
            if {*path.iterdir()} <= {path / _LOCK}:
                (path / _LOCK).unlink(missing_ok=True)
                path.rmdir()
