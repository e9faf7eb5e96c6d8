"""A catalog of a million wheels, stored by the crawler's own writer."""

import asyncio
import datetime as dt
import hashlib
import sqlite3
from contextlib import closing
from itertools import product

from benchmarks.server import LAST_DAY, VARIANTS
from crawler.catalog.listings import Listing, adopt_index, store_listings
from crawler.catalog.pages import PageRecord
from crawler.catalog.probes import store_found
from crawler.catalog.storage import upgrade
from crawler.catalog.writer import open_writer
from crawler.model.days import now
from crawler.model.names import parse_wheel_path
from crawler.model.settings import Settings
from crawler.model.wheel import Content, Link
from tests.support.generated import PLATFORMS, PYTHONS
from tests.support.wheels import nightly

PACKAGES = ("torch", "torchvision", "torchaudio", "torchcodec", "fbgemm_gpu", "torchcomms")
PAGES = 21  # Of 60 days each: 1,020,600 wheels.


def _links(package, page):
    for back, variant in product(range(page * 60, page * 60 + 60), VARIANTS):
        day = LAST_DAY - dt.timedelta(back)
        for python, platform in product(PYTHONS, PLATFORMS):
            path = nightly(
                day, package, f"2.{PAGES - page}.0", variant, f"{python}-{python}-{platform}"
            )
            # Upstream, about eight wheels share a metadata file.
            metadata_hash = hashlib.sha256(f"{package}{day}{variant}{'linux' in platform}".encode())
            yield Link(parse_wheel_path(path), metadata_hash.digest(), now())


async def _build(path):
    async with open_writer(Settings(path)) as writer, writer.transaction():
        await adopt_index(writer, "http://127.0.0.1/whl/nightly/")
        for page, package in product(reversed(range(PAGES)), PACKAGES):
            links = list(_links(package, page))
            await store_listings(
                writer, [Listing(PageRecord(f"{package}/", "package", now()), links)]
            )
            if page:  # They left the listing, and answered a probe.
                await store_listings(
                    writer, [Listing(PageRecord(f"{package}/", "package", now()), [])]
                )
                await store_found(writer, {link.wheel: Content() for link in links})


def build(path):
    asyncio.run(_build(str(path)))


def in_format_2(db, path):
    """The same wheels, in a file that only the first two migrations have touched."""
    with closing(sqlite3.connect(path, isolation_level=None)) as old:
        upgrade(old, str(path), to=2)
        tables = old.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        old.execute("ATTACH ? AS new", (str(db),))
        for (table,) in tables:
            columns = ", ".join(row[1] for row in old.execute(f"PRAGMA main.table_info({table})"))
            old.execute(f"DELETE FROM main.{table}")
            old.execute(f"INSERT INTO main.{table} SELECT {columns} FROM new.{table}")
    return path
