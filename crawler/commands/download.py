"""Save a day's set, a range of days, or whatever a file pins, into a wheelhouse.

It goes on where an earlier download stopped, and replaces a kept wheel only if it is damaged.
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
from crawler.wheelhouse.folder import Wheelhouse
from crawler.wheelhouse.integrity import DamagedWheelError
from crawler.wheelhouse.saving import Saver, Saving
from crawler.workers import run_until_stopped

DEFAULT_WHEELHOUSE = "wheelhouse"
# Entered for as long as the wheels download, with those that do and the bytes still to come.
Watch = Callable[[list[Saving], int], AbstractContextManager[object]]
EXAMPLE = "--last 7 --variant cu130"


def for_downloading(settings: Settings) -> Settings:
    """Create the wheelhouse if need be, and return settings that name it."""
    name = settings.wheelhouse or DEFAULT_WHEELHOUSE
    try:
        Wheelhouse(name).root.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot use {name} as a wheelhouse: {error.strerror}") from None
    return settings._replace(wheelhouse=name)


def download(settings: Settings, sets: Iterable[Resolution], watch: Watch) -> list[Saving]:
    """Save the sets' wheels into the wheelhouse, and store their hashes in the catalog.

    The catalog is locked only at the end, since a download can take hours.
    """
    wheelhouse = Wheelhouse(settings.wheelhouse or DEFAULT_WHEELHOUSE)
    marks = {record.path: record.reuploaded for found in sets for record in found.records}
    with Reader(settings.db) as reader:
        index = index_to_contact(reader, settings)
        stored = {wheel: content_of(reader, wheel) for wheel in marks}
    savings = [Saving(w, Content(one.sha256, one.size), marks[w]) for w, one in stored.items()]

    async def job() -> None:
        with work_folder(wheelhouse.root / ".partial", "download") as work:
            async with Client(index, settings.network) as client:
                saver = Saver(client, wheelhouse, work)
                await saver.survey(savings)
                waiting = [saving for saving in savings if saving.status == "waiting"]
                with watch(waiting, sum(map(saver.bytes_to_go, waiting))):
                    await saver.download(waiting)
        learned = {saving.wheel: _content_upstream(saving) for saving in savings}
        if news := {w: new for w, new in learned.items() if _is_news(new, stored[w])}:
            async with open_writer(settings) as writer, writer.transaction():
                await store_contents(writer, news)

    run_until_stopped(job())
    return savings


def _content_upstream(saving: Saving) -> Content:
    """Return what is now known of the index's copy of a wheel.

    A kept file speaks for the index's only if nothing says that it was replaced.
    """
    is_same = saving.status == "downloaded" or (
        saving.status == "kept" and not saving.was_reuploaded
    )
    return saving.own._replace(etag=saving.said.etag) if is_same else saving.said


def _is_news(content: Content, stored: Stored) -> bool:
    return not stored.agrees_with(content) or bool(content.sha256 and not stored.sha256)


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_naming(parser, "default: the latest torch torchvision torchaudio")
    options.add_selection(parser)
    options.add_hardware(parser)
    options.add_wheelhouse(parser, "default: $CRAWLER_WHEELHOUSE, else ./wheelhouse")
    options.add_network(parser)
    options.add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    request = options.request_from(arguments).or_latest()
    settings = for_downloading(options.settings_from(arguments))
    try:
        sets = _sets(settings, request)
    except DamagedWheelError:  # Its dependencies cannot be read, so the index must give them.
        sets = _sets(settings._replace(wheelhouse=None), request)
    savings = download(settings, sets, _progress)
    place = Wheelhouse(settings.wheelhouse or "").path_of
    if arguments.format == "json":
        print_json([_as_json(saving, place(saving.wheel)) for saving in savings])
    else:
        print_lines(str(place(saving.wheel)) for saving in savings if saving.status != "failed")
    for saving in (saving for saving in savings if saving.status == "differs"):
        note(
            f"Warning: the kept {saving.wheel} differs from the index's, which may have been"
            " uploaded again. It is left as it is: move it away to download the other."
        )
    for saving in (saving for saving in savings if saving.was_damaged):
        outcome = "has been replaced" if saving.status == "downloaded" else "is left as it is"
        note(f"Warning: the kept {saving.wheel} was found damaged, and {outcome}.")
    new = sum(saving.status == "downloaded" for saving in savings)
    failed = [f"{saving.wheel}: {saving.problem}" for saving in savings if saving.problem]
    note(
        f"Downloaded {count(new, 'wheel')}; {len(savings) - new - len(failed):,} were kept already."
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


def _as_json(saving: Saving, path: Path) -> dict[str, object]:
    return {
        "path": path,
        "status": saving.status,
        "size": saving.own.size,
        "sha256": saving.own.sha256 and saving.own.sha256.hex(),
        "problem": saving.problem or None,
    }


@contextmanager
def _progress(savings: list[Saving], to_go: int) -> Iterator[None]:
    if savings:
        is_known = all(saving.size for saving in savings)
        size = f"{describe_size(to_go)} to go" if is_known else "the size is not known"
        note(f"Downloading {count(len(savings), 'wheel')}: {size}.")
    if not (savings and sys.stderr.isatty()):
        yield
        return
    from rich.console import Console
    from rich.live import Live
    from rich.progress import BarColumn, DownloadColumn, Progress, TransferSpeedColumn

    bar = Progress(BarColumn(), DownloadColumn(), TransferSpeedColumn())
    task = bar.add_task("", total=sum(saving.size or 0 for saving in savings) or None)

    def render() -> Progress:
        bar.update(task, completed=sum(saving.received for saving in savings))
        return bar

    with Live(console=Console(stderr=True), get_renderable=render, transient=True):
        yield
