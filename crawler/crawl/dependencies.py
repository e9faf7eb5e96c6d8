"""Reading what wheels depend on: from their sidecars, or else out of the wheels themselves."""

from __future__ import annotations

import hashlib
import io
import re
from collections.abc import Sequence

from crawler.catalog.dependencies import (
    advertised_sidecar,
    attach_metadata,
    store_dependencies,
    unread_sidecars,
)
from crawler.context import Run
from crawler.formats.metadata import MAX_METADATA_BYTES, parse_metadata
from crawler.http.client import Client
from crawler.http.download import Download
from crawler.http.failures import FetchError
from crawler.http.ranges import fetch_member
from crawler.model.errors import InputError
from crawler.model.names import WheelPath
from crawler.model.selection import Selection
from crawler.model.text import count
from crawler.model.wheel import Dependencies
from crawler.workers import for_each

_BATCH = 200
_COPIES_TO_TRY = 2


async def fetch_advertised(run: Run, selection: Selection) -> None:
    """Read each distinct sidecar that links advertise for the selection, once."""
    unsaved: dict[bytes, Dependencies] = {}
    problems: list[str] = []

    async def save() -> None:
        batch = dict(unsaved)
        unsaved.clear()
        async with run.writer.transaction():
            await store_dependencies(run.writer, batch)
        run.report.sidecars += len(batch)

    async def fetch(item: tuple[bytes, list[WheelPath]]) -> None:
        digest, wheels = item
        for wheel in wheels[:_COPIES_TO_TRY]:
            try:
                _, unsaved[digest] = await _from_sidecar(run.client, wheel, digest)
                break
            except (FetchError, InputError) as error:
                problem = f"{wheel}.metadata: {error}"
        else:
            problems.append(problem)
        run.progress("sidecars")
        if len(unsaved) >= _BATCH:
            await save()

    await for_each(unread_sidecars(run.reader, selection).items(), fetch, run.workers)
    await save()
    if problems:
        run.report.warnings.append(
            f"{count(len(problems), 'sidecar')} could not be used. The first: {min(problems)}"
        )


async def fetch_missing(run: Run, wheels: Sequence[WheelPath]) -> None:
    """Read these very wheels' metadata, whether or not a sidecar was advertised."""
    advertised = {wheel: advertised_sidecar(run.reader, wheel) for wheel in wheels}

    async def fetch(wheel: WheelPath) -> None:
        try:
            try:
                digest, dependencies = await _from_sidecar(run.client, wheel, advertised[wheel])
            except (FetchError, InputError):
                data = await fetch_member(run.client, wheel, _is_metadata, MAX_METADATA_BYTES)
                digest, dependencies = _digest(data), parse_metadata(data, wheel.package)
        except (FetchError, InputError) as error:
            run.report.warnings.append(f"Cannot read the metadata of {wheel}: {error}")
            return
        async with run.writer.transaction():
            await store_dependencies(run.writer, {digest: dependencies})
            await attach_metadata(run.writer, {wheel: digest})
        run.progress("sidecars")

    await for_each(wheels, fetch, run.workers)


async def _from_sidecar(
    client: Client, wheel: WheelPath, advertised: bytes | None
) -> tuple[bytes, Dependencies]:
    body = io.BytesIO()
    reply = await client.get(f"{wheel}.metadata", Download(body, MAX_METADATA_BYTES), {})
    if reply.status != 200:
        raise FetchError(f"HTTP {reply.status}")
    digest = _digest(body.getvalue())
    if advertised not in (None, digest):
        raise InputError("it does not match the hash on the page")
    return digest, parse_metadata(body.getvalue(), wheel.package)


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def _is_metadata(member: str) -> bool:
    return re.fullmatch(r"[^/]+\.dist-info/METADATA", member) is not None
