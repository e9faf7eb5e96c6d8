"""Add wheel URLs from files, or merge another catalog.

It reads any text: URL lists, requirements and lock files, logs, bug reports and CSV files.
"""

from __future__ import annotations

import argparse
import io
import os
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple

from crawler.catalog.copies import salvage
from crawler.catalog.crawls import count_wheels
from crawler.catalog.index import index_of
from crawler.catalog.integrity import find_damage
from crawler.catalog.listings import adopt_index
from crawler.catalog.merge import add_wheels, merge_catalog, wheels_of
from crawler.catalog.pins import ImportedPin, add_pending_pins
from crawler.catalog.reader import Reader
from crawler.catalog.storage import damage_error
from crawler.catalog.writer import Writer, open_writer
from crawler.cli import options
from crawler.cli.output import note, print_json, print_lines
from crawler.files import SQLITE_HEADER
from crawler.index.client import fetch_document
from crawler.index.retries import FetchError, TooLargeError
from crawler.manifests.mentions import MAX_MENTIONS_BYTES, MAX_PINS, other_builds_in
from crawler.manifests.user_text import decode
from crawler.manifests.wheel_urls import RELEASE, describe_skipped, parse_wheel_urls
from crawler.model.days import tomorrow
from crawler.model.errors import CannotTellError, CrawlerError, InputError
from crawler.model.names import WheelPath, public_version
from crawler.model.packages import built_by
from crawler.model.settings import Settings
from crawler.model.text import count, printable
from crawler.model.urls import LinkScope, without_credentials, without_query
from crawler.request.pasted import mentions_in, nightly_packages
from crawler.workers import run_until_stopped

MAX_TEXT_BYTES = 64 * 2**20
MAX_CATALOG_BYTES = 4 * 2**30
_ARCHIVES = (b"PK\x03\x04", b"\x1f\x8b", b"\xfd7zXZ", b"\xd0\xcf\x11\xe0")
_ABOUT_RELEASES = "Releases need no import: `crawl --channel stable,test` reads them all."
EXAMPLE = "uv.lock"


@dataclass
class Imported:
    """What one file added to the catalog."""

    name: str
    total: int
    new: int = 0
    pins: int = 0  # Versions that name no file, which the next crawl asks for.
    skipped: Counter[str] = field(default_factory=Counter)  # By reason.
    adopted_index: str | None = None  # This catalog had none, and took on the file's.
    other_index: str | None = None  # The file's, for which its evidence does not count here.


class _Source(NamedTuple):
    result: Imported
    wheels: Sequence[WheelPath] = ()
    catalog: Reader | None = None
    imported_pins: Sequence[ImportedPin] = ()


def import_files(
    settings: Settings, names: Sequence[str], *, damaged: bool = False
) -> list[Imported]:
    """Import every file, or none. With `damaged`, take the readable part of each catalog."""
    with Reader(settings.db) as reader:
        scope = LinkScope(index_of(reader, settings).root)
    nightlies = nightly_packages(settings)
    with ExitStack() as cleanup:
        # Every file is read first, so that a bad one changes nothing.
        sources = [
            _salvaged(name, cleanup)
            if damaged
            else _read(*_open(name, settings, cleanup), scope, nightlies, cleanup)
            for name in names
        ]
        run_until_stopped(_store(settings, sources))
    return [source.result for source in sources]


def _open(name: str, settings: Settings, cleanup: ExitStack) -> tuple[str, IO[bytes]]:
    """Open a file or a URL, and return the name to show and the content."""
    if re.match("https?://", name, re.IGNORECASE):
        return _fetched(name, settings, cleanup)
    try:
        return name, sys.stdin.buffer if name == "-" else cleanup.enter_context(open(name, "rb"))
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from None


class _Spool(io.FileIO):
    """A download file that stops a text at its own limit, which is far below a catalog's."""

    def write(self, chunk: Any, /) -> int:
        if self.tell() <= MAX_TEXT_BYTES < self.tell() + len(chunk):
            with open(self.name, "rb") as start:
                if start.read(len(SQLITE_HEADER)) != SQLITE_HEADER:
                    raise TooLargeError(MAX_TEXT_BYTES)
        written = super().write(chunk)
        return written + self.write(chunk[written:]) if written < len(chunk) else written


def _fetched(url: str, settings: Settings, cleanup: ExitStack) -> tuple[str, IO[bytes]]:
    """Download a URL. A folder's means the catalog exported there, and a wheel's only names it."""
    url += "catalog.db" if url.endswith("/") else ""
    name = without_query(without_credentials(url))
    if re.search(r"\.whl(#|$)", name):
        return name, io.BytesIO(name.encode())
    spool = cleanup.enter_context(_Spool(_scratch_file(cleanup), "w+"))
    try:
        status = run_until_stopped(fetch_document(url, spool, MAX_CATALOG_BYTES, settings.network))
    except ValueError:
        raise InputError("that is not a URL: percent-encode any password in it") from None
    except FetchError as error:
        kind = InputError if isinstance(error, TooLargeError) else CannotTellError
        raise kind(f"cannot read {name}: {error}") from None
    if status != 200:
        raise InputError(f"cannot read {name}: HTTP {status}")
    return name, spool


def _read(
    name: str, file: IO[bytes], scope: LinkScope, nightlies: Collection[str], cleanup: ExitStack
) -> _Source:
    try:
        data = file.read(len(SQLITE_HEADER))
        if data != SQLITE_HEADER:
            data += file.read(MAX_TEXT_BYTES)
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from None
    if data == SQLITE_HEADER:
        copy = _scratch_file(cleanup)
        _copy_catalog(name, file, copy)
        return _checked(name, copy, cleanup)
    if len(data) > MAX_TEXT_BYTES:
        raise InputError(f"{name} is past the limit of {MAX_TEXT_BYTES // 2**20} MiB; split it")
    if data.startswith(_ARCHIVES):
        raise InputError(f"{name} is an archive or a workbook: unpack it, or save it as CSV")
    text = decode(data, name).text
    found = parse_wheel_urls(text, scope)
    imported_pins = _imported_pins(name, text, found.wheels, nightlies)
    if len(text) <= MAX_MENTIONS_BYTES and ".whl" not in text:  # Those are counted already.
        found.skipped.update(built_by(build.maker) for build in other_builds_in(text, nightlies))
    if not (found.wheels or imported_pins):
        raise InputError(
            f"{name} has no nightly wheel's URL or name, and no pin of a nightly"
            f"{describe_skipped(found.skipped)}. Nothing was imported."
            + (f" {_ABOUT_RELEASES}" if found.skipped[RELEASE] else "")
        )
    result = Imported(name, len(found.wheels), pins=len(imported_pins), skipped=found.skipped)
    return _Source(result, found.wheels, imported_pins=imported_pins)


def _imported_pins(
    name: str, text: str, wheels: list[WheelPath], nightlies: Collection[str]
) -> list[ImportedPin]:
    """Return the versions that the text pins without saying which file is meant."""
    if len(wheels) > MAX_PINS or len(text) > MAX_MENTIONS_BYTES:
        return []  # A list of URLs.
    mentions = mentions_in(name, text, nightlies)
    located = {(wheel.package, public_version(wheel.version)) for wheel in wheels}
    imported_pins = (
        ImportedPin(pin.name, pin.version, variant)
        for pin in mentions.pins
        if pin.version
        and pin.day
        and pin.day <= tomorrow()
        and (pin.name, public_version(pin.version)) not in located
        for variant in ([pin.variant] if pin.variant else mentions.variants or [""])
    )
    return list(dict.fromkeys(imported_pins))


def _scratch_file(cleanup: ExitStack) -> str:
    return os.path.join(cleanup.enter_context(tempfile.TemporaryDirectory()), "other.db")


def _copy_catalog(name: str, file: IO[bytes], copy: str) -> None:
    too_large = InputError(f"{name} is past the limit of {MAX_CATALOG_BYTES // 2**30} GiB")
    try:
        if os.path.isfile(name) and name != "-":
            if os.path.getsize(name) > MAX_CATALOG_BYTES:
                raise too_large
            # A snapshot, since it may be in use, or be the very catalog that is written.
            with Reader(name) as original:
                original.copy_to(copy)
            return
        with open(copy, "wb") as spool:
            chunk = SQLITE_HEADER
            while chunk:
                spool.write(chunk)
                if spool.tell() > MAX_CATALOG_BYTES:
                    raise too_large
                chunk = file.read(2**20)
    except OSError as error:
        raise CannotTellError(
            f"cannot make a temporary copy of {name} in {tempfile.gettempdir()}:"
            f" {error.strerror}. Free some room there, or set TMPDIR."
        ) from None


def _checked(name: str, copy: str, cleanup: ExitStack) -> _Source:
    try:
        other = cleanup.enter_context(Reader(copy))
    except CrawlerError as error:
        raise type(error)(str(error).replace(copy, name)) from None
    if fault := find_damage(other):
        raise damage_error(name, f"{fault}. Nothing was imported")
    return _Source(Imported(name, count_wheels(other)), catalog=other)


def _salvaged(name: str, cleanup: ExitStack) -> _Source:
    if not os.path.isfile(name):
        raise InputError(f"cannot read {name}: there is no such file")
    salvage(name, copy := _scratch_file(cleanup))
    source = _checked(name, copy, cleanup)
    if not source.result.total:
        raise InputError(f"No wheel can be read from {name}.")
    return source


async def _store(settings: Settings, sources: list[_Source]) -> None:
    async with open_writer(settings) as writer, writer.transaction():
        for result, wheels, catalog, imported_pins in sources:
            before = await writer.count_wheels()
            if catalog:
                await _merge(writer, catalog, result)
            await add_wheels(writer, wheels)
            await add_pending_pins(writer, imported_pins)
            result.new = await writer.count_wheels() - before


async def _merge(writer: Writer, other: Reader, result: Imported) -> None:
    ours, theirs = await writer.get("index_url"), other.index_url()

    if theirs and not ours:
        await adopt_index(writer, theirs)
        await writer.set("files_url", other.setting("files_url"))
        result.adopted_index = theirs
    elif theirs and theirs != ours:
        await add_wheels(writer, wheels_of(other))
        result.other_index = theirs
        return
    await merge_catalog(writer, other)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE_OR_URL", help="or - for standard input")
    parser.add_argument(
        "--salvage", action="store_true", help="take what can be read of a damaged catalog"
    )
    options.add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    results = import_files(
        options.settings_from(arguments), arguments.files, damaged=arguments.salvage
    )
    for one in results:
        if one.adopted_index:
            note(f"This catalog now belongs to {one.adopted_index}, as {one.name} does.")
        if one.other_index:
            note(f"{one.name} is of another index, {one.other_index}: its wheels are unchecked.")
    if any(one.skipped[RELEASE] for one in results):
        note(_ABOUT_RELEASES)
    if arguments.format == "json":
        print_json(
            [
                {
                    "file": r.name,
                    "wheels": r.total,
                    "new": r.new,
                    "pins": r.pins,
                    "skipped": r.skipped,
                }
                for r in results
            ]
        )
    else:
        print_lines(map(_describe, results))
    return 0


def _describe(result: Imported) -> str:
    counts = f"{count(result.total, 'wheel')}, {result.new:,} new"
    if result.pins:
        counts += f"; {count(result.pins, 'pin')}, for the next crawl to look for"
    return printable(f"{result.name}: {counts}{describe_skipped(result.skipped)}")
