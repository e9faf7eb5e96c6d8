"""Testing one day: install its set, confirm it, and run the command."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable, Collection, Mapping
from typing import IO

from crawler.bisect.state import Bisection, Step
from crawler.environment.build import installed_build
from crawler.environment.foreign_tools import foreign_python
from crawler.environment.installed import Installed
from crawler.environment.installer import InstallError, cause_in, find_uv, installer_for
from crawler.environment.interpreter import find_python, inspect_python
from crawler.environment.private import PrivateEnvironment, shadowing_torch
from crawler.environment.processes import run_logged
from crawler.formats.pins import pins_for, satisfies
from crawler.model.errors import InputError
from crawler.model.names import normalize_name, public_version
from crawler.model.notices import TorchShadowed
from crawler.model.settings import Settings
from crawler.operations.installing import Supply, create_environment, order_for
from crawler.operations.wishes import Wishes

SKIP_CODE = 125
NOT_INSTALLED = "it did not download or install"
NOT_SET_UP = "the setup command failed"


class Trials:
    """`pinned` names what some nightly of the range pins exactly, which must be free to move."""

    def __init__(
        self,
        settings: Settings,
        state: Bisection,
        wishes: Wishes,
        installer: str | None,
        pinned: Collection[str],
        say: Callable[..., None],
    ) -> None:
        self._settings, self._state, self._wishes = settings, state, wishes
        self._installer = installer
        self._question, self._pinned, self._say = state.question, pinned, say
        self._base = find_python(state.question.target.python, find_uv())
        self._scratch = state.folder / "scratch"

    def clean_up(self) -> None:
        shutil.rmtree(self._scratch, ignore_errors=True)

    def run(self, supply: Supply) -> Step:
        day = supply.found.date
        folder = self._scratch / str(day)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        environment = PrivateEnvironment(folder)
        order = order_for(self._settings, supply, self._wishes)
        order = order._replace(constraints=[*order.constraints, *(self._state.held or ())])
        with self._state.log_of(day).open("w+b") as log:
            installer = installer_for(self._installer, folder, log, cache=self._scratch / "uv")
            try:
                what = supply, order, self._wishes.reported
                create_environment(self._settings, environment, self._base, installer, *what)
            except InstallError as error:
                step = Step("skip", NOT_INSTALLED, cause=error.cause)
            else:
                step = self._test(supply, environment, log)
        shutil.rmtree(folder, ignore_errors=True)
        return step

    def _test(self, supply: Supply, environment: PrivateEnvironment, log: IO[bytes]) -> Step:
        # With the command's own variables, so that a torch on PYTHONPATH is noticed.
        environ = environment.environ()
        interpreter = inspect_python(environment.python, environ)
        if self._wishes.lines and not self._wishes.as_of_day and self._state.held is None:
            moving = {*self._pinned, *supply.spares, *(w.package for w in supply.found.wheels)}
            self._state.held = _versions_to_hold(interpreter.installed, moving, interpreter.markers)
        start = log.tell()
        if self._question.setup and run_logged(self._question.setup, environ, log, echo=True):
            return Step("skip", NOT_SET_UP, cause=cause_in(log, start))
        installed = interpreter.installed
        for wheel in supply.found.wheels:
            version = installed[wheel.package].version if wheel.package in installed else "nothing"
            # Some wheels leave their local version out of their metadata.
            if (
                not satisfies(wheel.version, f"=={version}")
                and public_version(version) != wheel.version
            ):
                return Step("skip", f"{wheel.package} is {version}, not {wheel.version}")
        self._check_command(environment)
        commit = installed_build(installed["torch"]).commit
        outcome = Step("good", commit=commit)
        for _ in range(self._question.repeat):
            code = self._run_command(environ, log)
            if code is None:
                outcome = Step(self._question.on_timeout, "it timed out", commit)
            elif code:
                outcome = Step("skip" if code == SKIP_CODE else "bad", f"exit {code}", commit)
            if outcome.verdict == "bad":  # One failure shows that a flaky fault is there.
                break
        return outcome

    def _check_command(self, environment: PrivateEnvironment) -> None:
        """A verdict on some other torch would be worse than none."""
        program, *_ = self._question.command
        if other := foreign_python(program, os.path.dirname(environment.python)):
            problem = f"{program} runs {other}, which does not have the nightly"
            # A path was chosen on purpose, perhaps to drive `python` from there.
            if not os.path.dirname(program):
                raise InputError(f"{problem}. Install it with --requirements, or use `python`.")
            self._say(f"Warning: {problem}; `python` does.")
        if folder := shadowing_torch():
            self._settings.notify(TorchShadowed(folder))

    def _run_command(self, environ: Mapping[str, str], log: IO[bytes]) -> int | None:
        command, timeout = self._question.command, self._question.timeout
        try:
            return run_logged(command, environ, log, timeout=timeout, echo=True)
        except OSError as error:
            raise InputError(f"cannot start {command[0]!r}: {error.strerror}") from None


def _versions_to_hold(
    installed: Mapping[str, Installed], moving: set[str], markers: Mapping[str, str]
) -> list[str]:
    """Everything but the nightlies, and what they pin, directly or through cuda-toolkit."""
    pins = pins_for(
        (line for n in moving & installed.keys() for line in installed[n].requires), markers
    )
    free = moving | {pin.name for pin in pins.applicable if pin.exact}
    if toolkit := installed.get("cuda-toolkit"):
        free.update(normalize_name(re.split(r"[^\w.-]", line)[0]) for line in toolkit.requires)
    free |= {"pip", "setuptools"}  # venv's own, which may be too old for torch.
    return sorted(
        f"{name}=={one.version}"
        for name, one in installed.items()
        if name not in free and not one.read("direct_url.json")  # A URL holds its version itself.
    )
