"""Learn which bytes a release candidate has now, as each one overwrites the last."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from urllib.parse import urlsplit
from urllib.request import url2pathname

from crawler.catalog.index import index_to_contact
from crawler.catalog.reader import Reader
from crawler.catalog.wheel_facts import content_of
from crawler.crawl.session import open_session
from crawler.crawl.wheel_facts import read_hashes
from crawler.index.client import Client
from crawler.index.retries import Budget, FetchError
from crawler.model import log
from crawler.model.names import WheelPath
from crawler.model.settings import NetworkSettings, Settings
from crawler.model.wheel import Record


async def why_unavailable(settings: Settings, path: str) -> str | None:
    """Return why the index does not serve this wheel just now, or None if it does."""
    if not settings.online:
        return "the network is not in use"
    with Reader(settings.db) as reader:
        index = index_to_contact(reader, settings)
    async with Client(index, NetworkSettings(retries=0, timeout=10)) as client:
        try:
            reply = await client.peek(path, Budget(10))
        except FetchError as error:
            return str(error)
    return None if reply.status in (200, 206) else f"HTTP {reply.status}"


async def current_hashes(settings: Settings, records: Iterable[Record]) -> dict[WheelPath, str]:
    """Ask the host for these wheels' hashes, and store them. Its pages can lag behind its files.

    Return nothing unless it answered for all of them.
    """
    paths = [record.path for record in records if record.index_url or not record.is_kept]
    if not (paths and settings.online):
        return {}
    async with open_session(settings) as session:
        await read_hashes(session, paths)
        hashes = {path: content_of(session.reader, path).sha256 for path in paths}
    if session.report.warnings:
        log.debug(session.report.warnings[0])
        return {}
    return {path: sha256.hex() for path, sha256 in hashes.items() if sha256}


def as_served(record: Record, hashes: Mapping[WheelPath, str]) -> Record:
    """Give a candidate's record its current hash, and pass over a kept copy of an earlier one."""
    current = hashes.get(record.path)
    if not record.is_kept:
        return record._replace(sha256=current or record.sha256)
    with open(url2pathname(urlsplit(record.wheel.url).path), "rb") as file:
        kept = hashlib.file_digest(file, "sha256").hexdigest()
    if current in (None, kept) or not record.index_url:
        return record._replace(sha256=record.sha256 or kept)
    wheel = record.wheel._replace(url=record.index_url)
    return record._replace(wheel=wheel, sha256=current, size=None, index_url=None)
