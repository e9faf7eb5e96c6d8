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
from crawler.model.names import WheelPath, normalize_name
from crawler.model.selection import Selection
from crawler.model.selectors import parse_date
from crawler.model.settings import Settings
from crawler.model.urls import UPSTREAM_PATH, IndexAddress
from crawler.model.variants import plain_variant
from crawler.publish.listings import (
    Purged,
    doubt_about_day,
    history_links,
    is_nightly,
    links_of,
    records_as_of,
    records_of,
)
from crawler.wheelhouse.folder import wheelhouse_of

_NAME = r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}"
_LINKS = re.compile(rf"/({_NAME})/links\.html")
_PAGE = re.compile(
    rf"/(?:whl/nightly|([0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}})(?=/.))(?:/({_NAME}))?(?:/({_NAME}))?(/?)"
)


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
        date, first, second, slash = match.groups()
        if not slash:
            _, _, name = path.rpartition("/")
            return Redirect(f"{name}/")
        try:
            day = parse_date(date) if date else None
        except InputError as error:
            return Refusal(404, str(error))
        variant, package = (first, second) if first and self._is_variant(first) else (None, first)
        if not variant and (day or second or plain_variant(first or "")):
            return Refusal(404, f"The catalog has no variant {first}.")
        selection = Selection(variants=(variant,) if variant else ())
        if day and (doubt := doubt_about_day(self._context, selection.of("torch"), day)):
            return _refusal(doubt)
        if not package:
            return self._names_page(selection)
        if package != normalize_name(package):
            return Redirect(f"../{normalize_name(package)}/")
        return self._package_page(selection.of(package), day, path)

    def file(self, wheel: WheelPath, suffix: str) -> Answer:
        """Redirect to upstream for a wheel that is not kept, or for its metadata file."""
        selection = Selection(packages=(wheel.package,)).on(wheel.date)
        own = (record for record in self._reader.records(selection) if record.path == wheel)
        if not (record := next(own, None)):
            return NOT_FOUND
        if record.wheel.state == "gone":
            return Refusal(404, "That wheel is gone from the index, and was not kept.")
        return Redirect(record.wheel.url + suffix)

    def _is_variant(self, name: str) -> bool:
        return self._reader.has_variant(name) or bool(self._kept(name) and plain_variant(name))

    def _kept(self, *folders: str) -> list[WheelPath]:
        return self._wheelhouse.wheels_in(folders) if self._wheelhouse else []

    def _links_page(self, variant: str) -> Answer:
        if not self._is_variant(variant):
            return Refusal(404, f"The catalog has no variant {variant}.")
        links = history_links(self._context, Selection(variants=(variant,)), f"..{UPSTREAM_PATH}")
        return Page("text/html", files_html(f"PyTorch nightlies for {variant}", links).encode())

    def _names_page(self, selection: Selection) -> Answer:
        names = {
            *self._reader.packages_with(selection),
            *(wheel.package for wheel in self._kept("", *selection.folders)),
            *(() if selection.variants else self._reader.variants_with_wheels()),
        }
        is_json = self._content_type == JSON_TYPE
        text = names_json(sorted(names)) if is_json else names_html("Packages", sorted(names))
        return Page(self._content_type, text.encode())

    def _package_page(self, selection: Selection, day: dt.date | None, path: str) -> Answer:
        package = selection.first_package
        if is_nightly(self._context, package):
            context = self._context
            records = (
                records_as_of(context, selection, day) if day else records_of(context, selection)
            )
        elif not (records := [r for r in records_of(self._context, selection) if r.is_kept]):
            return self._upstream_page(next(iter(selection.variants), ""), package)
        if not isinstance(records, list):
            return _refusal(records)
        kept_root = "../" * (path.count("/") - 1) + UPSTREAM_PATH.lstrip("/")
        if not (links := links_of(self._context, selection, records, kept_root)):
            return Refusal(404, f"The catalog has no such wheel of {package}.")
        render = files_json if self._content_type == JSON_TYPE else files_html
        return Page(self._content_type, render(package, links).encode())

    def _upstream_page(self, variant: str, package: str) -> Answer:
        """Redirect only to a page that upstream links: the rest answer 403, at which uv stops."""
        folder = f"{variant}/" if variant else ""
        evidence = self._context.evidence
        known = evidence.folder_links(variant) if variant else self._reader.root_links()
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
