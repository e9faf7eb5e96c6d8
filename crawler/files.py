"""Writing the files that commands produce."""

from __future__ import annotations

import os
from pathlib import Path

from crawler.model.errors import InputError


def write_atomically(path: Path, text: str) -> None:
    """Readers see the old file or the whole new one. Missing folders are created."""
    draft = path.parent / f".{path.name}.{os.getpid()}.tmp"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("w", encoding="utf-8", newline="\n") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
