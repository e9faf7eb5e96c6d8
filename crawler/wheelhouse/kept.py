"""Overlay the catalog's wheels with those that are kept in a wheelhouse."""

from __future__ import annotations

import zipfile

from crawler.catalog.evidence import WheelSource
from crawler.catalog.reader import Reader
from crawler.model.metadata import parse_metadata
from crawler.model.names import WheelPath
from crawler.model.requirements import satisfies
from crawler.model.selection import Selection
from crawler.model.settings import Settings
from crawler.model.variants import cuda_of, variant_of
from crawler.model.wheel import WHEEL_CLASSES, Dependencies, Record, State
from crawler.wheelhouse.folder import Wheelhouse, wheelhouse_of


class WithKeptWheels:
    """A source of wheels that prefers the wheelhouse.

    A kept wheel has a `file:` URL, and is there whatever the index or the catalog says.
    """

    def __init__(self, reader: Reader, wheelhouse: Wheelhouse) -> None:
        self._reader, self._wheelhouse = reader, wheelhouse
        self._unread: list[WheelPath] = []  # Their metadata has the ids -1, -2 and so on.

    def records(self, selection: Selection) -> list[Record]:
        known = {r.path: r for r in self._reader.records(selection._replace(states=()))}
        folders = ("", *selection.folders) if selection.variants else self._wheelhouse.folders()
        for wheel in self._wheelhouse.wheels_in(folders):
            if wheel in known or _is_selected(wheel, selection):
                known[wheel] = self._as_kept(known.get(wheel) or _record_of(wheel))
        return [
            r for r in known.values() if not selection.states or r.wheel.state in selection.states
        ]

    def dependencies(self, metadata_id: int) -> Dependencies:
        if metadata_id > 0:
            return self._reader.dependencies(metadata_id)
        wheel = self._unread[-metadata_id - 1]
        return parse_metadata(self._wheelhouse.metadata_of(wheel), wheel.package)

    def _as_kept(self, record: Record) -> Record:
        file = self._wheelhouse.path_of(record.path)
        size = file.stat().st_size
        # What the catalog knows may be of a later upload. A file that is cut off is no upload.
        is_other_upload = record.size not in (None, size) and zipfile.is_zipfile(file)
        is_same = not (record.reuploaded or is_other_upload)
        if not (metadata_id := record.metadata_id if is_same else None):
            self._unread.append(record.path)
        state: State = "listed" if record.wheel.state == "listed" else "unlisted"
        return record._replace(
            wheel=record.wheel._replace(url=file.as_uri(), state=state),
            metadata_id=metadata_id or -len(self._unread),
            is_import_only=False,
            sha256=record.sha256 if is_same else None,
            size=size,
            index_url=None if record.wheel.state == "gone" else record.wheel.url or None,
        )


def with_kept_wheels(reader: Reader, settings: Settings) -> WheelSource:
    wheelhouse = wheelhouse_of(settings)
    return WithKeptWheels(reader, wheelhouse) if wheelhouse else reader


def _is_selected(wheel: WheelPath, selection: Selection) -> bool:
    has_days = selection.first or selection.last
    own = (constraint for constraint in selection.constraints if constraint.name == wheel.package)
    return (
        (not selection.packages or wheel.package in selection.packages)
        and (not has_days or (wheel.date is not None and selection.includes(wheel.date)))
        and selection.accepts_tags(wheel.python, wheel.abi, wheel.platform)
        and all(satisfies(wheel.version, constraint.specifier) for constraint in own)
    )


def _record_of(path: WheelPath) -> Record:
    variant = variant_of(path.folder)
    where = variant, cuda_of(variant), path.python, path.abi, path.platform
    wheel = WHEEL_CLASSES[path.channel](
        path.package, path.version, path.date, *where, path.filename, "", "unlisted", None
    )
    return Record(wheel, path, None, False, False, False, None, None)
