"""Save a day's or a release's set, a range of days, or whatever a file pins, into a wheelhouse.

It goes on where an earlier download stopped, and replaces a kept wheel only if it is damaged.
An overwritten release candidate is downloaded again, and the old one moves to .replaced/.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from crawler.catalog.index import index_to_contact
from crawler.catalog.reader import Reader
from crawler.catalog.wheel_facts import Stored, content_of, store_contents
from crawler.catalog.writer import open_writer
from crawler.cli import options
from crawler.cli.output import note, print_json, print_lines
from crawler.files import work_folder
from crawler.index.client import Client
from crawler.model.errors import CannotTellError, InputError
from crawler.model.settings import Settings
from crawler.model.text import count, describe_size
from crawler.model.wheel import Content
from crawler.request.arguments import Request
from crawler.resolver.days import resolve_selection
from crawler.resolver.resolution import Resolution
from crawler.wheelhouse.download import Downloader, WheelDownload
from crawler.wheelhouse.folder import DamagedWheelError, Wheelhouse
from crawler.workers import run_until_stopped

DEFAULT_WHEELHOUSE = "wheelhouse"
# Entered for as long as the wheels download, with those that do and the bytes still to come.
Watch = Callable[[list[WheelDownload], int], AbstractContextManager[object]]
EXAMPLE = "--last 7 --variant cu130"


def for_downloading(settings: Settings) -> Settings:
    """Create the wheelhouse if need be, and return settings that name it."""
    name = settings.wheelhouse or DEFAULT_WHEELHOUSE
    try:
        Wheelhouse(name).root.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot use {name} as a wheelhouse: {error.strerror}") from None
    return settings._replace(wheelhouse=name)


def download(settings: Settings, sets: Iterable[Resolution], watch: Watch) -> list[WheelDownload]:
    """Save the sets' wheels into the wheelhouse, and store their hashes in the catalog.

    The catalog is locked only at the end, since a download can take hours.
    """
    wheelhouse = Wheelhouse(settings.wheelhouse or DEFAULT_WHEELHOUSE)
    marks = {record.path: record.reuploaded for found in sets for record in found.records}
    with Reader(settings.db) as reader:
        index = index_to_contact(reader, settings)
        stored = {wheel: content_of(reader, wheel) for wheel in marks}
    downloads = [
        WheelDownload(w, Content(one.sha256, one.size), marks[w]) for w, one in stored.items()
    ]

    async def job() -> None:
        with work_folder(wheelhouse.root / ".partial", "download") as work:
            async with Client(index, settings.network) as client:
                downloader = Downloader(client, wheelhouse, work)
                await downloader.prepare(downloads)
                waiting = [item for item in downloads if item.status == "waiting"]
                with watch(waiting, sum(map(downloader.bytes_to_go, waiting))):
                    await downloader.download(waiting)
        learned = {item.wheel: _content_upstream(item) for item in downloads}
        if news := {w: new for w, new in learned.items() if _is_news(new, stored[w])}:
            async with open_writer(settings) as writer, writer.transaction():
                await store_contents(writer, news)

    run_until_stopped(job())
    return downloads


def _content_upstream(item: WheelDownload) -> Content:
    """Return what is now known of the index's copy of a wheel.

    A kept file speaks for the index's only if nothing says that it was replaced.
    """
    is_same = item.status == "downloaded" or (item.status == "kept" and not item.was_reuploaded)
    return item.own._replace(etag=item.advertised.etag) if is_same else item.advertised


def _is_news(content: Content, stored: Stored) -> bool:
    return not stored.agrees_with(content) or bool(content.sha256 and not stored.sha256)


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_naming(parser, "default: the latest torch torchvision torchaudio")
    options.add_channel(parser)
    options.add_selection(parser)
    options.add_hardware(parser)
    options.add_wheelhouse(parser, "default: $CRAWLER_WHEELHOUSE, else ./wheelhouse")
    options.add_network(parser)
    options.add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    request = options.request_from(arguments, for_set=True).or_latest()
    settings = for_downloading(options.settings_from(arguments))
    try:
        sets = _sets(settings, request)
    except DamagedWheelError:  # Its dependencies cannot be read, so the index must give them.
        sets = _sets(settings._replace(wheelhouse=None), request)
    downloads = download(settings, sets, _progress)
    place = Wheelhouse(settings.wheelhouse or "").path_of
    if arguments.format == "json":
        print_json([_as_json(item, place(item.wheel)) for item in downloads])
    else:
        print_lines(str(place(item.wheel)) for item in downloads if item.status != "failed")
    for item in (item for item in downloads if item.status == "differs"):
        note(
            f"Warning: the kept {item.wheel} differs from the index's, which may have been"
            " uploaded again. It is left as it is: move it away to download the other."
        )
    for item in (item for item in downloads if item.was_damaged):
        outcome = "has been replaced" if item.status == "downloaded" else "is left as it is"
        note(f"Warning: the kept {item.wheel} was found damaged, and {outcome}.")
    for item in (item for item in downloads if item.set_aside and item.status == "downloaded"):
        note(
            f"The candidate {item.wheel} was overwritten on the index, and this is the new one."
            f" The old one is kept as {item.set_aside}"
        )
    new = sum(item.status == "downloaded" for item in downloads)
    failed = [f"{item.wheel}: {item.problem}" for item in downloads if item.problem]
    note(
        f"Downloaded {count(new, 'wheel')};"
        f" {len(downloads) - new - len(failed):,} were kept already."
    )
    if failed:
        raise CannotTellError(
            "\n  ".join(["Not finished; run it again to go on. What failed:", *failed])
        )
    return 0


def _sets(settings: Settings, request: Request) -> list[Resolution]:
    answer = resolve_selection(
        settings, request.selection, latest=request.latest, is_one_day=request.is_one_day
    )
    note(*answer.notes)
    return answer.sets()


def _as_json(item: WheelDownload, path: Path) -> dict[str, object]:
    return {
        "path": path,
        "status": item.status,
        "size": item.own.size,
        "sha256": item.own.sha256 and item.own.sha256.hex(),
        "channel": item.wheel.channel,
        "replaced": item.set_aside,
        "problem": item.problem or None,
    }


@contextmanager
def _progress(downloads: list[WheelDownload], to_go: int) -> Iterator[None]:
    if downloads:
        is_known = all(item.size for item in downloads)
        size = f"{describe_size(to_go)} to go" if is_known else "the size is not known"
        note(f"Downloading {count(len(downloads), 'wheel')}: {size}.")
    if not (downloads and sys.stderr.isatty()):
        yield
        return
    from rich.console import Console
    from rich.live import Live
    from rich.progress import BarColumn, DownloadColumn, Progress, TransferSpeedColumn

    bar = Progress(BarColumn(), DownloadColumn(), TransferSpeedColumn())
    task = bar.add_task("", total=sum(item.size or 0 for item in downloads) or None)

    def render() -> Progress:
        bar.update(task, completed=sum(item.received for item in downloads))
        return bar

    with Live(console=Console(stderr=True), get_renderable=render, transient=True):
        yield
