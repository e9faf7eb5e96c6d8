"""Tell apart the builds that share a version: a release and each of its candidates.

A version does not say which is installed. Unless the installer recorded the wanted file as its
origin, the installed RECORD is compared with the wheel's, which is read without a download.
"""

from __future__ import annotations

import csv
import re
import zipfile
from collections.abc import Iterable, Mapping
from typing import NamedTuple
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

from crawler.catalog.index import index_to_contact
from crawler.catalog.reader import Reader
from crawler.environment.installed import Installed
from crawler.index.client import Client
from crawler.index.ranges import RemoteWheel
from crawler.index.retries import FetchError
from crawler.model import log
from crawler.model.errors import InputError
from crawler.model.requirements import satisfies
from crawler.model.settings import Settings
from crawler.model.wheel import Record

_MAX_RECORD = 2**25
FileHashes = frozenset[tuple[str, str]]  # A RECORD's paths, each with its hash.


class OtherBuild(NamedTuple):
    """An installed package that has the wanted version, but is not the wanted file."""

    remark: str
    wanted: FileHashes = frozenset()  # Empty if that is not known.

    def is_still(self, one: Installed) -> bool:
        return not _has_files(one, self.wanted)


async def other_builds(
    settings: Settings, records: Iterable[Record], installed: Mapping[str, Installed]
) -> dict[str, OtherBuild]:
    """Return the releases and candidates whose version is installed from another file."""
    found = {}
    for record in (record for record in records if record.channel != "nightly"):
        one = installed.get(record.wheel.package)
        if not one or one.editable_path or not satisfies(one.version, f"=={record.wheel.version}"):
            continue
        if not _is_from(one, record):
            wanted = await _wanted_files(settings, record)
            if remark := _difference(one, record, wanted):
                found[one.name] = OtherBuild(remark, wanted)
    return found


def _is_from(one: Installed, record: Record) -> bool:
    """Tell whether the installer recorded this very file as the package's origin."""
    if record.channel == "stable" and unquote(one.origin) == unquote(record.wheel.url):
        return True
    is_same_channel = one.is_from_test_channel == (record.channel == "test")
    return is_same_channel and record.sha256 in _recorded_hashes(one)


def _recorded_hashes(one: Installed) -> list[str]:
    """Return the SHA-256 of the installed wheel, which pip and uv record in different fields."""
    return re.findall(r'sha256(?:=|": ?")([0-9a-f]{64})', one.read("direct_url.json"))


def _difference(one: Installed, record: Record, wanted: FileHashes) -> str | None:
    """Say why the installed package is not taken for this wheel, or return None if it is."""
    is_candidate = record.channel == "test"
    if one.is_from_test_channel and not is_candidate:
        return "the installed one is a release candidate"
    if is_candidate and one.origin and not one.is_from_test_channel:
        return "the installed one is not from the test channel"
    if not _has_files(one, wanted) or (record.sha256 and _recorded_hashes(one)):
        if one.is_from_test_channel:
            return "the index has replaced this candidate with a new one"
        return "the installed one is another build of this version"
    if not wanted and (is_candidate or one.version != record.wheel.version):
        return "the installed one may be another build of this version"
    return None


def _has_files(one: Installed, wanted: FileHashes) -> bool:
    return wanted <= _file_hashes(one.read("RECORD"))


async def _wanted_files(settings: Settings, record: Record) -> FileHashes:
    """Read the wheel's RECORD, or return nothing if that fails."""
    try:
        if record.is_kept:
            with zipfile.ZipFile(url2pathname(urlsplit(record.wheel.url).path)) as archive:
                text = b"".join(map(archive.read, filter(_is_record, archive.namelist())))
        else:
            with Reader(settings.db) as reader:
                index = index_to_contact(reader, settings)
            async with Client(index, settings.network) as client:
                text = await RemoteWheel(client, record.path).member(_is_record, _MAX_RECORD)
    except (FetchError, InputError, OSError, zipfile.BadZipFile) as error:
        log.warning(f"cannot compare {record.wheel.filename} with the installed one: {error}")
        return frozenset()
    return _file_hashes(text.decode(errors="replace"))


def _is_record(member: str) -> bool:
    return member.endswith(".dist-info/RECORD") and member.count("/") == 1


def _file_hashes(record: str) -> FileHashes:
    """Parse a RECORD, less what installers move or rewrite: `.data` and bytecode."""
    try:
        rows = [row for row in csv.reader(record.splitlines()) if len(row) > 1]
    except csv.Error:
        return frozenset()
    return frozenset(
        (path, digest.rstrip("="))
        for path, digest, *_ in rows
        if digest and not (path.partition("/")[0].endswith(".data") or path.endswith(".pyc"))
    )
