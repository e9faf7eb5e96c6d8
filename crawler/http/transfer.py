"""Streaming a whole wheel, which can be gigabytes, and going on where a broken transfer ended."""

from __future__ import annotations

import asyncio
import hashlib
from dataclasses import dataclass
from typing import Protocol

import aiohttp

from crawler.http.failures import FetchError, TransientError


class Sink(Protocol):
    """`size` is how much of the file it has. `etag` is of the file that this came from."""

    size: int
    etag: str | None

    def restart(self, etag: str | None) -> None: ...

    def write(self, chunk: bytes) -> None: ...


class Hasher:
    """A sink that keeps only the hash."""

    def __init__(self) -> None:
        self.restart(None)

    def restart(self, etag: str | None) -> None:
        self.size, self.etag, self._hash = 0, etag, hashlib.sha256()

    def write(self, chunk: bytes) -> None:
        self.size += len(chunk)
        self._hash.update(chunk)

    def digest(self) -> bytes:
        return self._hash.digest()


@dataclass(frozen=True)
class Transfer:
    sink: Sink

    def headers(self) -> dict[str, str]:
        if not self.sink.size:
            return {}
        is_strong = self.sink.etag and not self.sink.etag.startswith("W/")
        condition = {"If-Range": self.sink.etag} if self.sink.etag and is_strong else {}
        return {"Range": f"bytes={self.sink.size}-", **condition}

    async def receive(self, response: aiohttp.ClientResponse, deadline: asyncio.Timeout) -> None:
        sink, etag = self.sink, response.headers.get("ETag")
        if response.status == 200:  # The host ignores Range, or the file has changed.
            sink.restart(etag)
        elif response.status in (206, 416):
            continues = response.headers.get("Content-Range", "").startswith(f"bytes {sink.size}-")
            if not continues or etag != sink.etag:
                sink.restart(None)
                raise TransientError("the rest does not fit the part that was kept")
        else:
            return
        if (
            "html" in response.content_type
            or response.headers.get("Content-Encoding", "identity") != "identity"
        ):
            raise FetchError("a web page, or an encoded file, answered instead of the wheel")
        deadline.reschedule(None)  # Silence still times out.
        async for chunk in response.content.iter_any():
            sink.write(chunk)
