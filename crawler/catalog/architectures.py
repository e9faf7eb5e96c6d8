"""Which GPU architectures torch's wheels were built for."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from crawler.catalog.reader import Reader
from crawler.catalog.rows import day_of
from crawler.model.names import WheelPath
from crawler.model.selection import Selection

if TYPE_CHECKING:
    from crawler.catalog.writer import Writer


class Built(NamedTuple):
    day: dt.date
    variant: str
    version: str
    platform: str
    architectures: tuple[str, ...]


def known_architectures(reader: Reader, selection: Selection) -> list[Built]:
    """Oldest first. One Python's wheel speaks for the others of its build and platform."""
    condition, parameters = reader.where(selection.of("torch")._replace(pythons=(), limits=()))
    rows = reader.rows(
        f"""SELECT DISTINCT day, variant, version, platform, names
        FROM file_facts CROSS JOIN architectures ON file_id = id
        WHERE day NOT NULL AND variant NOT NULL AND {condition} ORDER BY day""",
        parameters,
    )
    return [
        Built(day_of(day), variant, version, platform, tuple(names.split()))
        for day, variant, version, platform, names in rows
    ]


async def store_architectures(writer: Writer, read: Mapping[WheelPath, tuple[str, ...]]) -> None:
    keys = await writer.file_keys(list(read))
    await writer.db.executemany(
        "INSERT OR REPLACE INTO architectures SELECT id, ? FROM files"
        " WHERE release_id = ? AND folder_id = ? AND tag_id = ?",
        [(" ".join(names), *key) for key, names in zip(keys, read.values(), strict=True)],
    )
