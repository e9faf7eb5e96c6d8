"""A copy of the catalog that is fit to publish."""

from __future__ import annotations

import sqlite3
from contextlib import closing

from crawler.catalog.reader import Reader
from crawler.catalog.storage import prepare_for_writing, storage_errors

# A failure's text can name a proxy or a path, and the pins come from people's own files.
_SCRUB = """
UPDATE crawls SET failures = 'It failed.' WHERE failures != '';
DELETE FROM leads;
DELETE FROM missing_pins;
"""


def write_public_copy(reader: Reader, scratch: str, path: str) -> None:
    """`scratch` gets what is private, so it must not be published."""
    reader.copy_to(scratch)
    prepare_for_writing(scratch)
    with storage_errors(path), closing(sqlite3.connect(scratch, isolation_level=None)) as copy:
        copy.executescript(_SCRUB)
        copy.execute("VACUUM INTO ?", (path,))  # Which leaves no trace of what was deleted.
