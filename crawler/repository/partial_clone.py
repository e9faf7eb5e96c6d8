"""A bare, shallow, partial clone in our cache, and the git processes that fill and read it.

Its configuration names no remote. So it holds no password, and git cannot fetch a missing object
behind our back, one request at a time.
"""

from __future__ import annotations

import datetime as dt
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from crawler.environment.git import git_environment
from crawler.files import try_lock, write_atomically
from crawler.model import log
from crawler.model.settings import user_folder
from crawler.model.text import describe_size, redact
from crawler.repository.remote import Remote, SourceError

FETCH_LIMIT = 80_000_000  # Bytes. Only a server that ignores filters sends as much.
_REMOTE = "torch-nightlies"  # Not `origin`, which the user's global configuration may describe.
_NAME = "repository"  # A file with the remote's name. It is there only while the clone is whole.
_OLDEST_GIT = [2, 31]  # The first that takes settings from the environment.
_NO_FILTERS = "filtering not recognized by server"
_UPLOAD_PACK = (
    "git -c uploadpack.allowFilter=true -c uploadpack.allowAnySHA1InWant=true"
    " -c protocol.allow=never upload-pack"
)
_CONFIG = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "credential.interactive": "false",
    "fetch.fsckObjects": "false",
    "fetch.negotiationAlgorithm": "noop",  # To have a commit is not to have its files.
    "fetch.writeCommitGraph": "false",
    "gc.auto": "0",
    "http.lowSpeedLimit": "1",
    "http.lowSpeedTime": "60",
    "maintenance.auto": "false",
    "protocol.version": "2",  # The first in which any object can be asked for.
}


class CachedClone(NamedTuple):
    path: Path
    repository: str
    last_used: dt.datetime
    size: int


class PartialClone:
    """Our clone of one remote. Every method but `locked` needs the lock."""

    def __init__(self, remote: Remote) -> None:
        self.remote = remote
        self.path = _root() / f"{remote.key}.git"
        self._is_locked = False

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Wait for the clone, and start it afresh if it is missing or a fetch was cut short."""
        if self._is_locked:
            yield
            return
        with self._writing():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            if not (held := try_lock(self.path.with_suffix(".lock"), timeout=1)):
                log.info(f"Waiting for another command to finish reading {self.remote}.")
            while not held:
                held = try_lock(self.path.with_suffix(".lock"), timeout=60)
        with held:
            with self._writing():
                if not (self.path / _NAME).exists():
                    self._create()
                os.utime(self.path / _NAME)
            self._is_locked = True
            try:
                yield
            finally:
                self._is_locked = False

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise SourceError(f"cannot write in {self.path.parent}: {error.strerror}") from None

    def read(self, *arguments: str, lines: Iterable[str] = ()) -> bytes:
        """Run a git command that makes no request, and return its output."""
        done = self._run(arguments, lines, {})
        if done.returncode:
            (self.path / _NAME).unlink(missing_ok=True)
            raise SourceError(
                f"git cannot read {self.path}, which will be made again: {_why(done)}"
            )
        return done.stdout

    def missing(self, ids: Iterable[str]) -> list[str]:
        if not (asked := list(dict.fromkeys(ids))):
            return []
        answers = self.read("cat-file", "--batch-check=%(objectname)", lines=asked).splitlines()
        return [one for one, answer in zip(asked, answers, strict=True) if b" " in answer]

    def contents(self, ids: Iterable[str]) -> dict[str, bytes]:
        """Read the objects that are here, of those asked for."""
        asked = list(dict.fromkeys(ids))
        output = self.read("cat-file", "--batch=%(objectsize)", lines=asked) if asked else b""
        found, start = {}, 0
        for one in asked:
            end = output.index(b"\n", start)
            header, start = output[start:end], end + 1
            if header.isdigit():
                found[one] = output[start : start + int(header)]
                start += int(header) + 1
        return found

    def remote_refs(self) -> dict[str, str]:
        """Map the remote's branches and tags to their commits."""
        only = () if self.remote.is_local else ("--heads", "--tags")  # Not each pull request's.
        done = self._run(("ls-remote", *only, _REMOTE), (), self._remote_config())
        if done.returncode:
            raise SourceError(f"cannot read {self.remote}: {_why(done)}")
        rows = (line.split("\t") for line in done.stdout.decode(errors="replace").splitlines())
        return {name.removesuffix("^{}"): commit for commit, name in rows}

    def fetch(self, ids: Iterable[str], what: str, *options: str) -> None:
        """Fetch objects in one request. `what` names them in an error."""
        fixed = ("--quiet", "--no-tags", "--no-write-fetch-head", "--recurse-submodules=no")
        with self._writing():
            # A kill may leave commits without their shallow boundary.
            (self.path / _NAME).unlink()
            try:
                done = self._run(
                    ("fetch", *fixed, *options, "--stdin", _REMOTE), ids, self._remote_config()
                )
            except SourceError:
                shutil.rmtree(self.path, ignore_errors=True)
                raise
            if done.returncode >= 0:
                self._join_histories()
                self._mark_whole()
        if _NO_FILTERS.encode() in done.stderr:
            log.warning(f"{self.remote} does not support partial clones, so it sends every file")
        if done.returncode:
            raise SourceError(f"cannot fetch {what} from {self.remote}: {_why(done)}")

    def set_refs(self, refs: Mapping[str, str]) -> None:
        """Make these the only branches and tags."""
        # One file, replaced whole: a kill leaves none of the locks that `update-ref` would.
        lines = (f"{commit} {name}\n" for name, commit in sorted(refs.items()))
        write_atomically(self.path / "packed-refs", "".join(lines))

    def _join_histories(self) -> None:
        """Drop the shallow boundaries whose parents are here, or they would be fetched again."""
        if not (shallow := self.path / "shallow").exists():
            return
        parents = {
            commit: re.findall(r"^parent (\w+)", text.partition(b"\n\n")[0].decode("latin-1"), re.M)
            for commit, text in self.contents(shallow.read_text().split()).items()
        }
        missing = set(self.missing(one for listed in parents.values() for one in listed))
        if kept := [commit for commit, listed in parents.items() if missing.intersection(listed)]:
            shallow.write_bytes("".join(f"{commit}\n" for commit in kept).encode())
        else:
            shallow.unlink()

    def _create(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        self.path.mkdir(exist_ok=True)
        version = [int(number) for number in re.findall(rb"[0-9]+", self.read("version"))[:2]]
        if version < _OLDEST_GIT:
            needed, found = (".".join(map(str, one)) for one in (_OLDEST_GIT, version))
            raise SourceError(f"fetching commits needs git {needed} or later, and this is {found}")
        self.read("init", "--quiet", "--bare", "--template=", "--object-format=sha1")
        self._mark_whole()

    def _mark_whole(self) -> None:
        (self.path / _NAME).write_text(str(self.remote), encoding="utf-8")

    def _remote_config(self) -> dict[str, str]:
        config = {
            f"remote.{_REMOTE}.url": self.remote.location,
            f"remote.{_REMOTE}.promisor": "true",
            f"remote.{_REMOTE}.partialCloneFilter": "blob:none",
        }
        if self.remote.is_local:
            config |= {f"remote.{_REMOTE}.uploadPack": _UPLOAD_PACK}
            config |= {"protocol.file.allow": "always"}
        if self.remote.has_credentials:
            config |= {"credential.helper": ""}  # A helper would be told to store them.
        return config

    def _run(
        self, arguments: Iterable[str], lines: Iterable[str], config: Mapping[str, str]
    ) -> subprocess.CompletedProcess[bytes]:
        command = ["git", *arguments]
        log.debug(f"$ {shlex.join(command)}")
        limit = _size(self.path) + FETCH_LIMIT if config else None
        # With a relative GIT_DIR, a git that outlives us cannot write into the next clone.
        environ = git_environment({**_CONFIG, **config}) | {"GIT_DIR": "."}
        with self._writing(), tempfile.TemporaryFile(dir=self.path.parent) as stdin:
            stdin.write("".join(f"{line}\n" for line in lines).encode())
            stdin.seek(0)
            try:
                process = subprocess.Popen(
                    command,
                    cwd=self.path,
                    env=environ,
                    stdin=stdin,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    start_new_session=True,  # With no terminal, not even ssh can prompt.
                )
            except OSError as error:
                raise SourceError(f"cannot run git: {error.strerror}") from None
        with process:
            try:
                output, errors = self._wait(process, limit)
            except BaseException:
                _kill(process)
                raise
        return subprocess.CompletedProcess(command, process.returncode, output, errors)

    def _wait(self, process: subprocess.Popen[bytes], limit: int | None) -> tuple[bytes, bytes]:
        while True:
            result = None
            with suppress(subprocess.TimeoutExpired):
                result = process.communicate(timeout=0.2)
            if limit is not None and _size(self.path) > limit:
                raise SourceError(
                    f"stopped fetching from {self.remote} at {describe_size(FETCH_LIMIT)}:"
                    " it may not support partial clones. Name a local clone with --repo PATH."
                )
            if result:
                return result


def cached_clones() -> list[CachedClone]:
    clones = []
    for path in _folders():
        name = "unfinished"
        with suppress(OSError):
            name = (path / _NAME).read_text(encoding="utf-8", errors="replace")
        with suppress(OSError):
            used = max(entry.stat().st_mtime for entry in (path, *path.iterdir()))
            moment = dt.datetime.fromtimestamp(used, dt.UTC)
            clones.append(CachedClone(path, name, moment, _size(path)))
    return clones


def clear_clones() -> None:
    """Remove the clones that no command is reading."""
    for path in _folders():
        if held := try_lock(path.with_suffix(".lock")):
            with held:
                (path / _NAME).unlink(missing_ok=True)
                shutil.rmtree(path, ignore_errors=True)


def _folders() -> list[Path]:
    """List only the folders that we made, as the cache may link to one of the user's."""
    return sorted(path for path in _root().glob(f"{'[0-9a-f]' * 16}.git") if not path.is_symlink())


def _root() -> Path:
    return Path(user_folder("cache"), "repositories")


def _size(folder: Path) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):  # Git renames its temporary files.
                size += os.path.getsize(os.path.join(parent, name))
    return size


def _kill(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError):
        if sys.platform == "win32":
            process.kill()
        elif process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)


def _why(done: subprocess.CompletedProcess[bytes]) -> str:
    lines = redact(done.stderr.decode(errors="replace")).splitlines()
    causes = (line for line in lines if line.strip() and not line.startswith(("warning", "hint")))
    cause = next(causes, f"git exited with {done.returncode}")
    if "not our ref" in cause:
        return "it is not there"
    return cause.removeprefix("fatal: ").removeprefix("error: ").strip()
