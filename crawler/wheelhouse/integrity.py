"""Checking that a kept wheel still has the bytes that were saved."""

from __future__ import annotations

import hashlib
import zipfile
import zlib
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from crawler.model import log
from crawler.model.errors import InputError
from crawler.model.metadata import is_metadata
from crawler.model.wheel import Record

ZIP_ERRORS = (
    OSError,
    KeyError,
    EOFError,
    RuntimeError,
    ValueError,
    zipfile.BadZipFile,
    zlib.error,
)


class DamagedWheelError(InputError):
    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} is damaged. `download` replaces it, if the index still has that wheel."
        )


def checked(record: Record) -> Record:
    """Return the record to install from: for a damaged kept wheel, the index's copy.

    It reads the whole of a kept wheel. Raises DamagedWheelError if there is no other copy.
    """
    if not record.is_kept:
        return record
    path = file_of(record)
    if sha256_of(path).hex() == record.sha256 if record.sha256 else is_intact(path):
        return record
    if not record.index_url:
        raise DamagedWheelError(path)
    log.warning(f"{path} is damaged or edited, so the index's copy is used.")
    return record._replace(wheel=record.wheel._replace(url=record.index_url), size=None)


def file_of(kept: Record) -> Path:
    return Path(url2pathname(urlsplit(kept.wheel.url).path))


def sha256_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def is_intact(path: Path) -> bool:
    """Check a wheel against the checksums inside it, which tell damage from another upload."""
    try:
        with zipfile.ZipFile(path) as archive:
            return any(map(is_metadata, archive.namelist())) and archive.testzip() is None
    except ZIP_ERRORS:
        return False
