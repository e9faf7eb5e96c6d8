"""Read the texts that a command line leads to: itself, the files that it names, and theirs."""

from __future__ import annotations

import os
import re
import zipfile
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from crawler.manifests.user_text import read_user_text
from crawler.model.errors import InputError
from crawler.model.metadata import is_metadata

_MAX_FILES = 200
_MAX_FILE_BYTES = 2**20
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt")
_READ_IMPLICITLY = {
    "uv": _PROJECT_FILES,
    "make": ("Makefile",),
    "tox": ("tox.ini",),
    "nox": ("noxfile.py",),
}
_WORD = re.compile(r"[\w.~/\\-]{1,300}")


def texts_of_command(command: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield each text after a name to report it by. Nothing is run."""
    yield "the command", (line := "\n".join(command))
    program = Path(command[0]).stem
    pending = deque(
        [*map(Path, (*command, *_READ_IMPLICITLY.get(program, ()))), *_named_in(line, Path())]
    )
    seen: set[str] = set()
    while pending and len(seen) < _MAX_FILES:
        path = pending.popleft()
        if os.path.isdir(path):
            pending += (path / name for name in _PROJECT_FILES)
        elif os.path.isfile(path) and (real := os.path.realpath(path)) not in seen:
            seen.add(real)
            if text := _text_of(path):
                yield str(path), text
                pending += _named_in(text, path.parent)


def _named_in(text: str, folder: Path) -> Iterator[Path]:
    """Yield the paths that a text may name: beside its file, or in the current folder.

    Each is also tried without a `$HERE/` in front.
    """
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
