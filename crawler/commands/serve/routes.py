"""Answer each path of the served index, independently of the HTTP server."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from crawler.catalog.index import index_of
from crawler.index.simple_pages import JSON_TYPE, files_html, files_json, names_html, names_json
from crawler.lookup.answer import LookupContext
from crawler.model.absence import Absence, absence_error
from crawler.model.errors import InputError
from crawler.model.names import Channel, WheelPath, channel_prefix, normalize_name
from crawler.model.selection import Selection
from crawler.model.selectors import parse_date
from crawler.model.settings import Settings
from crawler.model.urls import IndexAddress
from crawler.model.variants import plain_variant
from crawler.model.wheel import Record
from crawler.publish.listings import (
    Purged,
    doubt_about_day,
    history_links,
    is_own_package,
    links_of,
    records_as_of,
    records_of,
    release_records,
)
from crawler.wheelhouse.folder import wheelhouse_of

_NAME = r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}"
_LINKS = re.compile(rf"/({_NAME})/links\.html")
_PAGE = re.compile(
    r"/(?:(whl/nightly|whl/test|whl)|([0-9]{4}-[0-9]{2}-[0-9]{2})(?=/.))"
    rf"(?:/({_NAME}))?(?:/({_NAME}))?(/?)"
)
_RELEASE_ROOTS: dict[str | None, Channel] = {"whl": "stable", "whl/test": "test"}


class Page(NamedTuple):
    content_type: str
    body: bytes


class Redirect(NamedTuple):
    location: str


class Refusal(NamedTuple):
    status: int
    reason: str


Answer = Page | Redirect | Refusal
NOT_FOUND = Refusal(404, "There is no such page.")


class Routes:
    """Map request paths to pages, redirects and refusals.

    `ask_upstream` gives the names on one of upstream's pages, or None if it cannot be read.
    """

    def __init__(
        self,
        context: LookupContext,
        settings: Settings,
        content_type: str,
        ask_upstream: Callable[[IndexAddress, str], Sequence[str] | None],
    ) -> None:
        self._ask_upstream = ask_upstream
        self._context, self._reader, self._content_type = context, context.reader, content_type
        self._wheelhouse = wheelhouse_of(settings)
        self._index = index_of(context.reader, settings)

    def page(self, path: str) -> Answer:
        if path.endswith("/index.html"):
            path = path.removesuffix("index.html")
        if links := _LINKS.fullmatch(path):
            return self._links_page(links[1])
        if not (match := _PAGE.fullmatch(path)):
            return NOT_FOUND
        root, date, first, second, slash = match.groups()
        if refusal := self._missing_channel(channel := _RELEASE_ROOTS.get(root, "nightly")):
            return refusal
        if not slash:
            _, _, name = path.rpartition("/")
            return Redirect(f"{name}/")
        try:
            day = parse_date(date) if date else None
        except InputError as error:
            return Refusal(404, str(error))
        is_variant = first and self._is_variant(first, channel)
        variant, package = (first, second) if is_variant else (None, first)
        if not variant and (day or second or plain_variant(first or "")):
            return Refusal(404, f"The catalog has no variant {first}.")
        selection = Selection(variants=(variant,) if variant else (), channel=channel)
        if day and (doubt := doubt_about_day(self._context, selection.of("torch"), day)):
            return _refusal(doubt)
        if not package:
            return self._names_page(selection)
        if package != normalize_name(package):
            return Redirect(f"../{normalize_name(package)}/")
        return self._package_page(selection.of(package), day, path)

    def has_current_copy(self, wheel: WheelPath) -> bool:
        """Tell whether a kept release is served: a candidate is not, once it is overwritten."""
        if self._missing_channel(wheel.channel):
            return False
        selection = Selection(packages=(wheel.package,), channel=wheel.channel)
        return any(r.path == wheel and r.is_kept for r in records_of(self._context, selection))

    def file(self, wheel: WheelPath, suffix: str) -> Answer:
        """Redirect to upstream for a wheel that is not kept, or for its metadata file."""
        selection = Selection(packages=(wheel.package,), channel=wheel.channel).on(wheel.date)
        own = (record for record in self._reader.records(selection) if record.path == wheel)
        if not (record := next(own, None)):
            return NOT_FOUND
        if record.wheel.state == "gone":
            return Refusal(404, "That wheel is gone from the index, and was not kept.")
        return Redirect(record.wheel.url + suffix)

    def _missing_channel(self, channel: Channel) -> Refusal | None:
        if channel == "nightly" or self._reader.packages(channel):
            return None
        return Refusal(
            404, f"The catalog has no {channel} channel. Run `crawl --channel {channel}`."
        )

    def _is_variant(self, name: str, channel: Channel = "nightly") -> bool:
        is_kept = bool(plain_variant(name) and self._kept(channel, name))
        return is_kept or self._reader.has_variant(name, channel)

    def _kept(self, channel: Channel, *folders: str) -> list[WheelPath]:
        return self._wheelhouse.wheels_in(folders, channel) if self._wheelhouse else []

    def _links_page(self, variant: str) -> Answer:
        if not self._is_variant(variant):
            return Refusal(404, f"The catalog has no variant {variant}.")
        links = history_links(self._context, Selection(variants=(variant,)), "..")
        return Page("text/html", files_html(f"PyTorch nightlies for {variant}", links).encode())

    def _names_page(self, selection: Selection) -> Answer:
        names = {
            *self._reader.packages_with(selection),
            *(wheel.package for wheel in self._kept(selection.channel, "", *selection.folders)),
            *(() if selection.variants else self._reader.variants_with_wheels(selection.channel)),
        }
        is_json = self._content_type == JSON_TYPE
        text = names_json(sorted(names)) if is_json else names_html("Packages", sorted(names))
        return Page(self._content_type, text.encode())

    def _package_page(self, selection: Selection, day: dt.date | None, path: str) -> Answer:
        package = selection.first_package
        if (records := self._records(selection, day)) is None:
            return self._upstream_page(selection)
        if not isinstance(records, list):
            return _refusal(records)
        to_root = "/".join([".."] * (path.count("/") - 1))
        if not (links := links_of(self._context, selection, records, to_root)):
            return Refusal(404, f"The catalog has no such wheel of {package}.")
        render = files_json if self._content_type == JSON_TYPE else files_html
        return Page(self._content_type, render(package, links).encode())

    def _records(
        self, selection: Selection, day: dt.date | None
    ) -> list[Record] | Absence | Purged | None:
        """Return what a package's page lists, or None if that is left to upstream."""
        context = self._context
        if selection.channel != "nightly":
            records = release_records(context, selection)
            return records and list(map(self._with_hash, records))
        if not is_own_package(context, selection.first_package):
            return [record for record in records_of(context, selection) if record.is_kept] or None
        return records_as_of(context, selection, day) if day else records_of(context, selection)

    def _with_hash(self, record: Record) -> Record:
        if record.sha256 or not (record.is_kept and self._wheelhouse):
            return record
        return record._replace(sha256=self._wheelhouse.sha256_of(record.path))

    def _upstream_page(self, selection: Selection) -> Answer:
        """Redirect only to a page that upstream links: the rest answer 403, at which uv stops."""
        package, channel = selection.first_package, selection.channel
        folder = channel_prefix(channel) + "".join(f"{name}/" for name in selection.variants)
        known = (
            self._context.evidence.folder_links(folder.rstrip("/"))
            if selection.variants
            else self._reader.root_links(channel)
        )
        names = known or self._ask_upstream(self._index, folder) or [package]
        if name := next((name for name in names if normalize_name(name) == package), None):
            return Redirect(self._index.url_of(f"{folder}{name}/"))
        return Refusal(404, f"The index has no package {package} here.")


def _refusal(why: Absence | Purged) -> Refusal:
    if isinstance(why, Purged):
        return Refusal(
            404, f"The {why.package} of {why.day} is gone from the index, and was not kept."
        )
    return Refusal(404, str(absence_error(why)))
