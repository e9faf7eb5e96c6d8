"""Read one file out of a remote wheel, with Range requests."""

from __future__ import annotations

import io
import re
import struct
import zipfile
import zlib
from collections.abc import Callable

from crawler.index.bodies import Download
from crawler.index.client import Client
from crawler.index.retries import Budget, FetchError
from crawler.model.errors import InputError
from crawler.model.names import WheelPath
from crawler.model.wheel import Content

MAX_DIRECTORY_BYTES = 16 * 2**20  # torch's is about 1.2 MB.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
)
# Holds the end record behind the longest comment, or a member's header with a typical METADATA.
_PIECE = 2**16 + 2**10
_MAX_PIECES = 8


class MissingPiece(Exception):  # noqa: N818 - a request for more bytes, not an error
    def __init__(self, start: int, length: int) -> None:
        self.start, self.length = start, length


class NoSuchMemberError(InputError):
    pass


class PartialFile(io.RawIOBase):
    """A file of known size that raises MissingPiece when a read touches what is not here."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.pieces: dict[int, bytes] = {}
        self._position = 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self.size)[whence]
        if position < 0:
            raise OSError("before the start of the file")
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        start = self._position
        end = self.size if size is None or size < 0 else min(start + size, self.size)
        if end <= start:
            return b""
        if end - start > MAX_DIRECTORY_BYTES:
            raise InputError(f"its zip directory is past {MAX_DIRECTORY_BYTES // 2**20} MiB")
        for offset, piece in self.pieces.items():
            if offset <= start and end <= offset + len(piece):
                self._position = end
                return piece[start - offset : end - offset]
        raise MissingPiece(start, end - start)


def read_member(file: PartialFile, wanted: Callable[[str], bool], limit: int) -> bytes:
    """Read the first wanted member. Call again after supplying each MissingPiece raised."""
    try:
        with zipfile.ZipFile(file) as archive:
            member = next((m for m in archive.infolist() if wanted(m.filename)), None)
            if not member:
                raise NoSuchMemberError("the wheel has no such file")
            if max(member.file_size, member.compress_size) > limit:
                raise InputError(f"the file in the wheel is past {limit:,} bytes")
            # zipfile cannot bound what the other methods inflate to.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise InputError("the file in the wheel is compressed in an unusual way")
            with archive.open(member) as content:
                return content.read(limit)
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"the wheel is not a readable zip: {error}") from None


class RemoteWheel:
    """A wheel that is read by ranges. They are kept, so a second member costs one request."""

    def __init__(self, client: Client, wheel: WheelPath, budget: Budget | None = None) -> None:
        self._client, self._wheel, self._budget = client, wheel, budget
        self._file: PartialFile | None = None
        self.content = Content()

    async def member(self, wanted: Callable[[str], bool], limit: int) -> bytes:
        """Read a member, typically in three requests: the end, the directory, and the member."""
        file = self._file or await self._fetch(f"-{_PIECE}", _PIECE)
        for _ in range(_MAX_PIECES):
            try:
                return read_member(file, wanted, limit)
            except MissingPiece as missing:
                first = missing.start
                length = min(max(missing.length, _PIECE), file.size - first)
            await self._fetch(f"{first}-{first + length - 1}", length)
        raise FetchError("the server's ranges do not add up to a zip")

    async def _fetch(self, span: str, length: int) -> PartialFile:
        body, headers = io.BytesIO(), {"Range": f"bytes={span}"}
        download = Download(body, length, 206)
        reply = await self._client.get(str(self._wheel), download, headers, self._budget)
        if reply.status == 200:
            raise FetchError("the server ignores Range, and a whole wheel is too much to fetch")
        sent = re.match(r"bytes (\d{1,15})-", reply.headers.get("Content-Range", ""))
        if reply.status != 206 or not sent or not (size := reply.content.size):
            raise FetchError(f"HTTP {reply.status}")
        if self._file and reply.content != self.content:
            raise FetchError("the wheel changed while it was read")
        self._file, self.content = self._file or PartialFile(size), reply.content
        self._file.pieces[int(sent[1])] = body.getvalue()
        return self._file
