"""Asking the host for one wheel."""

from __future__ import annotations

from typing import NamedTuple

from crawler.index.client import Client
from crawler.index.retries import FetchError
from crawler.index.throttle import Budget
from crawler.model.names import WheelPath
from crawler.model.wheel import Content

_REFUSALS = (403, 404, 410)


class Refusal(NamedTuple):
    """How a refusal looks, which can tell a proxy's from the index's own."""

    status: int
    server: str | None
    content_type: str | None
    was_redirected: bool

    def resembles(self, missing: Refusal) -> bool:
        """A block says 403. The other refusals are about the file, whoever gives them."""
        return self == missing or (
            self.status != 403 and self.was_redirected == missing.was_redirected
        )


class Host:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._head_fails = False

    async def ask(self, wheel: WheelPath, budget: Budget) -> Content | Refusal:
        """Raises FetchError for any answer that is neither."""
        path = str(wheel)
        reply = await (self._client.peek if self._head_fails else self._client.head)(path, budget)
        if reply.was_redirected and reply.status in _REFUSALS and not self._head_fails:
            # A redirect can lead to a URL that is signed for GET alone.
            reply = await self._client.peek(path, budget)
            self._head_fails = self._head_fails or reply.status not in _REFUSALS
        content_type = reply.headers.get("Content-Type")
        if reply.status in _REFUSALS:
            return Refusal(
                reply.status, reply.headers.get("Server"), content_type, reply.was_redirected
            )
        if reply.status not in (200, 206):
            raise FetchError(f"HTTP {reply.status}")
        if (content_type or "").startswith("text/html"):
            raise FetchError("a web page answered, not a wheel")
        return reply.content
