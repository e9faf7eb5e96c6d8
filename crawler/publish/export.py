"""Writing the catalog as a static site."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from crawler.calendar.page import calendar_page
from crawler.catalog.public_copy import write_public_copy
from crawler.files import work_folder, write_atomically
from crawler.formats.simple_pages import files_html
from crawler.model.days import EARLIEST_DAY
from crawler.model.errors import CannotTellError, InputError
from crawler.model.selection import Selection
from crawler.model.settings import Settings, catalog_path
from crawler.operations.answering import inquire
from crawler.publish.listings import history_links

MANIFEST = ".torch-nightlies-export"
_CATALOG = "catalog.db"
_OURS = re.compile(r"^(?:index\.html|catalog\.db|[A-Za-z0-9][\w.-]*/links\.html)$", re.MULTILINE)


def export(settings: Settings, selection: Selection, folder: Path, *, latest: bool) -> list[Path]:
    """Every file is finished, from one snapshot, before any takes its place."""
    if os.path.realpath(folder / _CATALOG) == os.path.realpath(catalog_path(settings.db)):
        raise InputError(f"{folder} holds the catalog itself. Name another folder.")
    with work_folder(folder / ".drafts", "export") as work:
        try:
            _clear(work)
            drafts = dict(_drafts(settings, selection, work, latest))
            _publish(drafts, folder)
        except OSError as error:
            raise CannotTellError(f"cannot export to {folder}: {error.strerror}") from None
        finally:
            _clear(work)
    return [folder / name for name in drafts]


def _drafts(
    settings: Settings, selection: Selection, work: Path, latest: bool
) -> Iterator[tuple[str, Path]]:
    """The front page comes last, after all that it may lead to."""
    copy = work / "catalog.draft"
    with (
        inquire(settings, selection, needs_crawl=True) as inquiry,
        tempfile.TemporaryDirectory() as scratch,
    ):
        write_public_copy(inquiry.reader, os.path.join(scratch, _CATALOG), str(copy))
    yield _CATALOG, copy
    snapshot = Settings(db=str(copy))
    with inquire(snapshot, selection) as inquiry:
        days = selection.on(inquiry.reader.newest_day(selection)) if latest else selection
        for variant in inquiry.reader.variants_with(
            days.between(days.first or EARLIEST_DAY, days.last)
        ):
            links = history_links(inquiry, days._replace(variants=(variant,)))
            page = files_html(f"PyTorch nightlies for {variant}", links)
            yield f"{variant}/links.html", _write(work / f"links-{variant}.draft", page)
    page = calendar_page(snapshot, selection.or_core_packages(), latest=latest)
    yield "index.html", _write(work / "index.draft", page)


def _write(draft: Path, text: str) -> Path:
    draft.write_bytes(text.encode())
    return draft


def _publish(drafts: dict[str, Path], folder: Path) -> None:
    manifest = folder / MANIFEST
    earlier = set(_OURS.findall(manifest.read_text("latin-1"))) if manifest.exists() else set()
    for name in drafts:
        is_foreign = os.path.lexists(folder / name) and name not in earlier
        if is_foreign or (folder / name).parent.is_file():
            raise InputError(
                f"{folder / name} was not written by an export, and would be replaced."
            )
    for draft in drafts.values():
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
    # First, so that after a kill every file of ours is still known to be ours.
    write_atomically(manifest, "".join(f"{name}\n" for name in sorted({*earlier, *drafts})))
    for name, draft in drafts.items():
        (folder / name).parent.mkdir(exist_ok=True)
        draft.replace(folder / name)
    for name in earlier - drafts.keys():
        (folder / name).unlink(missing_ok=True)
        with suppress(OSError):
            (folder / name).parent.rmdir()
    write_atomically(manifest, "".join(f"{name}\n" for name in sorted(drafts)))


def _clear(work: Path) -> None:
    for draft in work.glob("*.draft*"):
        draft.unlink()
