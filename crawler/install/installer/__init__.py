"""Install a set and other requirements, alike with uv and with pip."""

from __future__ import annotations

from pathlib import Path
from typing import IO

from crawler.install.installer.base import HashMismatchError, Installer, InstallSpec
from crawler.install.installer.pip import Pip
from crawler.install.installer.process import InstallerProcess, InstallError, cause_in
from crawler.install.installer.uv import Uv, find_uv

__all__ = [
    "HashMismatchError",
    "InstallError",
    "InstallSpec",
    "Installer",
    "cause_in",
    "find_uv",
    "installer_for",
]


def installer_for(
    name: str | None,
    scratch: Path,
    log: IO[bytes],
    *,
    cache: Path | None = None,
    echo: bool = False,
) -> Installer:
    """Return pip if it is named, and otherwise uv.

    It keeps its files in `scratch`. With a `cache`, the user's own cache is left alone.
    """
    process = InstallerProcess(scratch, log, echo=echo)
    return Pip(process, cache) if name == "pip" else Uv(process, cache)
