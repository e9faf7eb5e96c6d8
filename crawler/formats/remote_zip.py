"""One member of a zip, from the few pieces of it that have been downloaded."""

from __future__ import annotations

import io
import struct
import zipfile
import zlib
from collections.abc import Callable

from crawler.model.errors import InputError

MAX_DIRECTORY_BYTES = 16 * 2**20  # torch's is about 1.2 MB.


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
    """The first wanted member. Call again after supplying each MissingPiece that it raises."""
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


_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
)
