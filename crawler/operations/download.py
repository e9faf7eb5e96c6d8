"""Saving sets into a wheelhouse."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager

from crawler.catalog.index import index_to_contact
from crawler.catalog.reader import Reader
from crawler.catalog.wheel_facts import Stored, content_of, store_contents
from crawler.catalog.writer import open_writer
from crawler.files import work_folder
from crawler.index.client import Client
from crawler.model.errors import InputError
from crawler.model.settings import Settings
from crawler.model.wheel import Content
from crawler.resolver.outcomes import Resolution
from crawler.wheelhouse.folder import Wheelhouse
from crawler.wheelhouse.saving import Saver, Saving
from crawler.workers import run_until_stopped

DEFAULT_WHEELHOUSE = "wheelhouse"
# Entered for as long as the wheels download, with those that do and the bytes still to come.
Watch = Callable[[list[Saving], int], AbstractContextManager[object]]


def for_downloading(settings: Settings) -> Settings:
    """With a wheelhouse that is there."""
    name = settings.wheelhouse or DEFAULT_WHEELHOUSE
    try:
        Wheelhouse(name).root.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot use {name} as a wheelhouse: {error.strerror}") from None
    return settings._replace(wheelhouse=name)


def download(settings: Settings, sets: Iterable[Resolution], watch: Watch) -> list[Saving]:
    """The catalog is locked only at the end, since a download can take hours."""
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
    """A kept file speaks for the index's only if nothing says that it was replaced."""
    is_same = saving.status == "downloaded" or (
        saving.status == "kept" and not saving.was_reuploaded
    )
    return saving.own._replace(etag=saving.said.etag) if is_same else saving.said


def _is_news(content: Content, stored: Stored) -> bool:
    return not stored.agrees_with(content) or bool(content.sha256 and not stored.sha256)
