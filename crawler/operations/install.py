"""Putting a set into an environment of the user's."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from crawler.crawl.wheel_facts import download_size
from crawler.environment.installer import Order, installer_for
from crawler.environment.interpreter import Interpreter, activated_environment, inspect_environment
from crawler.environment.nvidia import split_name
from crawler.environment.ownership import sharing_files_with
from crawler.environment.processes import unwinding_on_termination
from crawler.formats.pins import satisfies
from crawler.model.errors import InputError
from crawler.model.notices import MovesAlong
from crawler.model.packages import COMPANIONS, is_triton
from crawler.model.settings import Settings
from crawler.operations.installing import (
    Supply,
    find_supply,
    install_order,
    order_for,
    point_out_changes,
    spares_for,
)
from crawler.operations.naming import Named
from crawler.operations.resolve import NoLatest
from crawler.operations.wishes import Installing, request_to_install
from crawler.workers import run_until_stopped


class Change(NamedTuple):
    package: str
    before: str | None
    after: str | None  # None for a package that is removed.


class InstallPlan(NamedTuple):
    into: Interpreter
    supply: Supply
    order: Order
    installer: str | None
    changes: list[Change]
    download_size: int | None  # Of the nightlies alone.


def plan_install(
    settings: Settings, named: Named, installing: Installing, python_exe: str | None, nearest: bool
) -> InstallPlan | NoLatest:
    """Nothing is changed yet."""
    into = _destination(python_exe)
    named = named._replace(python=str(into.python), platform=str(into.platform))
    request, wishes = request_to_install(settings, named, installing)
    selection = request.selection.or_core_packages()
    before = {name: one.version for name, one in into.installed.items()}
    for name in (name for name in COMPANIONS if name in before.keys() - selection.packages):
        settings.notify(MovesAlong(name))
        selection = selection.of(*selection.packages, name)
    supply = find_supply(settings, selection, spares_for(wishes), nearest=nearest)
    if not isinstance(supply, Supply):
        return supply
    order, records = order_for(settings, supply, wishes), supply.found.records
    if wishes.reported:
        settings.notify("Note: the report's other packages are left as they are. `run` adds them.")
    new = [record for record in records if before.get(record.wheel.package) != record.wheel.version]
    after = {**supply.pinned, **{record.wheel.package: record.wheel.version for record in records}}
    changes = [
        Change(name, before.get(name), after[name])
        for name in dict.fromkeys((*order.nightlies, *supply.pinned))
        if name not in before or not satisfies(before[name], f"=={after[name]}")
    ]
    changes += (Change(name, before[name], None) for name in before if _clashes(name, after))
    size = run_until_stopped(download_size(settings, new))
    return InstallPlan(into, supply, order, installing.installer, changes, size)


def carry_out(settings: Settings, plan: InstallPlan) -> list[Change]:
    """Clashes are removed last, so that a failed download changes nothing. Returns all removals."""
    into, order = plan.into, plan.order
    with (
        tempfile.TemporaryDirectory() as scratch,
        tempfile.TemporaryFile() as log,
        unwinding_on_termination(),
    ):
        installer = installer_for(plan.installer, Path(scratch), log, echo=sys.stderr.isatty())
        install_order(settings, installer, into, plan.supply, order)
        installed = into.installed
        wanted = {*order.nightlies, *plan.supply.pinned} & installed.keys()
        sharers = sharing_files_with(wanted, installed)
        doomed = {change.package for change in plan.changes if not change.after}
        doomed = (doomed | {name for pair in sharers for name in pair}) - wanted
        if doomed:
            installer.uninstall(into, sorted(doomed))
        if hurt := {name for pair in sharers if doomed & set(pair) for name in pair} & wanted:
            again = order._replace(
                nightlies={name: url for name, url in order.nightlies.items() if name in hurt},
                others=[f"{name}=={installed[name].version}" for name in hurt - {*order.nightlies}],
            )
            installer.reinstall(into, again)
    point_out_changes(into, order, settings.notify)
    return [
        Change(name, installed[name].version, None) for name in sorted(doomed & installed.keys())
    ]


def _clashes(name: str, wanted: Collection[str]) -> bool:
    """The same library under another name: triton's, or NVIDIA's for another CUDA."""
    if name in wanted:
        return False
    if is_triton(name):
        return any(map(is_triton, wanted))
    library, cuda = split_name(name)
    twins = (split_name(other) for other in wanted if other.startswith("nvidia-"))
    return bool(name.startswith("nvidia-") and cuda) and any(
        twin.library == library and twin.cuda for twin in twins
    )


def _destination(python_exe: str | None) -> Interpreter:
    if python_exe is not None:
        return inspect_environment(python_exe)
    advice = "Activate the one to install into, or name it with --python-exe."
    if not (activated := activated_environment()):
        raise InputError(f"No environment is activated. {advice}")
    into = inspect_environment(activated)
    # People activate this tool's environment just to get the command.
    if os.path.samefile(into.prefix, sys.prefix) and "torch" not in into.installed:
        raise InputError(f"The activated environment, {activated}, is this tool's own. {advice}")
    return into
