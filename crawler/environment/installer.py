"""Installing a set and other requirements, alike with pip and with uv."""

from __future__ import annotations

import datetime as dt
import json
import os
import re
import shutil
import signal
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from packaging.requirements import InvalidRequirement, Requirement

from crawler.environment.interpreter import Interpreter
from crawler.environment.private import REDIRECTING
from crawler.environment.processes import run_logged
from crawler.formats.urls import redact
from crawler.model.days import ONE_DAY
from crawler.model.errors import CannotTellError, InputError
from crawler.model.names import normalize_name, numbers_in
from crawler.model.packages import is_triton
from crawler.model.text import printable

_FIRST_PIP_WITH_DATES = 26
_MOST_LINES_OF_CAUSE = 12


class Order(NamedTuple):
    """What to install. `others` and `constraints` are lines of a requirements file."""

    nightlies: Mapping[str, str]  # Each package's URL.
    find_links: Sequence[str] = ()
    others: Sequence[str] = ()
    constraints: Sequence[str] = ()
    # Companions to add only if another package needs them. None where that day has none.
    spares: Mapping[str, str | None] = {}
    published_by: dt.date | None = None

    @property
    def excluded(self) -> list[str]:
        """The public triton would overwrite a nightly one that goes by another name."""
        is_renamed = "triton" not in self.nightlies and any(map(is_triton, self.nightlies))
        return ["triton"] if is_renamed else []


class InstallError(CannotTellError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"The install failed:\n{cause}")
        self.cause = cause


def find_uv(installer: str | None = None) -> str | None:
    """On PATH, or beside this Python, where the `uv` extra puts it. None means pip."""
    uv = shutil.which("uv") or shutil.which("uv", path=os.path.dirname(sys.executable))
    if installer == "uv" and not uv:
        raise InputError("uv is not on PATH")
    return None if installer == "pip" else uv


class Installer:
    """It keeps its files in `scratch`. With a `cache`, the user's own cache is left alone."""

    def __init__(
        self,
        uv: str | None,
        scratch: Path,
        log: IO[bytes],
        *,
        cache: Path | None = None,
        echo: bool = False,
    ) -> None:
        self._uv, self._scratch, self._log, self._cache = uv, scratch, log, cache
        self._echo = echo

    def create(self, venv: str, base: Interpreter) -> None:
        """With pip, since scripts expect it."""
        if self._uv:
            self._run(self._uv, "venv", "--no-project", "--python", base.executable, venv)
            self._run(self._uv, "pip", "install", "--python", venv, *(base.seed_wheels or ["pip"]))
        else:
            self._run(base.executable, "-m", "venv", venv)

    def install(self, into: Interpreter, order: Order) -> None:
        try:
            (self._with_uv if self._uv else self._with_pip)(into, order)
        except InstallError as error:
            lacking = (name for name, url in order.spares.items() if not url)
            needed = [name for name in lacking if re.search(rf"{name} ?<0", error.cause)]
            why = (f"Another package needs {name}, and that day has none." for name in needed)
            raise InstallError("\n".join((*why, error.cause))) from None

    def reinstall(self, into: Interpreter, order: Order) -> None:
        """Just these, whose files went with a package that shared them."""
        lines = [*_options(order), *_url_lines(order.nightlies), *order.others]
        self._install(into, lines, "--force-reinstall", "--no-deps")

    def uninstall(self, into: Interpreter, packages: Sequence[str]) -> None:
        if self._uv:
            self._run(self._uv, "pip", "uninstall", "--python", into.executable, *packages)
        else:
            self._run(*_pip_of(into), "uninstall", "--yes", *packages)

    def upgrade_pip_for_dates(self, into: Interpreter) -> None:
        if not (self._uv or _takes_dates(into)):
            with suppress(InstallError):  # Then `install` says what is needed.
                self._install(into, [f"pip>={_FIRST_PIP_WITH_DATES}"])

    def forget(self, nightlies: Iterable[str]) -> None:
        """The nightlies leave the cache. What they depend on is kept for the next day."""
        if self._uv and self._cache:
            with suppress(InstallError):
                self._run(self._uv, "cache", "clean", *nightlies)

    def _with_uv(self, into: Interpreter, order: Order) -> None:
        arguments = ["-c", self._file("constraints.txt", order.constraints).as_uri()]
        if order.others:
            # An override stands in for whatever any package asks of that name.
            overrides = _url_lines({**order.spares, **order.nightlies})
            overrides += (f"{name} ; sys_platform == 'none'" for name in order.excluded)
            arguments += ["--override", self._file("overrides.txt", overrides).as_uri()]
        if order.published_by:
            arguments += ["--exclude-newer", _end_of(order.published_by)]
        lines = [*_options(order), *_url_lines(order.nightlies), *order.others]
        self._install(into, lines, *arguments)

    def _with_pip(self, into: Interpreter, order: Order) -> None:
        """pip has no overrides. Packages that refuse the nightly go in without their
        dependencies, and then those are tried in the same way."""
        limits = _url_lines({**order.spares, **dict.fromkeys(order.excluded)})
        constraints = self._file("constraints.txt", [*order.constraints, *limits])
        arguments = ["-c", str(constraints)]
        if order.published_by:
            if not _takes_dates(into):
                raise InputError(f"--as-of-day needs uv, or pip {_FIRST_PIP_WITH_DATES} or later")
            arguments += ["--uploaded-prior-to", _end_of(order.published_by)]
        options = [*_options(order), *filter(_is_option, order.others)]
        fixed = [*options, *_url_lines(order.nightlies)]
        others, seen = [line for line in order.others if not _is_option(line)], set(order.others)
        ours = {*order.nightlies, *order.spares, *order.excluded}
        if any(" --hash" in line for line in others):  # One hash would demand the nightlies' too.
            self._install(into, [*options, *others], "--no-deps", "--dry-run")
            self._install(into, fixed, *arguments)
            self._install(into, [*options, *others], "--no-deps")
            return None
        while True:
            try:
                return self._install(into, [*fixed, *others], *arguments)
            except InstallError as error:
                named = re.findall(r"(?:depends on|the requirement) ([\w.-]+)", error.cause)
                if not others or ours.isdisjoint(map(normalize_name, named)):
                    raise
            report = self._scratch / "report.json"
            self._install(into, [*options, *others], *arguments, "--no-deps", f"--report={report}")
            needs = _needs_of(json.loads(report.read_bytes())["install"], into.markers, order)
            others = [line for line in dict.fromkeys(needs) if line not in seen]
            seen.update(others)

    def _install(self, into: Interpreter, lines: Iterable[str], *arguments: str) -> None:
        if self._uv:
            command = [self._uv, "pip", "install", "--python", into.executable]
        else:
            # These overrule a configuration file that names another place to install to.
            place = ["--target=", f"--prefix={into.prefix}", f"--root={Path(into.prefix).anchor}"]
            command = [*_pip_of(into), "install", "--no-user", *place]
            command += ["--no-cache-dir"] if self._cache else []
        self._run(*command, "-r", str(self._file("requirements.txt", lines)), *arguments)

    def _file(self, name: str, lines: Iterable[str]) -> Path:
        path = self._scratch / name
        write_requirements(path, lines)
        return path

    def _run(self, *command: str) -> None:
        dropped = (*REDIRECTING, "PYTHONPATH", "UV_CONSTRAINT")
        environ = {name: value for name, value in os.environ.items() if name not in dropped}
        environ["UV_NO_CONFIG"] = "1"  # Nothing on uv's command line overrules a `target` there.
        # The user's constraints come with the order. Only a value hides pip's configured ones.
        environ["PIP_CONSTRAINT"] = self._file("empty.txt", ()).as_uri()
        environ["PIP_DISABLE_PIP_VERSION_CHECK"] = "1"
        if self._cache:
            environ |= {"UV_CACHE_DIR": str(self._cache), "TMPDIR": str(self._scratch)}
        start = self._log.tell()
        code = run_logged(command, environ, self._log, echo=self._echo)
        if code and code < 0:  # It had no chance to say why, as when memory runs out.
            raise InstallError(f"  a signal ended the installer: {signal.strsignal(-code)}")
        if code:
            raise InstallError(cause_in(self._log, start))


def write_requirements(path: Path, lines: Iterable[str]) -> None:
    # Untold, an old pip takes the locale's encoding. A new one rejects a byte-order mark in a file
    # that it is given by URL.
    path.write_text("".join(f"{line}\n" for line in ("# -*- coding: utf-8 -*-", *lines)), "utf-8")


def cause_in(log: IO[bytes], start: int) -> str:
    """From the first complaint of the command that was logged there, or else its last lines."""
    log.seek(start)
    _, *lines = redact(log.read().decode(errors="replace")).splitlines()
    lines = [printable(line[:300]) for line in lines if line.strip()]
    is_complaint = re.compile(r"\s*(error\b|\N{MULTIPLICATION SIGN})", re.IGNORECASE).match
    first = next((n for n, line in enumerate(lines) if is_complaint(line)), -_MOST_LINES_OF_CAUSE)
    return "\n".join(f"  {line}" for line in lines[first:][:_MOST_LINES_OF_CAUSE]) or "  no output"


def _pip_of(interpreter: Interpreter) -> list[str]:
    if "pip" in interpreter.installed:
        return [interpreter.executable, "-m", "pip"]
    return [sys.executable, "-m", "pip", "--python", interpreter.executable]


def _takes_dates(interpreter: Interpreter) -> bool:
    pip = interpreter.installed.get("pip")
    return pip is not None and numbers_in(pip.version) >= (_FIRST_PIP_WITH_DATES,)


def _end_of(day: dt.date) -> str:
    return f"{day + ONE_DAY}T00:00:00Z"


def _options(order: Order) -> list[str]:
    return [f"--find-links {page}" for page in order.find_links]


def _is_option(line: str) -> bool:
    return line.startswith("-") and not line.startswith(("-e", "--editable", "-r", "--requirement"))


def _url_lines(urls: Mapping[str, str | None]) -> list[str]:
    """No version is below 0, so that a stable release cannot stand in for a missing nightly."""
    return [f"{name} @ {url}" if url else f"{name}<0" for name, url in urls.items()]


def _needs_of(report: Iterable[Any], markers: Mapping[str, str], order: Order) -> Iterator[str]:
    """The dependencies of what pip has installed, less their bounds on nightlies."""
    for item in report:
        environments = [{**markers, "extra": e} for e in ("", *item.get("requested_extras", ()))]
        for line in item["metadata"].get("requires_dist", ()):
            with suppress(InvalidRequirement):
                wanted = Requirement(line)
                name, marker, wanted.marker = normalize_name(wanted.name), wanted.marker, None
                applies = not marker or any(map(marker.evaluate, environments))
                if applies and name not in (*order.nightlies, *order.excluded):
                    yield name if name in order.spares else str(wanted)
