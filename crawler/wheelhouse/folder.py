"""Finding and reading the wheels in a wheelhouse."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from crawler.model.errors import InputError
from crawler.model.metadata import MAX_METADATA_BYTES, is_metadata
from crawler.model.names import WheelPath, parse_wheel_path
from crawler.model.settings import Settings
from crawler.wheelhouse.integrity import ZIP_ERRORS, DamagedWheelError


class Wheelhouse:
    """A file has a wheel's name only once it is whole."""

    def __init__(self, root: str) -> None:
        self.root = Path(os.path.realpath(os.path.expanduser(root)))

    def path_of(self, wheel: WheelPath) -> Path:
        return self.root.joinpath(*filter(None, str(wheel).split("/")))

    def wheels_in(self, folders: Iterable[str]) -> list[WheelPath]:
        """List the wheels in these folders, of which `""` is the top level."""
        found = []
        for folder in dict.fromkeys(folders):
            with suppress(OSError):
                names = sorted(os.listdir(self.root / folder))
                found += [parse_wheel_path(f"{folder}/{name}".lstrip("/")) for name in names]
        return list(filter(self.has, filter(None, found)))

    def folders(self) -> list[str]:
        return ["", *sorted(folder.name for folder in self.root.glob("[!.]*/"))]

    def has(self, wheel: WheelPath) -> bool:
        return os.path.isfile(self.path_of(wheel))

    def may_serve(self, wheel: WheelPath) -> bool:
        """A folder may be a link, but a file that is one could show visitors anything."""
        path = self.path_of(wheel)
        real = Path(os.path.realpath(path))
        return self.has(wheel) and (real.is_relative_to(self.root) or not path.is_symlink())

    def metadata_of(self, wheel: WheelPath) -> bytes:
        path = self.path_of(wheel)
        try:
            with zipfile.ZipFile(path) as archive:
                name = next(filter(is_metadata, archive.namelist()), "")
                with archive.open(name) as member:
                    return member.read(MAX_METADATA_BYTES)
        except ZIP_ERRORS:
            raise DamagedWheelError(path) from None


def wheelhouse_of(settings: Settings) -> Wheelhouse | None:
    """The one that is named, which must be there."""
    if not settings.wheelhouse:
        return None
    if not (wheelhouse := Wheelhouse(settings.wheelhouse)).root.is_dir():
        raise InputError(f"the wheelhouse {settings.wheelhouse} is not a folder")
    return wheelhouse
