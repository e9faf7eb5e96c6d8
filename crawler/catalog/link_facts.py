"""What a page of ours can say of a wheel, beyond its record."""

from __future__ import annotations

from typing import NamedTuple

from crawler.catalog.reader import Reader
from crawler.model.selection import Selection


class LinkFacts(NamedTuple):
    sidecar: str | bool = False
    uploaded_at: str | None = None
    requires_python: str | None = None


def link_facts(reader: Reader, selection: Selection) -> dict[str, LinkFacts]:
    """By each wheel's path."""
    condition, parameters = reader.where(selection)
    rows = reader.rows(
        f"""SELECT folder || filename,
            (SELECT lower(hex(sha256)) FROM metadata WHERE id = sidecar_id),
            EXISTS (SELECT 1 FROM link_marks WHERE file_id = file_facts.id AND unhashed_sidecar),
            strftime('%Y-%m-%dT%H:%M:%SZ', uploaded_at / 1000, 'unixepoch'),
            (SELECT requires_python FROM metadata WHERE id = coalesce(metadata_id, sidecar_id))
        FROM file_facts WHERE {condition}""",
        parameters,
    )
    return {
        path: LinkFacts(digest or bool(is_there), *rest) for path, digest, is_there, *rest in rows
    }
