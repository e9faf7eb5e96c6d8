"""Pages of links, for installers to read."""

from __future__ import annotations

import html
from collections.abc import Iterable, Mapping

from crawler.model.wheel import Record


def links_page(title: str, links: Iterable[Mapping[str, str]]) -> str:
    """Each link is its attributes, and `text`."""
    lines = [
        "<!DOCTYPE html>",
        f'<html><head><meta charset="utf-8"><title>{html.escape(title)}</title></head><body>',
    ]
    for link in links:
        attributes = " ".join(f'{k}="{html.escape(v)}"' for k, v in link.items() if k != "text")
        lines.append(f"<a {attributes}>{html.escape(link['text'])}</a><br>")
    return "\n".join([*lines, "</body></html>", ""])


def link_to(record: Record, url: str | None = None) -> dict[str, str]:
    href = (url or record.wheel.url) + (f"#sha256={record.sha256}" if record.sha256 else "")
    return {
        "href": href,
        "text": record.wheel.filename,
        **({"data-yanked": ""} if record.yanked else {}),
    }
