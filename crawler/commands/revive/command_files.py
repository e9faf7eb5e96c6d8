"""The texts that a command line leads to: itself, the files that it names, and theirs."""

from __future__ import annotations

import os
import re
import zipfile
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from crawler.manifests.user_text import read_user_text
from crawler.model.errors import InputError
from crawler.model.metadata import is_metadata

_MOST_FILES = 200
_MAX_FILE_BYTES = 2**20
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt")
_READ_UNASKED = {
    "uv": _PROJECT_FILES,
    "make": ("Makefile",),
    "tox": ("tox.ini",),
    "nox": ("noxfile.py",),
}
_WORD = re.compile(r"[\w.~/\\-]{1,300}")
_SUFFIXES = (".lock", ".txt", ".toml")  # uv.lock, compiled requirements and pylock.toml.
_MOST_FOLDERS = 1000
_MAX_BYTES = 64 * 2**20
_CLOCK_SLACK = 60  # A file server's clock may lag behind ours.


def texts_of_command(command: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each with a name to report it by. Nothing is run."""
    yield "the command", (line := "\n".join(command))
    program = Path(command[0]).stem
    pending = deque(
        [*map(Path, (*command, *_READ_UNASKED.get(program, ()))), *_named_in(line, Path())]
    )
    seen: set[str] = set()
    while pending and len(seen) < _MOST_FILES:
        path = pending.popleft()
        if os.path.isdir(path):
            pending += (path / name for name in _PROJECT_FILES)
        elif os.path.isfile(path) and (real := os.path.realpath(path)) not in seen:
            seen.add(real)
            if text := _text_of(path):
                yield str(path), text
                pending += _named_in(text, path.parent)


def _named_in(text: str, folder: Path) -> Iterator[Path]:
    """Beside the file, or in the current folder, with any `$HERE/` in front dropped."""
    for word in dict.fromkeys(_WORD.findall(text)):
        word = re.sub(r"^-[rc](?=\w)", "", word).replace("\\", "/")
        if word == "." and re.search(r"""install\s[^\n]*(?<![\w.])\.(?:\[|["']?(?:\s|$))""", text):
            yield Path()
        elif re.search(r"\.(txt|in|sh|bash|py|toml|cfg|ya?ml|bat|ps1|env|whl)$", word):
            _, _, after_variable = word.partition("/")
            for name in filter(None, (word, after_variable)):
                yield from (Path(name), folder / name)


def _text_of(path: Path) -> str:
    with suppress(OSError, InputError, zipfile.BadZipFile):
        if path.suffix == ".whl":
            with zipfile.ZipFile(path) as wheel:
                for member in filter(is_metadata, wheel.namelist()):
                    with wheel.open(member) as file:
                        text = file.read(_MAX_FILE_BYTES).decode(errors="replace")
                    return "\n".join(re.findall("(?m)^Requires-Dist:(.*)", text))
        return read_user_text(os.path.abspath(path), _MAX_FILE_BYTES).text
    return ""


def locks_that_name(url: str, command: Sequence[str], since: float) -> list[Path]:
    """Search around the current folder, and around the files that the command names."""
    named = [Path(name) for name, _ in texts_of_command(command)]
    named += (Path(word.rpartition("=")[2]) for word in command)
    roots = [Path.cwd(), *(path.absolute().parent for path in named if _is_project(path))]
    above = (folder / "uv.lock" for root in roots for folder in root.parents)  # A workspace's.
    found: dict[Path, None] = {}
    for path in (*_files_below(roots), *named, *above):
        with suppress(OSError, ValueError):
            status = path.stat()
            is_new = status.st_mtime >= since - _CLOCK_SLACK and status.st_size <= _MAX_BYTES
            is_lock = path.suffix in _SUFFIXES and path.is_file()
            if is_new and is_lock and url.encode() in path.read_bytes():
                found[path.resolve()] = None
    return list(found)


def _is_project(path: Path) -> bool:
    return path.suffix in (".toml", ".py", ".in") and os.path.isfile(path)


def _files_below(roots: Iterable[Path]) -> Iterator[Path]:
    """Nearest first, passing over hidden folders and environments."""
    pending = deque(dict.fromkeys(roots))
    for _ in range(_MOST_FOLDERS):
        if not pending:
            return
        with suppress(OSError), os.scandir(pending.popleft()) as entries:
            for entry in entries:
                if entry.name.endswith(_SUFFIXES):
                    yield Path(entry)
                elif entry.is_dir(follow_symlinks=False) and not (
                    entry.name.startswith(".") or entry.name in ("site-packages", "node_modules")
                ):
                    pending.append(Path(entry))
