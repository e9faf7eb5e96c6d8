"""Downloading wheels into a wheelhouse."""

from __future__ import annotations

import asyncio
import errno
import hashlib
import os
import shutil
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from crawler.files import replacing
from crawler.index.client import Client
from crawler.index.retries import Budget, FetchError, TooLargeError
from crawler.model.errors import CannotTellError
from crawler.model.names import WheelPath
from crawler.model.text import describe_size
from crawler.model.wheel import Content
from crawler.wheelhouse.folder import Wheelhouse
from crawler.wheelhouse.integrity import is_intact, sha256_of
from crawler.workers import for_each

MAX_WHEEL_BYTES = 16 * 2**30
_AT_ONCE = 4
_MOST_REQUESTS = 1000  # Above any number of retries.
_UNKNOWN = Content()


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


@dataclass
class Saving:
    """One wheel. It `differs` if the kept file is not the one that the index has, or had."""

    wheel: WheelPath
    known: Content  # From the catalog.
    was_reuploaded: bool
    said: Content = _UNKNOWN  # By the host, just now.
    own: Content = _UNKNOWN  # Of the file on disk.
    status: Literal["waiting", "downloaded", "kept", "differs", "failed"] = "waiting"
    problem: str = ""
    was_damaged: bool = False  # The kept file, which stays until a good copy is whole.
    partial: PartialWheel | None = None

    @property
    def size(self) -> int | None:
        return self.own.size or self.said.size or self.known.size

    @property
    def received(self) -> int:
        return self.partial.size if self.partial else 0


class Saver:
    def __init__(self, client: Client, wheelhouse: Wheelhouse, work: Path) -> None:
        self._client, self._wheelhouse, self._work = client, wheelhouse, work

    async def survey(self, savings: list[Saving]) -> None:
        """Learn the sizes, check the kept files, and refuse to start what cannot fit."""
        await for_each(savings, self._look_at, self._client.settings.concurrency)
        needed = sum(map(self.bytes_to_go, savings))
        if needed > (free := shutil.disk_usage(self._work).free):
            raise CannotTellError(
                f"There is not enough space in {self._wheelhouse.root}: {describe_size(needed)} is"
                f" needed, and {describe_size(free)} is free. Nothing was downloaded."
            )

    def bytes_to_go(self, saving: Saving) -> int:
        part = partial_path(self._work, saving.wheel)
        had = part.stat().st_size if part.exists() else 0
        return max(0, (saving.size or 0) - had) if saving.status == "waiting" else 0

    async def download(self, savings: list[Saving]) -> None:
        waiting = [saving for saving in savings if saving.status == "waiting"]
        await for_each(waiting, self._download, _AT_ONCE)

    async def _look_at(self, saving: Saving) -> None:
        with suppress(FetchError):  # The download will say why, and a kept wheel needs no host.
            reply = await self._client.head(str(saving.wheel), Budget(_MOST_REQUESTS))
            if reply.status == 200 and "html" not in reply.headers.get("Content-Type", ""):
                saving.said = reply.content
        if self._wheelhouse.has(saving.wheel):
            await asyncio.to_thread(_check_kept, saving, self._wheelhouse.path_of(saving.wheel))

    async def _download(self, saving: Saving) -> None:
        try:
            path = partial_path(self._work, saving.wheel)
            with closing(await asyncio.to_thread(PartialWheel, path)) as partial:
                saving.partial, is_resumed = partial, partial.size > 0
                problem = await self._transfer(saving, partial)
                if problem and is_resumed:  # The part that was kept may be at fault.
                    problem = await self._transfer(saving, partial)
                if problem:
                    raise FetchError(problem)
                await asyncio.to_thread(partial.finish, self._wheelhouse.path_of(saving.wheel))
            saving.status, saving.own = "downloaded", Content(partial.digest(), partial.size)
        except (FetchError, OSError) as error:
            saving.status = "failed"
            saving.problem = getattr(error, "strerror", None) or str(error)

    async def _transfer(self, saving: Saving, partial: PartialWheel) -> str | None:
        """What is wrong with the bytes, which are then dropped."""
        said = await self._client.transfer(str(saving.wheel), partial)
        saving.said = said._replace(sha256=said.sha256 or saving.said.sha256)
        digest, problem = partial.digest(), None
        hashes = list(filter(None, (saving.said.sha256, saving.known.sha256)))
        if not hashes and not await asyncio.to_thread(partial.is_intact):
            problem = "it is not a zip file, or a damaged one"
        for expected in (one for one in hashes if one != digest):
            problem = f"its SHA-256 hash is {digest.hex()}, not {expected.hex()}"
        if problem and saving.said.sha256 == digest:
            problem = f"{problem}. It has been uploaded again: download once more to accept that"
        if problem:
            partial.restart(None)
        return problem


def _check_kept(saving: Saving, path: Path) -> None:
    """Hash a kept wheel. One that is damaged is left waiting to be downloaded."""
    try:
        own = Content(sha256_of(path), path.stat().st_size)
    except OSError as error:
        saving.status, saving.problem = "failed", f"cannot read {path}: {error.strerror}"
        return
    expected = saving.said.sha256 or saving.known.sha256
    if own.sha256 != expected and not is_intact(path):
        saving.was_damaged = True
        return
    has_size = (saving.said.size or saving.known.size) in (None, own.size)
    saving.own = own
    saving.status = "kept" if has_size and expected in (None, own.sha256) else "differs"
