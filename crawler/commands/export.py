"""Write a static site: the calendar, a links page for each variant, and a copy of the catalog.

A selection narrows the pages. The catalog is always copied whole.
"""

from __future__ import annotations

import argparse
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from crawler.catalog.copies import write_public_copy
from crawler.cli import options
from crawler.cli.output import print_paths
from crawler.files import work_folder, write_atomically
from crawler.index.simple_pages import files_html
from crawler.lookup.answer import open_catalog
from crawler.model.days import EARLIEST_DAY
from crawler.model.errors import CannotTellError, InputError, NotFoundError
from crawler.model.selection import Selection
from crawler.model.settings import Settings, catalog_path
from crawler.model.wheel import LIVE
from crawler.publish.listings import history_links
from crawler.publish.page import calendar_page
from crawler.wheelhouse.folder import sha256_of

MANIFEST = ".torch-nightlies-export"
_CATALOG = "catalog.db"
_DRAFT = "torch-nightlies-{}.draft"
# A line of the manifest. One without a hash stands for whatever that file holds.
_ENTRY = re.compile(
    r"^(?:([0-9a-f]{64})  )?(index\.html|catalog\.db|[A-Za-z0-9][\w.-]*/links\.html)$", re.MULTILINE
)
EXAMPLE = "public"


def export(settings: Settings, selection: Selection, folder: Path, *, latest: bool) -> list[Path]:
    """Write the site. Every file is finished, from one snapshot, before any takes its place."""
    if os.path.realpath(folder / _CATALOG) == os.path.realpath(catalog_path(settings.db)):
        raise InputError(f"{folder} holds the catalog itself. Name another folder.")
    with open_catalog(settings, selection, needs_crawl=True) as context:
        # A mistyped year can fall in the built-in history, which must not replace a real site.
        would_lose = (folder / MANIFEST).exists() and context.evidence.has_crawled
        states = LIVE if would_lose else (*LIVE, "unchecked")
        if not context.reader.newest_day(selection._replace(states=states)):
            raise NotFoundError(
                f"The catalog has no nightly in that selection, so {folder} is left as it is."
            )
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
    """Write each file as a draft, and yield its name and path.

    The front page comes last, after all that it may lead to.
    """
    copy = work / _DRAFT.format("catalog")
    with (
        open_catalog(settings, selection) as context,
        tempfile.TemporaryDirectory() as scratch,
    ):
        write_public_copy(context.reader, os.path.join(scratch, _CATALOG), str(copy))
    yield _CATALOG, copy
    snapshot = Settings(db=str(copy))
    with open_catalog(snapshot, selection) as context:
        days = selection.on(context.reader.newest_day(selection)) if latest else selection
        for variant in context.reader.variants_with(
            days.between(days.first or EARLIEST_DAY, days.last)
        ):
            links = history_links(context, days._replace(variants=(variant,)))
            page = files_html(f"PyTorch nightlies for {variant}", links)
            yield f"{variant}/links.html", _write(work / _DRAFT.format(f"links-{variant}"), page)
    page = calendar_page(snapshot, selection.or_core_packages(), latest=latest)
    yield "index.html", _write(work / _DRAFT.format("index"), page)


def _write(draft: Path, text: str) -> Path:
    draft.write_bytes(text.encode())
    return draft


def _publish(drafts: dict[str, Path], folder: Path) -> None:
    earlier = _exported_files(folder)
    for name in drafts:
        is_foreign = os.path.lexists(folder / name) and name not in earlier
        if is_foreign or (folder / name).parent.is_file():
            raise InputError(
                f"{folder / name} was not written by an export, or has been edited since, and"
                " would be replaced. Move it away first."
            )
    for draft in drafts.values():
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
    new = [(name, sha256_of(draft).hex()) for name, draft in drafts.items()]
    # First, so that after a kill every file of ours is still known to be ours.
    _write_manifest(folder, [*earlier.items(), *new])
    for name, draft in drafts.items():
        (folder / name).parent.mkdir(exist_ok=True)
        draft.replace(folder / name)
    for name in earlier.keys() - drafts.keys():
        (folder / name).unlink()
        with suppress(OSError):
            (folder / name).parent.rmdir()
    _write_manifest(folder, new)


def _exported_files(folder: Path) -> dict[str, str]:
    """Return the hash of each file that is still as an export left it."""
    manifest = folder / MANIFEST
    entries = _ENTRY.findall(manifest.read_text("latin-1")) if manifest.exists() else []
    found = {n: sha256_of(folder / n).hex() for _, n in entries if (folder / n).is_file()}
    return {n: found[n] for digest, n in entries if n in found and digest in ("", found[n])}


def _write_manifest(folder: Path, files: Iterable[tuple[str, str]]) -> None:
    lines = (f"{digest}  {name}\n" for name, digest in sorted(set(files)))
    write_atomically(folder / MANIFEST, "".join(lines))


def _clear(work: Path) -> None:
    for draft in work.glob(_DRAFT.format("*") + "*"):
        draft.unlink()


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="other files in it are left alone")
    options.add_selection(parser)
    options.add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    settings, selection = options.settings_from(arguments), options.selection_from(arguments)
    written = export(settings, selection, arguments.folder.expanduser(), latest=arguments.latest)
    print_paths(written, arguments.format)
    return 0
