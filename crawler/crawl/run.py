"""What every stage of a run shares: the writer, the client and the report."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from crawler.catalog.reader import Reader
from crawler.catalog.writer import Writer, open_writer
from crawler.crawl.client import Client, NetworkSettings
from crawler.errors import InputError
from crawler.formats.urls import IndexAddress, parse_index_url
from crawler.model import UPSTREAM_INDEX

Progress = Callable[[str], None]  # Told the stage's name at each step.


@dataclass(frozen=True)
class RunSettings:
    db: str
    index_url: str | None = None
    switch_index: bool = False
    network: NetworkSettings = field(default_factory=NetworkSettings)
    progress: Progress = lambda stage: None


@dataclass
class Report:
    pages: int = 0
    unchanged_pages: int = 0
    invalid_names: int = 0
    new_wheels: int = 0  # From pages; `found` has those from probing.
    sidecars: int = 0
    probes: int = 0
    confirmed: int = 0
    gone: int = 0
    found: int = 0
    budget_spent: bool = False
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Run:
    writer: Writer
    client: Client
    progress: Progress
    report: Report = field(default_factory=Report)

    @property
    def reader(self) -> Reader:
        return self.writer.reader

    @property
    def workers(self) -> int:
        return self.client.settings.concurrency


@asynccontextmanager
async def open_run(settings: RunSettings) -> AsyncIterator[Run]:
    _asked_index(settings)  # A bad URL is refused before any file is made.
    async with (
        open_writer(settings.db) as writer,
        Client(choose_index(writer.reader, settings), settings.network) as client,
    ):
        yield Run(writer, client, settings.progress)


def choose_index(reader: Reader, settings: RunSettings) -> IndexAddress:
    own, asked = reader.setting("index_url"), _asked_index(settings)
    if not asked:
        # A catalog that has only ever read a flat page may have no root page to go to.
        flat_page = "" if reader.root_links() else reader.setting("flat_page") or ""
        return parse_index_url((own or UPSTREAM_INDEX) + flat_page)
    if own and own != asked.root and not settings.switch_index:
        raise InputError(
            f"This catalog belongs to {own}, not {asked.root}. A partial mirror would mark real"
            " history gone: use another --db, or `crawl --switch-index` if the index has moved."
        )
    return asked


def _asked_index(settings: RunSettings) -> IndexAddress | None:
    given = settings.index_url
    if given is None:
        given = os.environ.get("CRAWLER_INDEX_URL") or None
    return None if given is None else parse_index_url(given)
