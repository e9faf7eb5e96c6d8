"""Render the pages of a package index, in HTML (PEP 503) and in JSON (PEP 691)."""

from __future__ import annotations

import html
import json
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from crawler.model.wheel import Record

JSON_TYPE = "application/vnd.pypi.simple.v1+json"
_HTML_TYPE = "application/vnd.pypi.simple.v1+html"
_TYPES = ("text/html", JSON_TYPE, _HTML_TYPE)  # As preferred where a wildcard takes several.


class FileLink(NamedTuple):
    filename: str
    version: str
    url: str
    sha256: str | None = None
    size: int | None = None
    is_yanked: bool = False
    core_metadata: str | bool = False  # Its hash, or whether there is one.
    uploaded_at: str | None = None
    requires_python: str | None = None


def link_to(record: Record, url: str | None = None) -> FileLink:
    wheel = record.wheel
    return FileLink(
        wheel.filename, wheel.version, url or wheel.url, record.sha256, record.size, record.yanked
    )


def negotiate(accept: str) -> str | None:
    """Return the content type that an Accept header prefers, or None if it takes none of ours."""
    qualities = {}
    for entry in (accept.strip() or "*/*").lower().split(","):
        name, _, parameters = entry.partition(";")
        weight = re.search(r"\bq=([01](?:\.[0-9]{0,3})?)", parameters)
        qualities[name.strip().replace(".latest+", ".v1+")] = float(weight[1]) if weight else 1

    def rank(kind: str) -> tuple[float, bool, bool]:
        """Rank a type by its most specific range, so `q=0` rules it out despite a wildcard."""
        ranges = (kind, f"{kind.partition('/')[0]}/*", "*/*")
        quality = next((qualities[one] for one in ranges if one in qualities), 0)
        return quality, kind in qualities, kind in qualities and kind == JSON_TYPE

    best = max(_TYPES, key=rank)
    return best if rank(best)[0] else None


def files_html(title: str, links: Iterable[FileLink]) -> str:
    return _html(title, map(_anchor, links))


def files_json(name: str, links: Sequence[FileLink]) -> str:
    # Version 1.1 demands every file's size.
    version = "1.1" if all(link.size for link in links) else "1.0"
    versions = list(dict.fromkeys(link.version for link in links))
    files = list(map(_file, links))
    return json.dumps(
        {"meta": {"api-version": version}, "name": name, "versions": versions, "files": files}
    )


def names_html(title: str, names: Iterable[str]) -> str:
    return _html(title, (f'<a href="{name}/">{name}</a>' for name in map(html.escape, names)))


def names_json(names: Iterable[str]) -> str:
    return json.dumps({"meta": {"api-version": "1.0"}, "projects": [{"name": n} for n in names]})


def _html(title: str, anchors: Iterable[str]) -> str:
    head = f'<head><meta charset="utf-8"><title>{html.escape(title)}</title></head>'
    body = "".join(f"{anchor}<br>\n" for anchor in anchors)
    return f"<!DOCTYPE html>\n<html>{head}<body>\n{body}</body></html>\n"


def _anchor(link: FileLink) -> str:
    core_metadata = (
        f"sha256={link.core_metadata}"
        if isinstance(link.core_metadata, str)
        else link.core_metadata and "true"
    )
    attributes = {
        "href": f"{link.url}#sha256={link.sha256}" if link.sha256 else link.url,
        "data-requires-python": link.requires_python,
        "data-core-metadata": core_metadata,
        "data-dist-info-metadata": core_metadata,
        "data-upload-time": link.uploaded_at,
    }
    text = " ".join(f'{name}="{html.escape(value)}"' for name, value in attributes.items() if value)
    yanked = ' data-yanked=""' if link.is_yanked else ""
    return f"<a {text}{yanked}>{html.escape(link.filename)}</a>"


def _file(link: FileLink) -> dict[str, object]:
    optional = {
        "requires-python": link.requires_python,
        "core-metadata": {"sha256": link.core_metadata}
        if isinstance(link.core_metadata, str)
        else link.core_metadata,
        "upload-time": link.uploaded_at,
        "size": link.size,
        "yanked": link.is_yanked,
    }
    return {
        "filename": link.filename,
        "url": link.url,
        "hashes": {"sha256": link.sha256} if link.sha256 else {},
        **{name: value for name, value in optional.items() if value},
    }
