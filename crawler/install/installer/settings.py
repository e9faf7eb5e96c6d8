"""Read the user's settings for pip and uv, so that each can obey the other's."""

from __future__ import annotations

import os
import re
import sys
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from crawler.install.pip_config import is_true, pip_settings
from crawler.model.errors import InputError

_PLACES = ("index-url", "extra-index-url", "find-links", "cache-dir", "url")


class Sources(NamedTuple):
    """Where one tool is told to find packages, and how to get through."""

    index_url: str | None = None
    extra_index_urls: Sequence[str] = ()
    find_links: Sequence[str] = ()
    no_index: bool = False
    trusted_hosts: Sequence[str] = ()
    cert: str | None = None
    client_cert: str | None = None
    uses_keyring: bool = False

    @property
    def names_indexes(self) -> bool:
        return bool(self.index_url or self.extra_index_urls or self.no_index)


def pip_sources(settings: Mapping[str, str]) -> Sources:
    bundle = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
    return Sources(
        index_url=settings.get("index-url") or settings.get("pypi-url"),
        extra_index_urls=settings.get("extra-index-url", "").split(),
        find_links=list(map(os.path.expanduser, settings.get("find-links", "").split())),
        no_index=is_true(settings.get("no-index")),
        trusted_hosts=settings.get("trusted-host", "").split(),
        cert=os.path.expanduser(settings.get("cert") or bundle or "") or None,
        client_cert=os.path.expanduser(settings.get("client-cert", "")) or None,
        uses_keyring=settings.get("keyring-provider") in ("import", "subprocess"),
    )


def uv_sources(config: Mapping[str, Any]) -> Sources:
    """Return the sources that uv's variables and its `uv_config` give."""
    variable, for_pip = os.environ.get, {**config, **config.get("pip", {})}
    tables = [table for table in for_pip.get("index", ()) if not table.get("explicit")]
    flat = [_with_login(table) for table in tables if table.get("format") == "flat"]
    tables = [table for table in tables if table.get("format") != "flat"]
    defaults = (
        *(_unnamed(variable(name, "")) for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL")),
        *(_with_login(table) for table in tables if table.get("default")),
        for_pip.get("index-url"),
    )
    return Sources(
        index_url=next(filter(None, defaults), None),
        extra_index_urls=[
            *map(_unnamed, variable("UV_INDEX", "").split()),
            *(_with_login(table) for table in tables if not table.get("default")),
            *variable("UV_EXTRA_INDEX_URL", "").split(),
            *for_pip.get("extra-index-url", ()),
        ],
        find_links=[
            *filter(None, variable("UV_FIND_LINKS", "").split(",")),
            *for_pip.get("find-links", ()),
            *flat,
        ],
        no_index=bool(for_pip.get("no-index")),
        trusted_hosts=[
            *variable("UV_INSECURE_HOST", "").split(),
            *for_pip.get("allow-insecure-host", ()),
        ],
        cert=variable("SSL_CERT_FILE"),
        client_cert=variable("SSL_CLIENT_CERT"),
        uses_keyring=(variable("UV_KEYRING_PROVIDER") or for_pip.get("keyring-provider"))
        == "subprocess",
    )


def standing_constraints() -> list[str]:
    """Return the paths or URLs of the constraints files that pip or uv would apply unasked."""
    values = (os.environ.get("UV_CONSTRAINT", ""), pip_settings().get("constraint", ""))
    return list(dict.fromkeys(" ".join(values).split()))


def uv_config() -> dict[str, Any]:
    """Return uv's configuration files merged into one, with paths made absolute."""
    merged: dict[str, Any] = {}
    for path in uv_config_files():
        merged = _merged(merged, _anchored(_uv_table(path), path.parent))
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
    """Yield uv's project files, upwards from the current folder or its workspace's root."""
    start = Path(os.environ.get("UV_PROJECT", "")).absolute()
    folders = [start, *start.parents]
    projects = [folder for folder in folders if os.path.isfile(folder / "pyproject.toml")]
    tables = {folder: _uv_table(folder / "pyproject.toml") for folder in projects}
    for root, table in tables.items():
        members = table.get("workspace", {}).get("members", ())
        if any(projects[0] in root.glob(pattern) for pattern in members if pattern != "."):
            folders = [root, *root.parents]
    names = (("uv.toml", "pyproject.toml") if tables.get(f) else ("uv.toml",) for f in folders)
    return [folder / name for folder, own in zip(folders, names, strict=True) for name in own]


def _uv_table(path: Path) -> dict[str, Any]:
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        if path.name == "pyproject.toml":  # uv passes over it too.
            return {}
        raise InputError(f"cannot read uv's configuration file {path}: {error}") from None
    return document.get("tool", {}).get("uv", {}) if path.name == "pyproject.toml" else document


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


def _unnamed(index: str) -> str:
    """Strip the name from an index that a variable gives as NAME=URL."""
    match = re.fullmatch(r"([\w.-]+)=(.+)", index)
    return _with_login({"name": match[1], "url": match[2]}) if match else index


def _with_login(index: Mapping[str, Any]) -> str:
    name, url = index.get("name", ""), str(index.get("url", ""))
    login = [os.environ.get(login_variable(name, part), "") for part in ("USERNAME", "PASSWORD")]
    if not any(login):
        return url
    written = ":".join(quote(part, safe="") for part in login)
    return re.sub(r"://([^/]*@)?", f"://{written}@", url, count=1)
