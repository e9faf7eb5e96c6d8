"""Where the files are: under the index, unless it is a mirror of the pages alone."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from crawler.crawl.session import Run
from crawler.index.retries import FetchError
from crawler.model.errors import InputError
from crawler.model.names import WheelPath
from crawler.model.urls import UPSTREAM_INDEX, parse_index_url

_SAMPLES = 3


async def find_file_host(run: Run, links: Mapping[str, Sequence[WheelPath]]) -> None:
    """`links` has, for each root that this run's pages link to, some of their wheels."""
    index = run.client.index
    linked = max(links, key=lambda root: (root == UPSTREAM_INDEX, root != index.root), default="")
    try:
        root = parse_index_url(linked).root
    except InputError:
        return
    if not index.files_root and root in (index.root, run.reader.setting("checked_links_url")):
        return
    wheels = links[linked][:: len(links[linked]) // _SAMPLES + 1]
    try:
        is_own = await _serves(run, None, wheels)
        if not is_own and not await _serves(run, root, wheels):
            return
    except FetchError:
        return
    finally:
        run.client.index = index
    run.client.index = index._replace(files_root=None if is_own else root)
    async with run.writer.transaction():
        await run.writer.set("checked_links_url", root)
        await run.writer.set("files_url", None if is_own else root)
    if not is_own and root != index.files_root:
        run.report.notes.append(f"{index.root} has only pages, so wheels' URLs are under {root}.")


async def _serves(run: Run, files_root: str | None, wheels: Sequence[WheelPath]) -> bool:
    run.client.index = run.client.index._replace(files_root=files_root)
    for wheel in wheels:
        reply = await run.client.peek(str(wheel))
        if reply.status in (200, 206) and "html" not in reply.headers.get("Content-Type", ""):
            return True
    return False
