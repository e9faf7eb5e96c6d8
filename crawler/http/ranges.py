"""Reading one file out of a remote wheel with Range requests."""

from __future__ import annotations

import io
import re
from collections.abc import Callable

from crawler.formats.remote_zip import MissingPiece, PartialFile, read_member
from crawler.http.client import Client
from crawler.http.download import Download
from crawler.http.failures import FetchError
from crawler.model.names import WheelPath

# Holds the end record behind the longest comment, or a member's header with a typical METADATA.
_PIECE = 2**16 + 2**10
_MAX_PIECES = 8


async def fetch_member(
    client: Client, wheel: WheelPath, wanted: Callable[[str], bool], limit: int
) -> bytes:
    """Typically three requests: the zip's end, its directory, and the member."""
    start, size, piece = await _fetch_range(client, wheel, f"-{_PIECE}", _PIECE)
    file = PartialFile(size)
    for _ in range(_MAX_PIECES):
        file.pieces[start] = piece
        try:
            return read_member(file, wanted, limit)
        except MissingPiece as missing:
            first, length = missing.start, min(max(missing.length, _PIECE), size - missing.start)
        start, size, piece = await _fetch_range(
            client, wheel, f"{first}-{first + length - 1}", length
        )
        if size != file.size:
            raise FetchError("the wheel changed while it was read")
    raise FetchError("the server's ranges do not add up to a zip")


async def _fetch_range(
    client: Client, wheel: WheelPath, span: str, length: int
) -> tuple[int, int, bytes]:
    """The offset of the bytes that came, the wheel's size, and the bytes."""
    body = io.BytesIO()
    reply = await client.get(str(wheel), Download(body, length, 206), {"Range": f"bytes={span}"})
    if reply.status == 200:
        raise FetchError("the server ignores Range, and a whole wheel is too much to fetch")
    sent = re.fullmatch(r"bytes (\d{1,15})-\d+/(\d{1,15})", reply.headers.get("Content-Range", ""))
    if reply.status != 206 or not sent:
        raise FetchError(f"HTTP {reply.status}")
    return int(sent[1]), int(sent[2]), body.getvalue()
