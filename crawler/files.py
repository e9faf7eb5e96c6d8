"""Writing the files that commands produce."""

from __future__ import annotations

import errno
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from crawler.model.errors import CannotTellError, InputError
from crawler.model.settings import catalog_path

SQLITE_HEADER = b"SQLite format 3\0"
_STREAMS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/")


def write_output(path: Path, content: str | bytes, catalog: str | None) -> None:
    """Write a file that the user named, unless that would destroy a catalog."""
    own = os.path.realpath(catalog_path(catalog))
    if os.path.realpath(path) in (own, f"{own}-journal", f"{own}.lock") or _is_database(path):
        raise InputError(f"{path} is a catalog, or belongs to one. Name another file.")
    write_atomically(path, content)


def write_atomically(path: Path, content: str | bytes) -> None:
    """Readers see the old file or the whole new one. Missing folders are created.

    A link is followed, a file keeps its mode, and a stream is written to.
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
    """An empty file beside `path`, which takes its place once the block has ended well."""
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


@contextmanager
def work_folder(path: Path, job: str) -> Iterator[Path]:
    """A folder for one process's unfinished files. It is removed if that leaves none."""
    import filelock  # Slow to load.

    lock = path / "lock"
    try:
        path.mkdir(parents=True, exist_ok=True)
        held = filelock.FileLock(lock).acquire(blocking=False)
    except filelock.Timeout:
        raise CannotTellError(
            f"Another {job} is using {path.parent}; try again when it ends."
        ) from None
    except OSError as error:
        raise InputError(f"cannot write in {path.parent}: {error.strerror}") from None
    try:
        with held:
            yield path
    finally:
        with suppress(OSError):
            if {*path.iterdir()} <= {lock}:
                lock.unlink(missing_ok=True)
                path.rmdir()
