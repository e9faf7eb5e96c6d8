"""Tell one upload of a wheel from the next."""

from __future__ import annotations

from crawler.catalog.reader import Reader
from crawler.catalog.rows import PATH_COLUMNS
from crawler.model.names import parse_wheel_path


def upload_of(reader: Reader, path: str) -> tuple[str | None, int]:
    """Return the wheel's hash, if that is known, and how often the index has replaced it."""
    rows = reader.rows(
        f"""SELECT
            (SELECT nullif(lower(hex(sha256)), '') FROM contents WHERE file_id = file_facts.id),
            (SELECT count(*) FROM reuploads WHERE file_id = file_facts.id)
        FROM file_facts WHERE ({PATH_COLUMNS}) = (?, ?, ?, ?, ?, ?, ?)""",
        parse_wheel_path(path) or (None,) * 7,
    )
    return next(iter(rows), (None, 0))
