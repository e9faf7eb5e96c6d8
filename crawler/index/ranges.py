"""Reading one file out of a remote wheel with Range requests."""

from __future__ import annotations

import io
import re
from collections.abc import Callable

from crawler.formats.remote_zip import MissingPiece, PartialFile, read_member
from crawler.index.client import Client
from crawler.index.download import Download
from crawler.index.retries import FetchError
from crawler.index.throttle import Budget
from crawler.model.names import WheelPath
from crawler.model.wheel import Content

# Holds the end record behind the longest comment, or a member's header with a typical METADATA.
_PIECE = 2**16 + 2**10
_MAX_PIECES = 8


class RemoteWheel:
    """Pieces are kept, so that a second member costs one more request at most."""

    def __init__(self, client: Client, wheel: WheelPath, budget: Budget | None = None) -> None:
        self._client, self._wheel, self._budget = client, wheel, budget
        self._file: PartialFile | None = None
        self.content = Content()

    async def member(self, wanted: Callable[[str], bool], limit: int) -> bytes:
        """Typically three requests: the zip's end, its directory, and the member."""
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
