"""Making the environment for a `run` that has none yet."""

from __future__ import annotations

import os
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from crawler.environment.build import installed_build
from crawler.environment.cache import EnvironmentCache, Lease
from crawler.environment.constraints import standing_constraints
from crawler.environment.installer import Installer, Order, find_uv
from crawler.environment.interpreter import Interpreter, find_python, inspect_python
from crawler.environment.private import PrivateEnvironment
from crawler.environment.processes import unwinding_on_termination
from crawler.formats.urls import redact
from crawler.model.errors import CannotTellError
from crawler.model.gpus import fit_of
from crawler.model.notices import AwaitingInstall, InstallingSet, WillNotRun
from crawler.model.settings import Settings
from crawler.model.target import one_target, require_this_machine
from crawler.operations.installing import (
    Supply,
    fill_private,
    find_supply,
    order_for,
    point_out_changes,
    spares_for,
)
from crawler.operations.naming import hardware_named
from crawler.operations.resolve import NoLatest
from crawler.operations.run import Words, conditions, key_for, key_of, stamp_of
from crawler.operations.wishes import request_to_install


class RunPlan(NamedTuple):
    words: Words
    base: Interpreter
    supply: Supply
    order: Order
    uv: str | None
    conditions: list[object] | None  # None for the latest day, which moves.


def plan_run(settings: Settings, words: Words) -> RunPlan | NoLatest:
    named, installing, python = words
    uv = find_uv(installing.installer)
    base = inspect_python(python) if python and os.path.dirname(python) else None
    if base:
        python, named = str(base.python), named._replace(platform=str(base.platform))
    request, wishes = request_to_install(settings, named._replace(python=python), installing)
    target = one_target(request.selection._replace(variants=request.selection.variants[:1]))
    require_this_machine(target)
    base = base or find_python(target.python, uv)
    supply = find_supply(settings, request.selection, spares_for(wishes))
    if not isinstance(supply, Supply):
        return supply
    order = order_for(supply, wishes, uv, settings.notify)
    paths = [
        *map(os.path.expanduser, named.files),
        *wishes.files,
        *standing_constraints(uv),
        *_local_projects(order.others),
    ]
    same = conditions(words, filter(os.path.exists, paths), request.is_by_hardware)
    return RunPlan(words, base, supply, order, uv, None if request.latest else same)


def environment_for(settings: Settings, plan: RunPlan) -> Lease:
    cache, order = EnvironmentCache(), plan.order
    is_local = any(re.match(r"(-e|--editable)\b|\.", line) for line in order.others)
    holdings = key_of(
        sorted(str(record.path) for record in plan.supply.found.records),
        order._replace(nightlies={}, spares={}),
        list(map(stamp_of, _local_projects(order.others))),
        os.getcwd() if is_local else None,
        os.path.realpath(plan.base.executable),
    )
    with cache.locked(lambda: settings.notify(AwaitingInstall())), unwinding_on_termination():
        if not (lease := cache.lease(holdings)):
            cache.name(_make(settings, cache, plan), holdings)
        if not (lease := lease or cache.lease(holdings)):
            raise CannotTellError(f"The new environment in {cache.root} cannot be used.")
        if plan.conditions and (key := key_for(settings, plan.words)):
            cache.name(lease.environment, key, plan.conditions)
        return lease


def _make(settings: Settings, cache: EnvironmentCache, plan: RunPlan) -> PrivateEnvironment:
    found, order = plan.supply.found, plan.order
    settings.notify(InstallingSet(found.date, found.target))
    wheels, others = [wheel.filename for wheel in found.wheels], list(map(redact, order.others))
    with cache.making(wheels, others) as environment, tempfile.TemporaryFile() as log:
        echo = sys.stderr.isatty()
        installer = Installer(plan.uv, environment.folder, log, cache=cache.downloads, echo=echo)
        try:
            interpreter = fill_private(environment, plan.base, installer, order)
        finally:
            installer.forget((*order.nightlies, *order.spares))
        point_out_changes(interpreter, order, settings.notify)
        if torch := interpreter.installed.get("torch"):
            variant, hardware = found.target.variant, hardware_named(plan.words.named)
            built_for = installed_build(torch).architectures
            if (
                fit := fit_of(variant, built_for, hardware, found.target.platform.system)
            ).is_misfit:
                settings.notify(WillNotRun(hardware, variant, fit))
    return environment


def _local_projects(lines: Sequence[str]) -> Iterator[str]:
    """Wheels and source trees that are copied in, unlike editable ones."""
    for line in lines:
        path, _, _ = line.partition("[")
        is_path = path.startswith(".") or os.path.dirname(path) or path.endswith(".whl")
        if is_path and os.path.exists(path):
            yield path
