"""Testing one day: install its set, confirm it, and run the command."""

from __future__ import annotations

import shlex
import shutil
from collections.abc import Collection
from typing import IO

from crawler.bisect.state import State, Step
from crawler.environment.doctor import version_source
from crawler.environment.installed import Installed, by_name, installed_on
from crawler.environment.interpreter import inspect_python
from crawler.environment.private import PrivateEnvironment, find_python
from crawler.environment.processes import run_logged
from crawler.errors import InputError
from crawler.formats.commits import git_version
from crawler.formats.names import is_triton
from crawler.formats.pins import pins_for, satisfies
from crawler.resolve.sets import WheelSet

SKIP_CODE = 125


class Trials:
    """`pinned` names what some nightly of the range pins exactly, which must be free to move."""

    def __init__(self, state: State, uv: str | None, pinned: Collection[str]) -> None:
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
                step = Step("skip", "it did not download or install")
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
                and version.partition("+")[0] != wheel.version
            ):
                return Step("skip", f"{wheel.package} is {version}, not {wheel.version}")
        if self._question.requirements and self._state.held is None:
            own = [installed[wheel.package] for wheel in found.wheels]
            pins = pins_for([line for one in own for line in one.requires], interpreter.markers)
            moving = {
                *self._pinned,
                *(one.name for one in own),
                *(p.name for p in pins.applicable if p.exact),
            }
            self._state.held = _versions_to_hold(installed.values(), moving)
        commit = git_version(version_source(installed["torch"]))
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

    def _run_command(self, environment: PrivateEnvironment, log: IO[bytes]) -> int | None:
        command, timeout = self._question.command, self._question.timeout
        log.write(f"$ {shlex.join(command)}\n".encode(errors="replace"))
        try:
            return run_logged(command, environment.environ, log, timeout=timeout, echo=True)
        except OSError as error:
            raise InputError(f"cannot start {command[0]!r}: {error.strerror}") from None


def _versions_to_hold(installed: Collection[Installed], moving: Collection[str]) -> list[str]:
    return sorted(
        f"{one.name}=={one.version}"
        for one in installed
        if one.name not in moving
        and not one.name.startswith(("nvidia-", "cuda-"))
        and not is_triton(one.name)
        and not one.read("direct_url.json")  # A path or URL names its version itself.
        and one.name not in ("pip", "setuptools")  # venv's own, which may be too old for torch.
    )
