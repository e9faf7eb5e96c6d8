"""Testing one day: install its set, confirm it, and run the command."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Callable, Collection, Mapping
from typing import IO

from crawler.bisect.state import Bisection, Step
from crawler.environment.build import installed_build
from crawler.environment.installed import Installed, by_name, installed_on
from crawler.environment.interpreter import inspect_python
from crawler.environment.private import PrivateEnvironment, find_python
from crawler.environment.processes import run_logged
from crawler.formats.pins import pins_for, satisfies
from crawler.model.errors import InputError
from crawler.model.names import normalize_name, public_version
from crawler.model.sets import WheelSet

SKIP_CODE = 125
NOT_INSTALLED = "it did not download or install"


class Trials:
    """`pinned` names what some nightly of the range pins exactly, which must be free to move."""

    def __init__(
        self, state: Bisection, uv: str | None, pinned: Collection[str], say: Callable[..., None]
    ) -> None:
        self._say = say
        self._state = state
        self._question = state.question
        self._uv = uv
        self._pinned = pinned
        self._base_python = find_python(state.question.target.python, uv)
        self._scratch = state.folder / "scratch"

    def clean_up(self) -> None:
        shutil.rmtree(self._scratch, ignore_errors=True)

    def run(self, found: WheelSet) -> Step:
        folder = self._scratch / str(found.date)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        environment = PrivateEnvironment(folder, self._scratch / "uv", self._base_python, self._uv)
        (folder / "nightly.txt").write_text(found.requirements())
        arguments = ["-r", str(folder / "nightly.txt")]
        if self._question.requirements:
            arguments += ["-r", self._question.requirements]
        if self._state.held:
            (folder / "held.txt").write_text("\n".join(self._state.held))
            arguments += ["-c", str(folder / "held.txt")]
        with self._state.log_of(found.date).open("wb") as log:
            if environment.install(arguments, log):
                step = self._test(found, environment, log)
            else:
                step = Step("skip", NOT_INSTALLED)
            environment.remove((wheel.package for wheel in found.wheels), log)
        return step

    def _test(self, found: WheelSet, environment: PrivateEnvironment, log: IO[bytes]) -> Step:
        # With the command's own variables, so that a torch on PYTHONPATH is noticed.
        interpreter = inspect_python(environment.python, environment.environ)
        installed = by_name(installed_on(interpreter.search_path))
        for wheel in found.wheels:
            version = installed[wheel.package].version if wheel.package in installed else "nothing"
            # Some wheels leave their local version out of their metadata.
            if (
                not satisfies(wheel.version, f"=={version}")
                and public_version(version) != wheel.version
            ):
                return Step("skip", f"{wheel.package} is {version}, not {wheel.version}")
        if self._question.requirements and self._state.held is None:
            moving = {*self._pinned, *(wheel.package for wheel in found.wheels)}
            self._state.held = _versions_to_hold(installed, moving, interpreter.markers)
        self._check_command(environment)
        commit = installed_build(installed["torch"]).commit
        outcome = Step("good", commit=commit)
        for _ in range(self._question.repeat):
            code = self._run_command(environment, log)
            if code is None:
                outcome = Step(self._question.on_timeout, "it timed out", commit)
            elif code:
                outcome = Step("skip" if code == SKIP_CODE else "bad", f"exit {code}", commit)
            if outcome.verdict == "bad":  # One failure shows that a flaky fault is there.
                break
        return outcome

    def _check_command(self, environment: PrivateEnvironment) -> None:
        """A verdict on some other torch would be worse than none."""
        program = self._question.command[0]
        if other := environment.foreign_python(program):
            problem = f"{program} runs {other}, which does not have the nightly"
            # A path was chosen on purpose, perhaps to drive `python` from there.
            if not os.path.dirname(program):
                raise InputError(f"{problem}. Install it with --requirements, or use `python`.")
            self._say(f"Warning: {problem}; `python` does.")
        if os.path.exists("torch/__init__.py") or os.path.exists("torch.py"):
            self._say("Warning: the torch in the current folder may be imported, not the nightly.")

    def _run_command(self, environment: PrivateEnvironment, log: IO[bytes]) -> int | None:
        command, timeout = self._question.command, self._question.timeout
        log.write(f"$ {shlex.join(command)}\n".encode(errors="replace"))
        try:
            return run_logged(command, environment.environ, log, timeout=timeout, echo=True)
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
