"""Installing a build into a private environment, and running the command there."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from crawler.commands.bisect.samples import Sample, sample_of
from crawler.commands.bisect.search import Build, RunOnce, UntestableError
from crawler.commands.bisect.state import State
from crawler.environment.installed import Installed, installed_build
from crawler.environment.interpreter import find_python, inspect_python
from crawler.environment.processes import log_header, run_logged
from crawler.install.environments import create_environment
from crawler.install.installer import InstallError, cause_in, find_uv
from crawler.install.private import PrivateEnvironment, foreign_python, warn_of_shadowing_torch
from crawler.install.request import ExtraRequirements
from crawler.install.sets import ResolvedSet
from crawler.install.spec import spec_for
from crawler.model import log
from crawler.model.errors import InputError
from crawler.model.metadata import evaluate_requirements
from crawler.model.names import normalize_name, public_version
from crawler.model.requirements import satisfies
from crawler.model.settings import Settings

MAX_OUTPUT_BYTES = 2**26  # Of a run's output, the last so many are judged.
_SCRATCH_MARK = "made-by-torch-nightlies-bisect"


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Make a folder for environments, after removing any that a killed invocation left."""
    for mark in parent.glob(f"scratch-*/{_SCRATCH_MARK}"):
        shutil.rmtree(mark.parent, ignore_errors=True)  # It refuses a link.
    folder = Path(tempfile.mkdtemp(prefix="scratch-", dir=parent))
    try:
        (folder / _SCRATCH_MARK).touch()
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


class InstallingTestbed:
    """A `Testbed` that installs each build's wheel set into an environment of its own.

    `set_of` gives a build's wheels. `pinned` names what some build of the range pins exactly,
    which must be free to move. The environments lie in `scratch`.
    """

    def __init__(
        self,
        settings: Settings,
        state: State,
        extra_requirements: ExtraRequirements,
        installer: str | None,
        set_of: Callable[[Build], ResolvedSet],
        pinned: Collection[str],
        scratch: Path,
    ) -> None:
        self._settings, self._state, self._config = settings, state, state.config
        self._extra, self._installer = extra_requirements, installer
        self._set_of, self._pinned, self._scratch = set_of, pinned, scratch
        self._base = find_python(state.config.target.python, find_uv())

    @contextmanager
    def prepare(self, build: Build) -> Iterator[RunOnce]:
        resolved = self._set_of(build)
        folder = self._scratch / build
        folder.mkdir(exist_ok=True)
        environment = PrivateEnvironment(folder)
        spec = spec_for(self._settings, resolved, self._extra)
        spec = spec._replace(constraints=[*spec.constraints, *(self._state.held_versions or ())])
        mode = "a+b" if build in self._state.steps else "w+b"  # A confirmation adds to the log.
        with self._state.log_of(build).open(mode) as log_file:
            try:
                create_environment(
                    self._settings,
                    environment,
                    self._base,
                    resolved,
                    spec,
                    installer=self._installer,
                    cache=self._scratch / "uv",
                    log_file=log_file,
                )
                environ = self._set_up(build, resolved, environment, log_file)
                yield lambda: self._run_command(environment, environ, log_file)
            except InstallError as error:
                raise UntestableError("it did not download or install", error.cause) from None
            finally:
                shutil.rmtree(folder, ignore_errors=True)

    def _set_up(
        self,
        build: Build,
        resolved: ResolvedSet,
        environment: PrivateEnvironment,
        log_file: IO[bytes],
    ) -> Mapping[str, str]:
        """Run --setup, check what is then installed, and return the command's variables."""
        # With the command's own variables, so that a torch on PYTHONPATH is noticed.
        environ = environment.environ()
        interpreter = inspect_python(environment.python, environ)
        if self._extra.lines and not self._extra.as_of_day and self._state.held_versions is None:
            moving = {
                *self._pinned,
                *resolved.optional_companions,
                *(w.package for w in resolved.found.wheels),
            }
            self._state.held_versions = _versions_to_hold(
                interpreter.installed, moving, interpreter.markers
            )
        start = log_file.tell()
        if self._config.setup and run_logged(self._config.setup, environ, log_file, echo=True):
            raise UntestableError("the setup command failed", cause_in(log_file, start))
        installed = interpreter.installed
        for wheel in resolved.found.wheels:
            version = installed[wheel.package].version if wheel.package in installed else "nothing"
            # Some wheels leave their local version out of their metadata.
            if (
                not satisfies(wheel.version, f"=={version}")
                and public_version(version) != wheel.version
            ):
                raise UntestableError(f"{wheel.package} is {version}, not {wheel.version}")
        self._check_command(environment)
        self._state.commits[build] = installed_build(installed["torch"]).commit
        return environ

    def _check_command(self, environment: PrivateEnvironment) -> None:
        """Refuse a command that would run another torch: its verdict would be worse than none."""
        program, *_ = self._config.command
        if other := foreign_python(program, os.path.dirname(environment.python)):
            problem = f"{program} runs {other}, which does not have the nightly"
            # A path was chosen on purpose, perhaps to drive `python` from there.
            if not os.path.dirname(program):
                raise InputError(f"{problem}. Install it with --requirements, or use `python`.")
            log.warning(f"{problem}; `python` does.")
        warn_of_shadowing_torch()

    def _run_command(
        self, environment: PrivateEnvironment, environ: Mapping[str, str], log_file: IO[bytes]
    ) -> Sample:
        command, timeout = self._config.command, self._config.timeout
        start = log_file.seek(0, os.SEEK_END)
        try:
            code = run_logged(command, environ, log_file, timeout=timeout, echo=True)
        except OSError as error:
            raise InputError(f"cannot start {command[0]!r}: {error.strerror}") from None
        if code == 0:
            return Sample(0)
        # A fault in compiling would not show again while the compiled kernels are kept.
        environment.empty_compile_caches()
        start += len(log_header(command))
        log_file.seek(max(start, log_file.seek(0, os.SEEK_END) - MAX_OUTPUT_BYTES))
        return sample_of(code, log_file.read().decode(errors="replace"), self._config.fails_with)


def _versions_to_hold(
    installed: Mapping[str, Installed], moving: set[str], markers: Mapping[str, str]
) -> list[str]:
    """Pin everything but the nightlies and what they pin, directly or through cuda-toolkit."""
    pins = evaluate_requirements(
        (line for n in moving & installed.keys() for line in installed[n].requires), markers
    )
    free = moving | {pin.name for pin in pins.applicable if pin.version}
    if toolkit := installed.get("cuda-toolkit"):
        free.update(normalize_name(re.split(r"[^\w.-]", line)[0]) for line in toolkit.requires)
    free |= {"pip", "setuptools"}  # venv's own, which may be too old for torch.
    return sorted(
        f"{name}=={one.version}"
        for name, one in installed.items()
        if name not in free and not one.read("direct_url.json")  # A URL holds its version itself.
    )
