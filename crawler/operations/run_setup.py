"""Making the environment for a `run` that has none yet."""

from __future__ import annotations

import os
import sys
import tempfile

from crawler.environment.cache import EnvironmentCache, Lease
from crawler.environment.installer import Installer, find_uv
from crawler.environment.interpreter import Interpreter, find_python
from crawler.environment.processes import unwinding_on_termination
from crawler.formats.urls import redact
from crawler.model.errors import CannotTellError
from crawler.model.notices import AwaitingInstall, InstallingSet
from crawler.model.settings import Settings
from crawler.model.target import one_target, require_this_machine
from crawler.operations.installing import Supply, fill_private, order_for, point_out_changes
from crawler.operations.run import Asked, key_of, local_stamps


def base_python(asked: Asked, installer: str | None) -> Interpreter:
    """Before anything is fetched, as nothing can run without it."""
    selection = asked.request.selection
    target = one_target(selection._replace(variants=selection.variants[:1]))
    require_this_machine(target)
    return asked.base or find_python(target.python, find_uv(installer))


def environment_for(
    settings: Settings, asked: Asked, supply: Supply, base: Interpreter, installer: str | None
) -> Lease:
    cache, uv = EnvironmentCache(), find_uv(installer)
    order = order_for(supply, asked.wishes, uv, settings.notify)
    wheels = [record.wheel.filename for record in supply.found.records]
    paths = [str(record.path) for record in supply.found.records]
    key = key_of(
        sorted(paths),
        order._replace(nightlies={}, spares={}),
        list(local_stamps(order.others)),
        os.path.realpath(base.executable),
    )
    with cache.locked(lambda: settings.notify(AwaitingInstall())), unwinding_on_termination():
        if not (lease := cache.lease(key)):
            settings.notify(InstallingSet(supply.found.date, supply.found.target))
            others = list(map(redact, order.others))
            with cache.making(wheels, others) as environment, tempfile.TemporaryFile() as log:
                tool = Installer(
                    uv, environment.folder, log, cache=cache.downloads, echo=sys.stderr.isatty()
                )
                try:
                    interpreter = fill_private(environment, base, tool, order)
                finally:
                    tool.forget((*order.nightlies, *order.spares))
                point_out_changes(interpreter, order, settings.notify)
            cache.name(environment, key)
        if not (lease := lease or cache.lease(key)):
            raise CannotTellError(f"The new environment in {cache.root} cannot be used.")
        if not asked.request.latest:
            cache.name(lease.environment, asked.key)
        return lease
