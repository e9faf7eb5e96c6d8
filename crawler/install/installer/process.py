"""Start an installer, hand it files, and find the cause in its output if it fails."""

from __future__ import annotations

import os
import re
import signal
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO

from crawler.environment.processes import run_logged
from crawler.install.private import REDIRECTING
from crawler.model.errors import CannotTellError
from crawler.model.text import printable, redact

_MOST_LINES_OF_CAUSE = 12
_USER_AND_PASSWORD = re.compile(r"(?<=://)[^\s/]*(?=@)")


class InstallError(CannotTellError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"The install failed:\n{cause}")
        self.cause = cause


class InstallerProcess:
    def __init__(self, scratch: Path, log: IO[bytes], *, echo: bool) -> None:
        self.scratch, self._log, self._echo = scratch, log, echo
        self._variables_by_secret: dict[str, str] = {}

    def file(self, name: str, lines: Iterable[str]) -> Path:
        """Write a requirements file. Its passwords reach the installer through variables."""
        path = self.scratch / name
        write_requirements(path, (_USER_AND_PASSWORD.sub(self._hidden, line) for line in lines))
        return path

    def _hidden(self, login: re.Match[str]) -> str:
        if "${" in login[0]:
            return login[0]
        known = self._variables_by_secret
        return f"${{{known.setdefault(login[0], f'CRAWLER_LOGIN_{len(known)}')}}}"

    def run(self, *command: str, variables: Mapping[str, str | None]) -> str:
        """Return the command's output, or raise InstallError. A variable that is None is unset."""
        # setuptools would reuse what it compiled in a project's build/ against another torch.
        (build_settings := self.scratch / "setuptools.cfg").write_text("[build]\nforce = 1\n")
        environ = {
            "DIST_EXTRA_CONFIG": str(build_settings),
            **os.environ,
            **dict.fromkeys((*REDIRECTING, "PYTHONPATH")),
            **{name: secret for secret, name in self._variables_by_secret.items()},
            **variables,
        }
        start = self._log.tell()
        defined = {name: value for name, value in environ.items() if value is not None}
        code = run_logged(command, defined, self._log, echo=self._echo)
        if code and code < 0:  # It had no chance to say why, as when memory runs out.
            raise InstallError(f"  a signal ended the installer: {signal.strsignal(-code)}")
        if code:
            raise InstallError(cause_in(self._log, start))
        self._log.seek(start)
        return self._log.read().decode(errors="replace")


def write_requirements(path: Path, lines: Iterable[str]) -> None:
    # Untold, an old pip takes the locale's encoding. A new one rejects a byte-order mark in a file
    # that it is given by URL.
    path.write_text("".join(f"{line}\n" for line in ("# -*- coding: utf-8 -*-", *lines)), "utf-8")


def cause_in(log: IO[bytes], start: int) -> str:
    """Return a logged command's output from its first complaint, or else its last lines."""
    log.seek(start)
    _, *lines = redact(log.read().decode(errors="replace")).splitlines()
    lines = [printable(line[:300]) for line in lines if line.strip()]
    is_complaint = re.compile(r"\s*(error\b|\N{MULTIPLICATION SIGN})", re.IGNORECASE).match
    first = next((n for n, line in enumerate(lines) if is_complaint(line)), -_MOST_LINES_OF_CAUSE)
    return "\n".join(f"  {line}" for line in lines[first:][:_MOST_LINES_OF_CAUSE]) or "  no output"
