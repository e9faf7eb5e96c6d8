"""Read uv's configuration files, and write a copy that lacks some of their keys."""

from __future__ import annotations

import hashlib
import os
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from crawler.install.pip_config import is_true
from crawler.model.errors import InputError

REDIRECTING_KEYS = ("prefix", "python", "system", "target")
_PLACES = ("index-url", "extra-index-url", "find-links", "cache-dir", "url")
_KEYS_OF_PROJECTS = (
    *("build-backend", "conflicts", "default-groups", "dependency-groups", "dev-dependencies"),
    *("environments", "managed", "package", "required-environments", "sources", "workspace"),
)
_VARIABLES_FOR_URLS = {
    "index-url": "UV_INDEX_URL",
    "publish-url": "UV_PUBLISH_URL",
    "check-url": "UV_PUBLISH_CHECK_URL",
    "http-proxy": "HTTP_PROXY",
    "https-proxy": "HTTPS_PROXY",
}
# The keys that we read ourselves, with their type and that of their items. uv checks the rest.
_TYPES: dict[str, tuple[str, type, type | None]] = {
    **dict.fromkeys(("pip", "workspace"), ("a table", dict, None)),
    **dict.fromkeys((*_VARIABLES_FOR_URLS, "name", "url"), ("a string", str, None)),
    **dict.fromkeys(
        ("allow-insecure-host", "extra-index-url", "find-links", "members"),
        ("a list of strings", list, str),
    ),
    **dict.fromkeys(
        (
            f"{kind}-dependencies"
            for kind in ("build-constraint", "constraint", "exclude", "override")
        ),
        ("a list", list, None),
    ),
    "index": ("a list of tables, each under [[index]]", list, dict),
}


def uv_config() -> dict[str, Any]:
    """Return uv's configuration files merged into one, with paths made absolute."""
    merged: dict[str, Any] = {}
    for path in uv_config_files():
        merged = _merged(merged, _anchored(_uv_table(_document(path), path), path.parent))
    return merged


def uv_config_files(*, or_missing: bool = False) -> Iterator[Path]:
    """Yield the files that uv reads, strongest first, or all that it would look for."""
    if config_file := os.environ.get("UV_CONFIG_FILE"):
        yield Path(config_file).absolute()
        return
    if is_true(os.environ.get("UV_NO_CONFIG")):
        return
    if sys.platform == "win32":
        user, system = os.environ.get("APPDATA", ""), [os.environ.get("PROGRAMDATA", "")]
    else:
        user = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        system = [*(os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"), "/etc"]
    for candidates in (
        _project_files(),
        [Path(user, "uv/uv.toml")],
        [Path(folder, "uv/uv.toml") for folder in system],
    ):
        yield from candidates if or_missing else list(filter(os.path.isfile, candidates))[:1]


def login_variable(index_name: str, part: str) -> str:
    """Return the name of the variable that gives uv an index's USERNAME or PASSWORD."""
    return f"UV_INDEX_{re.sub(r'[^A-Z0-9]', '_', index_name.upper())}_{part}"


def _project_files() -> list[Path]:
    """Return uv's project files, upwards from the workspace, the project or the current folder."""
    start = Path(os.environ.get("UV_PROJECT", "")).absolute()
    files = (folder / "pyproject.toml" for folder in (start, *start.parents))
    projects = {file.parent: _document(file) for file in files if os.path.isfile(file)}
    tables = {folder: _uv_table(one, folder / "pyproject.toml") for folder, one in projects.items()}
    for nearest in list(projects)[:1]:
        is_project = "project" in projects[nearest] or "workspace" in tables[nearest]
        if is_project and tables[nearest].get("managed", True):
            start = nearest
        for root, table in tables.items():
            members = table.get("workspace", {}).get("members", ())
            if any(nearest in root.glob(pattern) for pattern in members if pattern != "."):
                start = root
    folders = [start, *start.parents]
    names = (("uv.toml", "pyproject.toml") if tables.get(f) else ("uv.toml",) for f in folders)
    return [folder / name for folder, own in zip(folders, names, strict=True) for name in own]


def _document(path: Path) -> dict[str, Any]:
    import tomllib  # A cached run needs it only if there is such a file.

    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        if path.name == "pyproject.toml":  # uv passes over it too.
            return {}
        raise InputError(f"cannot read uv's configuration file {path}: {error}") from None


def _uv_table(document: dict[str, Any], path: Path) -> dict[str, Any]:
    for key in ("tool", "uv") if path.name == "pyproject.toml" else ():
        document = document[key] if isinstance(document.get(key), dict) else {}
    _check_types(document, path)
    return document


def _check_types(table: Mapping[str, Any], path: Path) -> None:
    for key in sorted(table.keys() & _TYPES.keys()):
        value, (described, kind, item) = table[key], _TYPES[key]
        if type(value) is not kind or (item and any(type(v) is not item for v in table[key])):
            raise InputError(f"in uv's configuration file {path}, {key} must be {described}")
        for inner in table[key] if item is dict else [table[key]] if kind is dict else ():
            _check_types(inner, path)


def _anchored(value: Any, folder: Path, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _anchored(one, folder, name) for name, one in value.items()}
    if isinstance(value, list):
        return [_anchored(one, folder, key) for one in value]
    is_path = key in _PLACES and isinstance(value, str) and "://" not in value
    return str(folder / value) if is_path else value


def _merged(stronger: Any, weaker: Any) -> Any:
    if isinstance(stronger, dict) and isinstance(weaker, dict):
        return weaker | {name: _merged(one, weaker.get(name)) for name, one in stronger.items()}
    are_lists = isinstance(stronger, list) and isinstance(weaker, list)
    return [*stronger, *weaker] if are_lists else stronger


def copy_without(
    keys: Collection[str], config: Mapping[str, Any], folder: Path
) -> dict[str, str | None]:
    """Copy the configuration without these keys, which no option can undo.

    Return the variables that make uv read the copy. They have whatever could hold a password.
    """
    import tomlkit  # Slow to load, and few runs come here.

    settings, variable = {**config, **config.get("pip", {})}, os.environ.get
    dropped = {*keys, *_KEYS_OF_PROJECTS, *_VARIABLES_FOR_URLS, "extra-index-url", "find-links"}
    kept = {key: value for key, value in config.items() if key not in dropped}
    kept["pip"] = {key: one for key, one in kept.get("pip", {}).items() if key not in dropped}
    indexes = [dict(index) for index in kept["pip"].pop("index", kept.get("index", ()))]
    variables = {
        name: variable(name) or settings.get(key) for key, name in _VARIABLES_FOR_URLS.items()
    }
    for key, name, separator in (
        ("extra-index-url", "UV_EXTRA_INDEX_URL", " "),
        ("find-links", "UV_FIND_LINKS", ","),
    ):
        variables[name] = separator.join(filter(None, (variable(name), *settings.get(key, ()))))
    for number, index in enumerate(indexes):
        if (url := urlsplit(index.get("url", ""))).username:
            name = index.setdefault("name", f"unnamed-{number}")
            variables[login_variable(name, "USERNAME")] = unquote(url.username or "")
            variables[login_variable(name, "PASSWORD")] = unquote(url.password or "")
            index["url"] = url._replace(netloc=url.netloc.rpartition("@")[2]).geturl()
    text = tomlkit.dumps(kept | {"index": indexes}).encode()
    # Named for its text, since runs from several projects can share the folder.
    path = folder / f"uv-{hashlib.sha256(text).hexdigest()[:16]}.toml"
    if not path.exists():
        (draft := path.with_suffix(f".{os.getpid()}")).write_bytes(text)
        draft.replace(path)
    return {name: one or None for name, one in variables.items()} | {"UV_CONFIG_FILE": str(path)}
