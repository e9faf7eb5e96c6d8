"""Where pip put an NVIDIA library. Build scripts import this, so it stays light."""

from __future__ import annotations

import glob
import os
import re
import sys
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple, overload

from crawler.environment.installed import Installed, by_name, installed_on
from crawler.model.errors import InputError, NotFoundError
from crawler.model.names import normalize_name

KNOWN_LIBRARIES = {"nccl": "libnccl.so", "nvshmem": "libnvshmem_host.so"}
_FIRST_UNSUFFIXED_CUDA = 13
# Below a root that a variable names: a wheel's, a toolkit's, a build tree's or the system's.
_LIBRARY_FOLDERS = ("lib", "lib64", "", "lib/*", "targets/*/lib", "build/lib", "bin")


@overload
def find_pkg_root(
    name: str, lib_name: str | None = None, optional: Literal[False] = False
) -> str: ...
@overload
def find_pkg_root(name: str, lib_name: str | None = None, optional: bool = False) -> str | None: ...
def find_pkg_root(name: str, lib_name: str | None = None, optional: bool = False) -> str | None:
    """Find the folder that holds an NVIDIA library's `lib` and `include`.

    `EP_<NAME>_ROOT_DIR` wins, then `<NAME>_DIR`, then the distribution `nvidia-<name>[-cuNN]`.
    With `lib_name`, that file must be in it. If nothing is found it raises NotFoundError, or
    returns None when `optional`. A variable that points nowhere always raises InputError.
    """
    try:
        return locate(name, lib_name, sys.path).root
    except NotFoundError:
        if optional:
            return None
        raise


@lru_cache
def find_nccl_root(optional: bool = False) -> str | None:
    """Find NCCL's folder with `find_pkg_root`, and cache it."""
    return find_pkg_root("nccl", KNOWN_LIBRARIES["nccl"], optional)


@lru_cache
def find_nvshmem_root(optional: bool = False) -> str | None:
    """Find NVSHMEM's folder with `find_pkg_root`, and cache it."""
    return find_pkg_root("nvshmem", KNOWN_LIBRARIES["nvshmem"], optional)


class LibraryName(NamedTuple):
    library: str
    cuda: int | None


class Location(NamedTuple):
    root: str
    lib: str | None = None  # The file that was asked for, under the name that it really has.


def split_name(name: str) -> LibraryName:
    """Split a name such as `nvidia-nccl-cu12` into its library and its CUDA."""
    bare = normalize_name(name.strip()).removeprefix("nvidia-")
    match = re.fullmatch(r"(.+)-cu([0-9]{2})", bare)
    return LibraryName(match[1], int(match[2])) if match else LibraryName(bare, None)


def libraries_of(distribution: Installed) -> list[str]:
    return [distribution.path_of(file) for file in distribution.files if _is_library(file)]


def lost_its_libraries(distribution: Installed) -> bool:
    """Tell whether all its libraries are gone, as after a twin with the same files is removed."""
    libraries = libraries_of(distribution)
    return bool(libraries) and not any(map(os.path.exists, libraries))


def _is_library(file: str) -> bool:
    return re.search(r"\.(so(\.[0-9]+)*|dll|a|lib|dylib)$", file) is not None


def locate(name: str, lib_name: str | None, search_path: Iterable[str]) -> Location:
    """Find a library as `find_pkg_root` does, on any search path."""
    library, cuda = split_name(name)
    if not re.fullmatch(r"[a-z0-9-]+", library):
        raise InputError(f"{name!r} is not a library's name: try nccl or cudnn")
    stem = library.upper().replace("-", "_")
    variables = (f"EP_{stem}_ROOT_DIR", f"{stem}_DIR")
    for variable in variables:
        if value := os.environ.get(variable, "").strip():
            if not os.path.isdir(path := os.path.expanduser(value)):
                raise InputError(f"{variable} is set to {value!r}, which is not a folder")
            root = os.path.abspath(path)
            if not lib_name:
                return Location(root)
            if lib := _first_named(lib_name, _files_below(root)):
                return Location(root, lib)
            raise NotFoundError(f"{variable} is set to {value!r}, which has no {lib_name}.")
    installed = installed_on(search_path)
    owners = [
        found
        for found in installed
        if found.name.startswith("nvidia-")
        and split_name(found.name).library == library
        and cuda in (None, _cuda_of(found))
    ]
    wanted = _cuda_wanted_by(by_name(installed).get("torch"), library)
    owners.sort(key=lambda found: (found.place, _cuda_of(found) != wanted, -_cuda_of(found)))
    for owner in owners:
        if lib_name and (lib := _first_named(lib_name, _files_of(owner))):
            return Location(_above_lib(os.path.dirname(lib)), lib)
        if not lib_name and (folder := _root_of(owner)):
            return Location(folder)
    problem = f"nvidia-{library} is not installed"
    if owners:
        problem = f"{owners[0].name} is installed, but has no {lib_name or 'library'}"
    raise NotFoundError(f"{problem}. Install it, or set {' or '.join(variables)}.")


def _cuda_of(distribution: Installed) -> int:
    return split_name(distribution.name).cuda or _FIRST_UNSUFFIXED_CUDA


def _cuda_wanted_by(torch: Installed | None, library: str) -> int | None:
    """Read torch's CUDA from its pin on this library, else its toolkit, any pin or its version."""
    if not torch:
        return None
    pins = "\n".join(torch.requires).lower().replace("_", "-")
    if own := re.search(rf"^nvidia-{library}(?:-cu([0-9]{{2}}))?(?![\w-])", pins, re.M):
        return int(own[1] or _FIRST_UNSUFFIXED_CUDA)
    other = (
        re.search(r"^cuda-toolkit(?:\[[^]]*])?[ (]*[=>~]=\s*([0-9]{2})", pins, re.M)
        or re.search(r"^nvidia-[\w-]+-cu([0-9]{2})\b", pins, re.M)
        or re.search(r"\+cu([0-9]{2})[0-9]", torch.version)
    )
    return int(other[1]) if other else None


def _usual_folders(owner: Installed) -> list[str]:
    """Guess the folders of a wheel with no RECORD. CUDA 13's wheels mostly share one."""
    own = split_name(owner.name).library.replace("-", "_")
    folders = [f"nvidia/{own}", f"nvidia/cu{_cuda_of(owner)}", own]
    if not split_name(owner.name).cuda:  # Then nvidia/<name> may be a CUDA 12 wheel's.
        folders.insert(0, folders.pop(1))
    return [folder for folder in folders if os.path.isdir(owner.path_of(folder))]


def _files_of(owner: Installed) -> Iterable[str]:
    files = owner.files or [
        f"{folder}/{file}"
        for folder in _usual_folders(owner)
        for file in sorted(glob.glob("**", root_dir=owner.path_of(folder), recursive=True))
    ]
    by_depth = sorted(files, key=lambda file: file.count("/"))  # lib/ before lib/stubs/
    return map(owner.path_of, by_depth)


def _files_below(root: str) -> Iterable[str]:
    for folder in _LIBRARY_FOLDERS:
        yield from sorted(glob.glob(os.path.join(glob.escape(root), folder, "*")))


def _first_named(lib_name: str, paths: Iterable[str]) -> str | None:
    """Find a library by name. `libnccl.so` also matches `libnccl.so.2`, as wheels call it."""
    versioned = re.compile(rf"{re.escape(lib_name)}(\.[0-9]+)*")
    named = (path for path in paths if versioned.fullmatch(os.path.basename(path)))
    return next(filter(os.path.isfile, named), None)


def _root_of(owner: Installed) -> str | None:
    if lost_its_libraries(owner):
        return None
    own = [file for file in owner.files if "-info/" not in file and not file.startswith("..")]
    folders = [
        "/".join(file.split("/")[:2])
        if file.startswith("nvidia/")
        else _above_lib(os.path.dirname(file))
        for file in list(filter(_is_library, own)) or own
        if "__pycache__" not in file
    ]
    existing = [
        f for f in folders or _usual_folders(owner) if f and os.path.isdir(owner.path_of(f))
    ]
    return owner.path_of(max(existing, key=existing.count)) if existing else None


def _above_lib(folder: str) -> str:
    return os.path.dirname(folder) if os.path.basename(folder) == "lib" else folder
