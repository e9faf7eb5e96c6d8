"""A wheel that is being downloaded. It survives a kill, so that the next run goes on from there."""

from __future__ import annotations

import errno
import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path

from crawler.files import replacing
from crawler.index.retries import TooLargeError
from crawler.model.names import WheelPath
from crawler.wheelhouse.integrity import is_intact

MAX_WHEEL_BYTES = 16 * 2**30


def partial_path(folder: Path, wheel: WheelPath) -> Path:
    return folder / f"{hashlib.sha256(str(wheel).encode()).hexdigest()[:32]}.part"


class PartialWheel:
    """A sink for a transfer. Opening it reads what is there, to go on with the hash."""

    def __init__(self, path: Path) -> None:
        self._path, self._etag_path = path, path.with_suffix(".etag")
        self._file = path.open("a+b")
        self._file.seek(0)
        self._hash = hashlib.file_digest(self._file, "sha256")
        self.size = self._file.tell()
        self.etag = self._etag_path.read_text("latin-1") if self._etag_path.exists() else None

    def restart(self, etag: str | None) -> None:
        self._file.truncate(0)
        self.size, self.etag, self._hash = 0, etag, hashlib.sha256()
        self._etag_path.unlink(missing_ok=True)
        if etag:
            self._etag_path.write_text(etag, "latin-1", "replace")

    def write(self, chunk: bytes) -> None:
        if self.size + len(chunk) > MAX_WHEEL_BYTES:
            self.restart(None)
            raise TooLargeError(MAX_WHEEL_BYTES)
        self._file.write(chunk)
        self._file.flush()
        self._hash.update(chunk)
        self.size += len(chunk)

    def digest(self) -> bytes:
        return self._hash.digest()

    def is_intact(self) -> bool:
        """The only check there is on a wheel whose hash nobody gives."""
        return is_intact(self._path)

    def finish(self, destination: Path) -> None:
        os.fsync(self._file.fileno())
        self._file.close()
        destination.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._path.replace(destination)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            with replacing(destination) as draft:  # Its folder is a link to another disk.
                shutil.copyfile(self._path, draft)
            self._path.unlink()

    def close(self) -> None:
        with suppress(OSError):  # A full disk has been reported by the write.
            self._file.close()
        if not (self._path.exists() and self.size):
            self._path.unlink(missing_ok=True)
            self._etag_path.unlink(missing_ok=True)
