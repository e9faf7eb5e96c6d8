"""Keeping other Python environments' tools, such as their pip and pytest, out of a command's reach.

A virtual environment leaves PATH whole. Folders that also hold compilers and the like stay, and
stubs that fail are put before their Python tools.
"""

from __future__ import annotations

import os
import re
import shlex
import shutil
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

_PYTHON_TOOL = re.compile(r"(python|pip|py\.?test|ipython|torchrun)[\d.-]*t?")
# The second form is what installers write for a long path.
_SHEBANG = re.compile(r"""#!\s*(?:/bin/sh\n'''exec' ["']?)?(/.*?/python[\d.]*t?)\b""")
# The system's own scripts need its Python, and have nothing to do with torch.
_SYSTEM_FOLDERS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin")
_REFUSAL = """#!/bin/sh
echo "${0##*/} belongs to another Python environment. Add it to this one with --with." >&2
exit 127
"""


def path_without_foreign_tools(stubs: Path) -> list[str]:
    folders = list(dict.fromkeys(os.get_exec_path()))
    kept = [folder for folder in folders if not _holds_only_python_tools(folder)]
    if os.name == "nt":
        return kept
    scripts = dict.fromkeys(_foreign_tools(kept), _REFUSAL)
    if uv := shutil.which("uv"):  # It belongs to no environment, wherever it lies.
        scripts["uv"] = f'#!/bin/sh\nexec {shlex.quote(os.path.abspath(uv))} "$@"\n'
    return [str(_folder_with(scripts, stubs)), *kept]


def foreign_python(program: str, own_folder: str) -> str | None:
    """The other Python that a program on the user's PATH is, or that its first line names."""
    path = shutil.which(program, path=os.pathsep.join((own_folder, *os.get_exec_path())))
    if not path or os.path.dirname(path) == own_folder:
        return None
    return path if re.fullmatch(r"python[\d.]*t?", os.path.basename(path)) else _python_of(path)


def _holds_only_python_tools(folder: str) -> bool:
    """On Windows, every Python keeps its tools apart, in Scripts."""
    place = Path(folder)
    if os.name == "nt" and place.name.lower() == "scripts":
        is_per_user = place.parent.name.lower().startswith("python")
        if is_per_user or os.path.exists(place.parent / "python.exe"):
            return True
    return os.path.exists(place.parent / "pyvenv.cfg")


def _foreign_tools(folders: list[str]) -> Iterator[str]:
    seen: set[str] = set()
    for folder in folders:
        with suppress(OSError):
            names = [name for name in os.listdir(folder or ".") if name not in seen]
            seen.update(names)
            for name in names:
                if _PYTHON_TOOL.fullmatch(name) or (
                    folder not in _SYSTEM_FOLDERS and _python_of(os.path.join(folder, name))
                ):
                    yield name


def _python_of(script: str) -> str | None:
    if not os.path.isfile(script):
        return None
    with suppress(OSError), open(script, "rb", buffering=0) as file:
        named = _SHEBANG.match(file.read(1000).decode(errors="replace"))
        return named[1] if named else None
    return None


def _folder_with(scripts: Mapping[str, str], parent: Path) -> Path:
    """Named for what it holds, so that runs with different PATHs can share `parent`."""
    folder = parent / f"{zlib.crc32(ascii(sorted(scripts.items())).encode()):08x}"
    if not folder.exists():
        draft = parent / f"draft-{os.getpid()}"
        draft.mkdir(parents=True, exist_ok=True)
        for name, text in scripts.items():
            (draft / name).write_bytes(os.fsencode(text))
            (draft / name).chmod(0o755)
        with suppress(OSError):  # Another run was first.
            draft.rename(folder)
    return folder
