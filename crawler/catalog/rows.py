"""Convert rows to the model's values, and name the columns that make each."""

import datetime as dt
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from crawler.model.days import Span
from crawler.model.names import WheelPath
from crawler.model.wheel import Record, Wheel

_BUILT_IN_WHEELS = 434  # The first rows of every catalog. A real listing had them.

PATH_COLUMNS = "folder, spelling, version, build, python, abi, platform"
WHEEL_COLUMNS = (
    "package, version, day, variant, cuda, python, abi, platform, filename, url, state, checked_at"
)
# Of `file_rows`, joined with `contents`.
RECORD_COLUMNS = f"""folder, spelling, build,
    coalesce(metadata_id, (SELECT id FROM metadata WHERE id = sidecar_id AND requires IS NOT NULL)),
    EXISTS (SELECT 1 FROM reuploads WHERE file_id = file_rows.id),
    EXISTS (SELECT 1 FROM link_marks WHERE file_id = file_rows.id AND yanked),
    last_seen IS NULL AND id > {_BUILT_IN_WHEELS},
    nullif(lower(hex(sha256)), ''), size, {WHEEL_COLUMNS}"""


class GarbledError(Exception):
    """A stored value that cannot be read. The reader that it passes through adds its path."""


@lru_cache(maxsize=4096)
def day_of(text: str) -> dt.date:
    try:
        return dt.date.fromisoformat(text)
    except (ValueError, TypeError):
        raise GarbledError(f"{text!r} is not a date") from None


def span_of(first: str, last: str) -> Span:
    return Span(day_of(first), day_of(last))


def wheel_of(row: Sequence[Any]) -> Wheel:
    package, version, day, variant, cuda, python, abi, platform, name, url, state, checked = row
    day, checked = day and day_of(day), checked and dt.datetime.fromisoformat(checked)
    return Wheel._make(
        (package, version, day, variant, cuda, python, abi, platform, name, url, state, checked)
    )


def record_of(
    folder: str,
    spelling: str,
    build: str,
    metadata_id: int | None,
    reuploaded: int,
    yanked: int,
    import_only: int,
    sha256: str | None,
    size: int | None,
    *row: Any,
) -> Record:
    wheel = wheel_of(row)
    path = WheelPath._make(
        (folder, spelling, wheel.version, build, wheel.python, wheel.abi, wheel.platform)
    )
    flags = bool(reuploaded), bool(yanked), bool(import_only)
    return Record._make((wheel, path, metadata_id, *flags, sha256, size, None))
