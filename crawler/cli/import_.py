"""Add wheel URLs from files, or merge another catalog.

It reads URL lists, requirements files, uv.lock, poetry.lock, pip logs and CSV files.
"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import IO

from crawler.catalog.listings import adopt_index
from crawler.catalog.merge import add_wheels, merge_catalog, wheels_of
from crawler.catalog.reader import Reader
from crawler.catalog.status import count_wheels
from crawler.catalog.storage import catalog_path
from crawler.catalog.writer import Writer, open_writer
from crawler.cli import options
from crawler.cli.output import note, print_json, print_lines
from crawler.crawl.workers import run_until_stopped
from crawler.errors import InputError
from crawler.formats.names import WheelPath
from crawler.formats.records import parse_records
from crawler.formats.text import count, printable
from crawler.formats.urls import LinkScope, parse_index_url
from crawler.model import UPSTREAM_INDEX

MAX_TEXT_BYTES = 64 * 2**20
MAX_CATALOG_BYTES = 4 * 2**30
_SQLITE = b"SQLite format 3\0"
_ARCHIVES = (b"PK\x03\x04", b"\x1f\x8b", b"\xfd7zXZ", b"\xd0\xcf\x11\xe0")


@dataclass
class _Source:
    name: str
    total: int
    wheels: list[WheelPath] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    catalog: Reader | None = None
    new: int = 0


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="or - for standard input")
    options.add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    path = catalog_path(arguments.db)
    with Reader(path) as reader:
        index = reader.setting("index_url") or os.environ.get("CRAWLER_INDEX_URL")
    scope = LinkScope(parse_index_url(index or UPSTREAM_INDEX).root)
    with ExitStack() as cleanup:
        # Every file is read first, so that a bad one changes nothing.
        sources = [_read(name, scope, cleanup) for name in arguments.files]
        run_until_stopped(_store(path, sources))
    if arguments.format == "json":
        print_json(
            [
                {"file": s.name, "wheels": s.total, "new": s.new, "skipped": s.skipped}
                for s in sources
            ]
        )
    else:
        print_lines(map(_describe, sources))
    return 0


def _read(name: str, scope: LinkScope, cleanup: ExitStack) -> _Source:
    try:
        file = sys.stdin.buffer if name == "-" else cleanup.enter_context(open(name, "rb"))  # noqa: SIM115
        data = file.read(len(_SQLITE))
        if data == _SQLITE:
            return _read_catalog(name, file, cleanup)
        data += file.read(MAX_TEXT_BYTES)
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from None
    if len(data) > MAX_TEXT_BYTES:
        raise InputError(f"{name} is past the limit of {MAX_TEXT_BYTES // 2**20} MiB; split it")
    if data.startswith(_ARCHIVES):
        raise InputError(f"{name} is an archive or a workbook: unpack it, or save it as CSV")
    records = parse_records(data, scope)
    if not records.wheels:
        raise InputError(
            f"{name} has no URL of a nightly wheel{_skipped(records.skipped)}."
            " A name or a version alone does not say which file is meant. Nothing was imported."
        )
    return _Source(name, len(records.wheels), records.wheels, records.skipped)


def _read_catalog(name: str, file: IO[bytes], cleanup: ExitStack) -> _Source:
    too_large = InputError(f"{name} is past the limit of {MAX_CATALOG_BYTES // 2**30} GiB")
    copy = os.path.join(cleanup.enter_context(tempfile.TemporaryDirectory()), "other.db")
    if os.path.isfile(name) and name != "-":
        if os.path.getsize(name) > MAX_CATALOG_BYTES:
            raise too_large
        # A snapshot, since it may be in use, or be the very catalog that is written.
        with Reader(name) as original:
            original.copy_to(copy)
    else:
        with open(copy, "wb") as spool:
            chunk = _SQLITE
            while chunk:
                spool.write(chunk)
                if spool.tell() > MAX_CATALOG_BYTES:
                    raise too_large
                chunk = file.read(2**20)
    other = cleanup.enter_context(Reader(copy))
    return _Source(name, count_wheels(other), catalog=other)


async def _store(path: str, sources: list[_Source]) -> None:
    async with open_writer(path) as writer, writer.transaction():
        for source in sources:
            before = await writer.count_wheels()
            if source.catalog:
                try:
                    await _merge(writer, source.name, source.catalog)
                except (ValueError, TypeError, AttributeError) as error:
                    raise InputError(f"{source.name} is damaged: {error}") from None
            await add_wheels(writer, source.wheels)
            source.new = await writer.count_wheels() - before


async def _merge(writer: Writer, name: str, other: Reader) -> None:
    ours, theirs = await writer.get("index_url"), other.setting("index_url")
    theirs = theirs and parse_index_url(theirs).root
    if theirs and not ours:
        await adopt_index(writer, theirs)
        note(f"This catalog now belongs to {theirs}, as {name} does.")
    elif theirs and theirs != ours:
        await add_wheels(writer, wheels_of(other))
        note(f"{name} is of another index, {theirs}, so its wheels enter as unchecked.")
        return
    await merge_catalog(writer, other)


def _describe(source: _Source) -> str:
    return printable(
        f"{source.name}: {count(source.total, 'wheel')}, {source.new:,} new"
        + _skipped(source.skipped)
    )


def _skipped(reasons: Counter[str]) -> str:
    parts = ", ".join(f"{number:,} {reason}" for reason, number in sorted(reasons.items()))
    return f" (skipped: {parts})" if parts else ""
