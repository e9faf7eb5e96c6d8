"""Small facts about remote wheels: their sizes, and the commit that torch was built from."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable
from urllib.parse import unquote

from crawler.catalog.commits import store_built_commit
from crawler.catalog.reader import Reader
from crawler.crawl.client import Client, NetworkSettings
from crawler.crawl.failures import FetchError
from crawler.crawl.ranges import fetch_member
from crawler.crawl.run import RunSettings, choose_index, open_run
from crawler.crawl.throttle import Budget
from crawler.errors import CannotTellError, InputError
from crawler.formats.commits import git_version
from crawler.formats.names import WheelPath

_MAX_VERSION_FILE = 2**16


async def total_size(settings: RunSettings, urls: Iterable[str]) -> int | None:
    """None if any is unknown. It is only an estimate's input, so nothing is retried."""
    with Reader(settings.db) as reader:
        index = choose_index(reader, settings)
    total = 0
    async with Client(index, NetworkSettings(retries=0, timeout=10)) as client:
        for url in urls:
            try:
                reply = await client.head(unquote(url.removeprefix(index.root)), Budget(10))
            except FetchError:
                return None
            length = reply.headers.get("Content-Length", "")
            if reply.status != 200 or not length.isdecimal():
                return None
            total += int(length)
    return total


async def read_built_commit(settings: RunSettings, day: dt.date, wheels: list[WheelPath]) -> None:
    """Store `git_version` from the first of these torch wheels that has one."""
    problem = "the catalog has no torch wheel of that day"
    async with open_run(settings) as run:
        for wheel in wheels:
            try:
                source = await fetch_member(
                    run.client, wheel, "torch/version.py".__eq__, _MAX_VERSION_FILE
                )
            except (FetchError, InputError) as error:
                problem = f"{wheel}: {error}"
                continue
            if commit := git_version(source.decode(errors="replace")):
                async with run.writer.transaction():
                    await store_built_commit(run.writer, day, commit)
                return
            problem = f"{wheel} gives its git_version as unknown"
    raise CannotTellError(f"Cannot read the commit of {day}: {problem}.")
