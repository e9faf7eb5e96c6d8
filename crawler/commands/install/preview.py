"""Ask the installer what an order would change, without downloading the nightlies."""

from __future__ import annotations

import tempfile
import zipfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from crawler.environment.dependents import extras_in
from crawler.environment.interpreter import Interpreter
from crawler.environment.processes import unwinding_on_termination
from crawler.install.installer import InstallError, Order, installer_for
from crawler.install.sets import Supply
from crawler.lookup.answer import Inquiry, answer
from crawler.model.selection import Selection
from crawler.model.settings import Settings
from crawler.model.wheel import Record, Wheel


def preview(
    settings: Settings, installer_name: str | None, into: Interpreter, supply: Supply, order: Order
) -> dict[str, str]:
    """Return the version of each package that would be added or replaced."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        tempfile.TemporaryFile() as log,
        unwinding_on_termination(),
    ):
        installer = installer_for(installer_name, Path(scratch), log)
        if installer_name == "pip":
            try:
                return installer.preview(into, _with_stubs(settings, supply, order, Path(scratch)))
            except InstallError:
                pass  # A source package may need the real torch to tell its requirements.
        return installer.preview(into, order)


def _with_stubs(settings: Settings, supply: Supply, order: Order, folder: Path) -> Order:
    """pip downloads a whole wheel to read its metadata, so it gets wheels that hold only that.

    NVIDIA's libraries are as large. Their pins are known, and so need only be constraints.
    """
    pinned = (f"{name}=={version}" for name, version in supply.pinned.items())
    libraries = [pin for pin in pinned if pin.startswith("nvidia-")]
    records = [r for r in (*supply.found.records, *supply.spares.values()) if r and not r.is_kept]
    stubs = {}
    for wheel, requires in answer(settings, Selection(), partial(_requirements, records)).items():
        rest = [line for line in requires if not line.startswith(tuple(libraries))]
        stubs[wheel.package] = _stub(folder, wheel, rest).as_uri()
    return order._replace(
        nightlies={name: stubs.get(name, url) for name, url in order.nightlies.items()},
        spares={name: url and stubs.get(name, url) for name, url in order.spares.items()},
        constraints=[*order.constraints, *libraries],
    )


def _requirements(records: Sequence[Record], inquiry: Inquiry) -> dict[Wheel, Sequence[str]]:
    """Resolving a set leaves some metadata unread, such as triton's."""
    found: dict[Wheel, Sequence[str]] = {}
    for wheel, path, metadata_id, *_ in records:
        if not metadata_id:
            own = Selection(wheel.date, wheel.date, (wheel.package,))
            ids = (one.metadata_id for one in inquiry.reader.records(own) if one.path == path)
            metadata_id = next(ids, None)
        if metadata_id:
            found[wheel] = inquiry.reader.dependencies(metadata_id).requires
        else:
            inquiry.gaps.metadata.add(path)
    return found


def _stub(folder: Path, wheel: Wheel, requires: Sequence[str]) -> Path:
    path, info = folder / wheel.filename, "-".join(wheel.filename.split("-")[:2]) + ".dist-info"
    fields = ["Metadata-Version: 2.1", f"Name: {wheel.package}", f"Version: {wheel.version}"]
    fields += (f"Requires-Dist: {line}" for line in requires)
    fields += (f"Provides-Extra: {extra}" for extra in extras_in(requires))
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{info}/METADATA", "\n".join(fields) + "\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\n")
        archive.writestr(f"{info}/RECORD", "")
    return path
