"""Whether what came back is the page that was asked for, of the index that was meant."""

from __future__ import annotations

from collections.abc import Collection

from crawler.catalog.pages import PagePath, PageRecord
from crawler.index.pages import Page
from crawler.model.errors import InputError
from crawler.model.names import build_date
from crawler.model.urls import without_query
from crawler.model.variants import plain_variant

_NOT_NIGHTLY = "{} is not the nightly index: {}. PyTorch's ends in /whl/nightly/."


def check_channel(root: str, record: PageRecord, page: Page) -> None:
    """/whl/ and /whl/test/ look just like it, and would file every wheel under a wrong path."""
    if not record.path and "nightly" in record.names:
        raise InputError(_NOT_NIGHTLY.format(root, "it links to one"))
    if record.kind == "package" and record.place.package == "torch" and page.links:
        versions = {link.wheel.version for link in page.links}
        if 2 * sum(build_date("torch", version) is None for version in versions) > len(versions):
            raise InputError(_NOT_NIGHTLY.format(root, "its torch builds have no dates"))


def is_plausible(
    record: PageRecord, page: Page, before: PageRecord | None, root_names: Collection[str]
) -> bool:
    """Error and login pages have links too, but not the ones that belong here."""
    if not record.path:
        is_familiar = not before or not set(before.names).isdisjoint(record.names)
        return record.kind == "folder" and is_familiar
    if record.kind != "folder":
        had_ours = before and (before.names or before.days) and before.kind != "folder"
        return bool(page.links or page.invalid) or not had_ours or page.wheels_elsewhere > 0
    folder, name = record.place
    if folder or name.endswith(".html") or (before and before.kind == "package"):
        return False
    return bool(plain_variant(name)) or not set(record.names).isdisjoint(root_names)


def is_same_page(url: str, other: str) -> bool:
    """True for a page on another host or under another spelling, but not for a login page."""
    name, other_name = (
        PagePath.parse(without_query(one).removesuffix("index.html").rstrip("/")).package
        for one in (url, other)
    )
    return name == other_name
