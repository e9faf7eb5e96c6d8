"""Saving a response's body, within limits on its size and its speed."""

from __future__ import annotations

import asyncio
import zlib
from dataclasses import dataclass
from typing import IO

import aiohttp

from crawler.index.retries import FetchError, TooLargeError, TransientError

_SLOWEST_BYTES_A_SECOND = 10_000
_COMPRESSIONS = {"gzip", "x-gzip", "deflate", "br", "zstd", "compress"}


@dataclass(frozen=True)
class Download:
    """Where a successful body goes. Any other body is left unread."""

    into: IO[bytes]
    limit: int
    status: int = 200

    def headers(self) -> dict[str, str]:
        return {}

    async def receive(self, response: aiohttp.ClientResponse, deadline: asyncio.Timeout) -> None:
        if response.status == self.status:
            await _save_body(response, self, deadline)


async def _save_body(
    response: aiohttp.ClientResponse, download: Download, deadline: asyncio.Timeout
) -> None:
    too_large = TooLargeError(download.limit)
    if (response.content_length or 0) > download.limit:
        raise too_large
    encoding = response.headers.get("Content-Encoding", "").lower()
    # Other labels, such as S3's `aws-chunked`, describe the upload, and leave the body plain.
    is_compressed = not _COMPRESSIONS.isdisjoint(map(str.strip, encoding.split(",")))
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32) if is_compressed else None
    download.into.seek(0)
    download.into.truncate()
    started, received = deadline.when() or 0, 0
    async for chunk in response.content.iter_any():
        received += len(chunk)
        # Progress buys time, so that a slow line finishes and a trickle does not.
        deadline.reschedule(started + received / _SLOWEST_BYTES_A_SECOND)
        while chunk:
            try:
                download.into.write(inflater.decompress(chunk, 2**20) if inflater else chunk)
            except zlib.error:
                raise FetchError(f"its {encoding} encoding cannot be read") from None
            if max(received, download.into.tell()) > download.limit:
                raise too_large
            chunk = inflater.unconsumed_tail if inflater else b""
    if inflater and not inflater.eof:
        raise TransientError("the body is cut off")
    download.into.seek(0)
