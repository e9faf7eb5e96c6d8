"""Read pip's settings, from its variables and its configuration files."""

from __future__ import annotations

import configparser
import os
import sys
from collections.abc import Iterator, Mapping

from crawler.model.errors import InputError

REDIRECTING_OPTIONS = ("prefix", "python", "root", "target", "user")


def pip_settings(prefix: str | None = None) -> dict[str, str]:
    """Return what `pip install` would use, by option name, such as `index-url`.

    `prefix` is an environment, whose own configuration file then counts too. We read the files
    ourselves, as `pip config list` needs a pip, and takes longer than a whole cached `run`.
    """
    parser = configparser.RawConfigParser(strict=False)
    for path in pip_config_files(prefix):
        try:
            parser.read(path, encoding="locale")
        except (configparser.Error, UnicodeError):  # Its message could quote a password.
            raise InputError(f"pip's configuration file {path} is not valid") from None
    sections = [parser[name].items() for name in ("global", "install") if name in parser]
    variables = [(name[4:], value) for name, value in os.environ.items() if name[:4] == "PIP_"]
    return {
        name.lower().replace("_", "-").removeprefix("--"): value.strip()
        for source in (*sections, variables)
        for name, value in source
        if value
    }


def pip_setting(name: str, prefix: str | None = None) -> str | None:
    return pip_settings(prefix).get(name)


def as_variables(settings: Mapping[str, str]) -> dict[str, str | None]:
    """Return the variables that give pip exactly these settings. Those that are None must go."""
    variables: dict[str, str | None] = {name: None for name in os.environ if name[:4] == "PIP_"}
    variables |= {f"PIP_{name.upper().replace('-', '_')}": one for name, one in settings.items()}
    return variables | {"PIP_CONFIG_FILE": os.devnull}


def is_true(value: str | None) -> bool:
    return (value or "").lower() in ("1", "y", "yes", "t", "true", "on")


def pip_config_files(prefix: str | None = None) -> Iterator[str]:
    """Yield the files that pip reads, weakest first, whether or not they exist."""
    config_file = os.environ.get("PIP_CONFIG_FILE")
    if config_file == os.devnull:
        return
    home, name = os.path.expanduser("~"), "pip.conf"
    if sys.platform == "win32":
        name = "pip.ini"
        system = [os.path.join(os.environ.get("PROGRAMDATA", ""), "pip")]
        user = [os.path.join(home, "pip"), os.path.join(os.environ.get("APPDATA", home), "pip")]
    elif sys.platform == "darwin":
        system = ["/Library/Application Support/pip"]
        native = f"{home}/Library/Application Support/pip"
        user = [f"{home}/.pip", native if os.path.isdir(native) else f"{home}/.config/pip"]
    else:
        shared = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
        system = [*(f"{folder}/pip" for folder in shared), "/etc"]
        own = os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config"
        user = [f"{home}/.pip", f"{own}/pip"]
    if config_file and os.path.exists(config_file):
        user = []
    for folder in (*system, *user, *filter(None, [prefix])):
        yield os.path.join(folder, name)
    if config_file:
        yield config_file
