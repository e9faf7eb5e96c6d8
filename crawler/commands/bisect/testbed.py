"""Installing a build into a private environment, and running the command there."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO

from crawler.commands.bisect.measure.printed_number import UnusableOutputError, last_number
from crawler.commands.bisect.samples import Sample, sample_of
from crawler.commands.bisect.search import Build, RunOnce, UntestableError
from crawler.commands.bisect.state import State
from crawler.environment.installed import Installed, installed_build
from crawler.environment.interpreter import Interpreter, find_python, inspect_python
from crawler.environment.process_memory import PeakMemory
from crawler.environment.processes import log_header, run_logged, run_measured
from crawler.install.environments import create_environment
from crawler.install.installer import InstallError, cause_in, find_uv
from crawler.install.installer.base import is_version_of
from crawler.install.private import PrivateEnvironment, foreign_python, warn_of_shadowing_torch
from crawler.install.request import ExtraRequirements
from crawler.install.sets import ResolvedSet
from crawler.install.spec import spec_for
from crawler.model import log
from crawler.model.errors import CannotTellError, InputError
from crawler.model.metadata import evaluate_requirements
from crawler.model.names import normalize_name
from crawler.model.settings import Settings
from crawler.model.text import describe_size

MAX_OUTPUT_BYTES = 2**26  # Of a run's output, the last so many are judged.
_ENVIRONMENTS = 3  # That a measurement keeps at once.
_UNPACKING = 2  # A torch wheel grows by about this factor at least.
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


def check_space_for_ready_builds(folder: Path, download_size: int | None) -> None:
    """Refuse to start if builds of this size cannot lie side by side. Raises CannotTellError."""
    needed = _ENVIRONMENTS * _UNPACKING * (download_size or 0)
    if needed > (free := shutil.disk_usage(folder).free):
        raise CannotTellError(
            f"There is not enough space in {folder}: this search keeps {_ENVIRONMENTS} builds"
            f" installed, which takes {describe_size(needed)} or more, and {describe_size(free)} is"
            " free. Free some, or give --work-dir on another disk."
        )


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
        self._settings, self._config = settings, state.config
        self._extra, self._installer = extra_requirements, installer
        self._set_of, self._pinned = set_of, pinned
        self.state, self.scratch, self.installer_cache = state, scratch, scratch / "uv"
        self._base = find_python(state.config.target.python, find_uv())
        # Off for a search that runs a build many times: its output then goes only to the log.
        self.echo = not (state.config.measure or state.config.flaky)
        self._has_shown_number = False
        self._logged: set[Build] = set()
        self._warm: set[Path] = set()  # Environments with the compiled kernels of one run.
        self._used: list[Path] = []

    @contextmanager
    def prepare(self, build: Build) -> Iterator[RunOnce]:
        environment = PrivateEnvironment(self.scratch / build)
        with self.open_log(build) as log_file:
            try:
                self.install(build, environment, log_file)
                yield self.set_up(environment, self.versions_of(build), log_file)
            finally:
                # Deleting takes long, so it waits until the step is saved and the space is needed.
                self._used.append(environment.folder)

    def open_log(self, build: Build) -> IO[bytes]:
        """Open a build's log. It starts afresh unless this search has run the build before."""
        path = self.state.log_of(build)
        if build not in self._logged and build not in self.state.steps:
            path.write_bytes(b"")
        self._logged.add(build)
        return path.open("a+b")

    def versions_of(self, build: Build) -> dict[str, str]:
        """Return the version of each wheel in a build's set."""
        return {wheel.package: wheel.version for wheel in self._set_of(build).found.wheels}

    def install(
        self, build: Build, environment: PrivateEnvironment, log_file: IO[bytes]
    ) -> Interpreter:
        """Create an environment with a build and the user's packages. Raises UntestableError."""
        while self._used:
            shutil.rmtree(self._used.pop(), ignore_errors=True)
        resolved = self._set_of(build)
        spec = spec_for(self._settings, resolved, self._extra)
        spec = spec._replace(constraints=[*spec.constraints, *(self.state.held_versions or ())])
        environment.folder.mkdir(exist_ok=True)
        try:
            interpreter = create_environment(
                self._settings,
                environment,
                self._base,
                resolved,
                spec,
                installer=self._installer,
                cache=self.installer_cache,
                log_file=log_file,
            )
        except InstallError as error:
            raise UntestableError("it did not download or install", error.cause) from None
        installed = interpreter.installed
        if self._extra.lines and not self._extra.as_of_day and self.state.held_versions is None:
            moving = {*self._pinned, *resolved.optional_companions, *spec.wheels}
            self.state.held_versions = _versions_to_hold(installed, moving, interpreter.markers)
        self.state.commits[build] = installed_build(installed["torch"]).commit
        return interpreter

    def set_up(
        self, environment: PrivateEnvironment, versions: Mapping[str, str], log_file: IO[bytes]
    ) -> RunOnce:
        """Run --setup, and check that these versions are still installed. Raises UntestableError.

        Returns the function that runs the command there.
        """
        environ = environment.environ()
        # Bytecode that is kept elsewhere would outlive the environment, and its sources.
        environ.pop("PYTHONPYCACHEPREFIX", None)
        # With the command's own variables, so that a torch on PYTHONPATH is noticed.
        interpreter = inspect_python(environment.python, environ)
        start = log_file.tell()
        if (setup := self._config.setup) and run_logged(setup, environ, log_file, echo=self.echo):
            raise UntestableError("the setup command failed", cause_in(log_file, start))
        installed = interpreter.installed
        for package, wanted in versions.items():
            version = installed[package].version if package in installed else "nothing"
            if not is_version_of(wanted, version):
                raise UntestableError(f"{package} is {version}, not {wanted}")
        self._check_command(environment)
        return lambda: self._run_command(environment, environ, log_file)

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
        command, measure = self._config.command, self._config.measure
        start = log_file.seek(0, os.SEEK_END) + len(log_header(command))
        with (
            tempfile.TemporaryFile(dir=self.scratch)
            if measure == "output"
            else nullcontext() as stdout,
            PeakMemory() if measure == "memory" else nullcontext() as memory,
        ):
            try:
                code, seconds = run_measured(
                    command,
                    environ,
                    log_file,
                    timeout=self._config.timeout,
                    echo=self.echo,
                    stdout=stdout,
                    memory=memory,
                )
            except OSError as error:
                raise InputError(f"cannot start {command[0]!r}: {error.strerror}") from None
            # A fault in compiling would not show again while the compiled kernels are kept. For a
            # measurement they are kept, or compiling would drown the number.
            # A flaky fault may need them empty or full, so its runs take turns.
            self._warm ^= {environment.folder}
            if not measure and (code != 0 or not (self.echo or environment.folder in self._warm)):
                environment.empty_compile_caches()
                self._warm.discard(environment.folder)
            if code != 0:
                failure = sample_of(code, _tail_of(log_file, start), self._config.fails_with)
                return failure._replace(seconds=seconds)
            if stdout:
                return self._read_number(_tail_of(stdout))._replace(seconds=seconds)
        value = memory.peak if memory else seconds if measure else None
        return Sample(0, value=value, seconds=seconds)

    def _read_number(self, output: str) -> Sample:
        try:
            number = last_number(output)
        except UnusableOutputError as error:
            return Sample(0, problem=str(error))
        if not self._has_shown_number:
            log.progress(f"The number that is measured is {number.value:.12g}, in {number.line!r}.")
            self._has_shown_number = True
        self.state.unit = self.state.unit or number.unit
        return Sample(0, value=number.in_unit(self.state.unit))


def _tail_of(file: IO[bytes], start: int = 0) -> str:
    file.seek(max(start, file.seek(0, os.SEEK_END) - MAX_OUTPUT_BYTES))
    return file.read().decode(errors="replace")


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
