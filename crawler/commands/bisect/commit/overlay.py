"""Which of a commit's files can be laid over a wheel without building, and what that gives."""

from __future__ import annotations

import hashlib
import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Literal

from crawler.commands.bisect.commit.working_copy import Content, Files, OriginalFile, folders_of
from crawler.commands.bisect.search import UntestableError
from crawler.model.commits import FileChange

# Laid over a wheel; part of the build; says which library a wheel pins; or none of these.
Kind = Literal["python", "native", "pin", "other"]
ReadBlobs = Callable[[Collection[str]], Mapping[str, bytes]]

_SYMLINK, _SUBMODULE, _EXECUTABLE = "120000", "160000", "100755"
# The first rule that matches the start of a path decides.
_RULES: tuple[tuple[Kind, str], ...] = (
    ("pin", r"\.ci/docker/(ci_commit_pins/(triton|nccl)[^/]*|triton\w*_version\.txt)$"),
    ("pin", r"\.github/(ci_commit_pins/triton[^/]*|scripts/generate_binary_build_matrix\.py)$"),
    ("other", r".*\.(md|rst|pyi|pyi\.in|bazel)$"),
    ("other", r"(aten/src/ATen|c10(/\w+)?)/(test|benchmarks?)/"),
    ("other", r"tools/(alerts|github|linter|stats|test|testing)/"),
    ("other", r"functorch/(benchmarks|docs|examples|notebooks|op_analysis)/"),
    ("native", r"torch/(csrc|headeronly|include|lib|nativert|standalone)/|functorch/csrc/"),
    # These ship C++ as it is, and compile it on the user's machine.
    ("python", r"torch/(_inductor|utils/benchmark)/"),
    ("native", r".*\.(c|cc|cpp|cu|cuh|h|hpp|m|mm|metal|cmake)$"),
    ("native", r"(.*/)?CMakeLists\.txt$"),
    ("python", r"(torch|torchgen|functorch)/"),
    # The scripts and images that wheels are built with choose compilers, flags and libraries.
    ("native", r"\.ci/(aarch64_linux|magma[^/]*|manywheel|wheel|pytorch/windows)/"),
    ("native", r"\.ci/docker/(common|manywheel)/|\.gitmodules$"),
    ("other", r"\.|(CODEOWNERS|CITATION\.cff|LICENSE|NOTICE|[^/]*\.ini|pyrefly\.toml)$"),
)
_UNBUILT_FOLDERS = ("android/", "benchmarks/", "docs/", "ios/", "mypy_plugins/", "test/")


def kind_of(change: FileChange) -> Kind:
    """Say how a changed file gets into a wheel. An unknown one may be built, so it is native."""
    if change.path.startswith(_UNBUILT_FOLDERS):
        return "other"
    matching = (kind for kind, rule in _RULES if re.match(rule, change.path, re.DOTALL))
    kind: Kind = next(matching, "native")
    # Only a build would follow a link, or check out a submodule.
    is_indirect = not {_SYMLINK, _SUBMODULE}.isdisjoint((change.old_mode, change.new_mode))
    return "native" if kind == "python" and is_indirect else kind


def is_built(change: FileChange) -> bool:
    """Tell whether a change can alter the binaries. torchgen is shipped, and also generates C++."""
    kind = kind_of(change)
    return kind == "native" or (kind == "python" and change.path.startswith("torchgen/"))


def blobs_to_lay(changes: Iterable[FileChange]) -> set[str]:
    """Return the blobs that moving over these changes can need, in either direction."""
    laid = (change for change in changes if kind_of(change) == "python")
    return {blob for change in laid for blob in (change.old_blob, change.new_blob) if blob}


def overlaid(
    files: Mapping[str, OriginalFile], site: str, changes: Iterable[FileChange], read: ReadBlobs
) -> Files:
    """Return an environment's files with the Python of another commit.

    `changes` lead from the wheel's own commit to the other, and `site` is site-packages among the
    files. Raises UntestableError if the wheel does not have the files of its own commit.
    """
    result: Files = dict(files)
    written = {}
    for change in (change for change in changes if kind_of(change) == "python"):
        path = f"{site}/{_checked(change.path)}"
        if original := files.get(path):
            # A file that git adds may have been generated before.
            if not _is_blob(original, change.old_blob or change.new_blob or ""):
                raise UntestableError(f"the wheel's {change.path} is not that of its commit")
            del result[path]
        elif change.old_blob:
            if path.endswith(".py") and f"{posixpath.dirname(path)}/__init__.py" in files:
                raise UntestableError(f"the wheel lacks {change.path}, which its commit has")
            continue  # Wheels do not ship it.
        if change.new_blob:
            written[path] = change.new_blob, change.new_mode == _EXECUTABLE
    blobs = read({blob for blob, _ in written.values()})
    result |= {path: Content(blobs[blob], is_run) for path, (blob, is_run) in written.items()}
    _refuse_clashes(result, written, site)
    return result


def _checked(path: str) -> str:
    """Refuse a path that could lead out of its package on any system, or stand in for bytecode."""
    for part in path.split("/"):
        if not part.strip(". ") or part == "__pycache__" or re.search(r"[\\:\0]", part):
            raise UntestableError(f"the commit has a file that cannot be installed: {path!r}")
    return path


def _is_blob(original: OriginalFile, blob: str) -> bool:
    """Tell whether a file is a git blob. Wheels for Windows are built from a checkout with CRLF."""
    if original.is_symlink:
        return False
    data = Path(original.path).read_bytes()
    return any(
        hashlib.sha1(b"blob %d\0%b" % (len(form), form)).hexdigest() == blob
        for form in (data, data.replace(b"\r\n", b"\n"))
    )


def _refuse_clashes(files: Files, written: Collection[str], site: str) -> None:
    """Refuse a new file that lies below another file or a link, or where a folder still is."""
    folders = folders_of(files)
    for path in written:
        if path in folders or any(parent in files for parent in folders_of([path])):
            name = path.removeprefix(f"{site}/")
            raise UntestableError(f"files that the wheel's build made are in the way of {name}")
