"""Fetching one file from any URL."""

from __future__ import annotations

from typing import IO
from urllib.parse import quote, unquote, urlsplit

from crawler.index.client import Client
from crawler.index.download import Download
from crawler.model.settings import NetworkSettings
from crawler.model.urls import Credentials, IndexAddress, origin_of


async def fetch_document(url: str, into: IO[bytes], limit: int, network: NetworkSettings) -> int:
    """The HTTP status. Raises FetchError, or ValueError for what is no URL."""
    parts = urlsplit(url)
    target = quote(parts.path + (f"?{parts.query}" if parts.query else ""), safe="/%:@+?=&,;~!*'()")
    user = parts.username
    login = None if user is None else Credentials(unquote(user), unquote(parts.password or ""))
    async with Client(IndexAddress(origin_of(url) + target, credentials=login), network) as client:
        return (await client.get("", Download(into, limit), {})).status
