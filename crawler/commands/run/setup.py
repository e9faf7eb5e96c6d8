"""Making the environment for a `run` that has none yet."""

from __future__ import annotations

import os
import re
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from crawler.commands.run.reuse import (
    RunRequest,
    catalog_stamp,
    conditions,
    installer_variables,
    key_for,
    key_of,
    stamp_of,
    uploads_of,
)
from crawler.environment.installed import installed_build
from crawler.environment.interpreter import Interpreter, find_python, inspect_python
from crawler.environment.processes import unwinding_on_termination
from crawler.install.cache import EnvironmentCache, Lease
from crawler.install.installer import InstallSpec, find_uv, installer_for
from crawler.install.installer.base import local_path
from crawler.install.installer.settings import standing_constraints, uv_config_files
from crawler.install.pip_config import pip_config_files
from crawler.install.private import PrivateEnvironment
from crawler.install.request import request_to_install
from crawler.install.sets import (
    ResolvedSet,
    create_environment,
    find_set,
    optional_companions_for,
    spec_for,
)
from crawler.manifests.other_requirements import Line
from crawler.model import log
from crawler.model.errors import CannotTellError
from crawler.model.gpus import fit_of
from crawler.model.settings import Settings
from crawler.model.target import one_target, require_this_machine
from crawler.model.text import redact
from crawler.request.arguments import hardware_named
from crawler.resolver.days import NoLatest
from crawler.resolver.variants import describe_misfit


class RunPlan(NamedTuple):
    words: RunRequest
    base: Interpreter
    resolved: ResolvedSet
    spec: InstallSpec
    reported: Sequence[Line]
    watched: list[str]  # The files and folders that decide what is installed.
    is_by_hardware: bool
    is_latest: bool


def plan_run(settings: Settings, words: RunRequest) -> RunPlan | NoLatest:
    named, installing, python = words
    base = inspect_python(python) if python and os.path.dirname(python) else None
    if base:
        python, named = str(base.python), named._replace(platform=str(base.platform))
    request, extra_requirements = request_to_install(
        settings, named._replace(python=python), installing
    )
    target = one_target(request.selection._replace(variants=request.selection.variants[:1]))
    require_this_machine(target)
    base = base or find_python(target.python, find_uv())
    resolved = find_set(settings, request.selection, optional_companions_for(extra_requirements))
    if not isinstance(resolved, ResolvedSet):
        return resolved
    spec = spec_for(settings, resolved, extra_requirements)
    paths = [
        *map(os.path.expanduser, named.files),
        *extra_requirements.files,
        *standing_constraints(),
        *_copied_in(spec),
    ]
    watched = [*filter(os.path.exists, paths), *_settings_files()]
    facts = extra_requirements.reported, watched, request.is_by_hardware, request.latest
    return RunPlan(words, base, resolved, spec, *facts)


def environment_for(settings: Settings, plan: RunPlan) -> Lease:
    cache, wheels = EnvironmentCache(), [str(record.path) for record in plan.resolved.found.records]
    # Taken first, so that an edit during the install is noticed next time.
    same = conditions(plan.words, plan.watched, plan.is_by_hardware)
    contents = _contents_of(plan)
    with cache.locked(), unwinding_on_termination():
        if not (lease := cache.lease(key_of(contents, uploads_of(settings, wheels)))):
            environment = _make(settings, cache, plan)
            # The install may have learned of a new upload.
            cache.name(environment, key := key_of(contents, uploads_of(settings, wheels)))
            if not (lease := cache.lease(key)):
                raise CannotTellError(f"The new environment in {cache.root} cannot be used.")
        if not plan.is_latest and (words_key := key_for(settings, plan.words)):
            note = [same, catalog_stamp(settings), uploads_of(settings, wheels)]
            cache.name(lease.environment, words_key, note)
        return lease


def _contents_of(plan: RunPlan) -> str:
    """Return a key to all that decides what the environment holds, but for the index's uploads."""
    spec = plan.spec
    is_local = any(re.match(r"(-e|--editable)\b|\.", line) for line in spec.others)
    extras = {name: sorted(extras) for name, extras in spec.extras.items()}
    # Without other packages, all that an index could change is torch's own dependencies.
    has_others = spec.requirements or plan.reported
    return key_of(
        spec._replace(nightlies={}, optional_companions={}, extras={}),
        extras,
        [os.path.expandvars(line) for line in spec.others],
        [line.text for line in plan.reported],
        list(map(stamp_of, _copied_in(spec))),
        (installer_variables(), list(map(stamp_of, _settings_files()))) if has_others else None,
        os.getcwd() if is_local else None,
        os.path.realpath(plan.base.executable),
    )


def _make(settings: Settings, cache: EnvironmentCache, plan: RunPlan) -> PrivateEnvironment:
    found, spec = plan.resolved.found, plan.spec
    log.info(f"Installing the nightly of {found.date} ({found.target}).")
    wheels, others = [wheel.filename for wheel in found.wheels], list(map(redact, spec.others))
    with (
        cache.making(wheels, others) as environment,
        tempfile.TemporaryDirectory(dir=environment.folder) as scratch,
        tempfile.TemporaryFile() as output,
    ):
        name, echo = plan.words.installing.installer, sys.stderr.isatty()
        installer = installer_for(name, Path(scratch), output, cache=cache.downloads, echo=echo)
        interpreter = create_environment(
            settings, environment, plan.base, installer, plan.resolved, spec, plan.reported
        )
        if torch := interpreter.installed.get("torch"):
            variant, hardware = found.target.variant, hardware_named(plan.words.named)
            built_for = installed_build(torch).architectures
            fit = fit_of(variant, built_for, hardware, found.target.platform.system)
            if fit.is_misfit:
                log.warning(describe_misfit(variant, fit, hardware))
    return environment


def _copied_in(spec: InstallSpec) -> list[str]:
    """Return the wheels and source trees on this machine that are copied, unlike editable ones."""
    lines = (line for line in (*spec.nightly_lines(), *spec.requirements) if line[0] != "-")
    return list(filter(None, map(local_path, lines)))


def _settings_files() -> list[str]:
    return [*pip_config_files(), *map(str, uv_config_files(or_missing=True))]
