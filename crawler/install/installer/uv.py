"""Install with uv."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import tomlkit
from uv import find_uv_bin

from crawler.environment.interpreter import Interpreter
from crawler.install.installer.base import Installer, InstallSpec, local_path, url_lines, version_at
from crawler.install.installer.process import InstallerProcess, InstallError
from crawler.install.installer.settings import (
    Sources,
    login_variable,
    pip_sources,
    uv_config,
    uv_sources,
)
from crawler.install.pip_config import is_true, pip_settings
from crawler.manifests.requirements_file import read_requirements
from crawler.model.names import normalize_name

# Each would send the install elsewhere, cut it short, or replace the set. We pass on the
# constraints, overrides and hash checks among them ourselves, where they leave the set alone.
_OVERRULED_VARIABLES = (
    *("UV_BUILD_CONSTRAINT", "UV_CONSTRAINT", "UV_EXCLUDE", "UV_NO_VERIFY_HASHES"),
    *("UV_REQUIRE_HASHES", "UV_TORCH_BACKEND", "UV_VENV_SEED", "UV_WORKING_DIR"),
    "UV_WORKING_DIRECTORY",
)
_OVERRULED_KEYS = {
    *("build-constraint-dependencies", "constraint-dependencies", "exclude-dependencies"),
    *("no-deps", "override-dependencies", "prefix", "python", "python-platform", "python-version"),
    *("require-hashes", "system", "target", "torch-backend", "verify-hashes"),
}
_KEYS_OF_PROJECTS = {
    *("build-backend", "conflicts", "default-groups", "dependency-groups", "dev-dependencies"),
    *("environments", "managed", "package", "required-environments", "sources", "workspace"),
}
_KEYS_WITH_URLS = {"index-url", "extra-index-url", "find-links"}


def find_uv() -> str:
    """Return the user's own uv, which understands their settings, or else the one we depend on."""
    return shutil.which("uv") or find_uv_bin()


class Uv(Installer):
    def __init__(self, process: InstallerProcess, cache: Path | None) -> None:
        self._process, self._cache, self._program = process, cache, find_uv()
        self._config = uv_config()
        self._settings = {**self._config, **self._config.get("pip", {})}

    def create(self, venv: str, base: Interpreter) -> None:
        self._run(["venv", "--no-project", "--python", base.executable, venv])
        self._run(["pip", "install", "--python", venv, *(base.seed_wheels or ["pip"])])

    def prepare(self, into: Interpreter, spec: InstallSpec) -> None:
        """Drop the wheels that were built from source for another day."""
        for built in self._cache.glob("sdists-v*") if self._cache else ():
            shutil.rmtree(built, ignore_errors=True)

    def preview(self, into: Interpreter, spec: InstallSpec) -> dict[str, str]:
        output = self._resolve(into, spec, "--dry-run")
        added = re.findall(r"^ \+ ([\w.-]+)(?:==(\S+)| @ (\S+))", output, re.MULTILINE)
        return {
            normalize_name(name): version or (version_at(url) if ".whl" in url else url)
            for name, version, url in added
        }

    def add(self, into: Interpreter, spec: InstallSpec) -> None:
        if spec.requirements and self._builds_without_isolation():
            self._resolve(into, spec.wheels_alone())
        if spec.requirements and self._requires_hashes(spec):
            # Checked apart, as the set's own dependencies have no hashes.
            checked = ("--require-hashes", "--no-deps", "--dry-run")
            self._install(into, spec, spec.requirements, *checked)
        rebuilt = (f"--reinstall-package={name}" for name in _installed_from(into, spec))
        self._resolve(into, spec, *rebuilt)

    def reinstall(self, into: Interpreter, spec: InstallSpec) -> None:
        lines = [*spec.wheel_lines(), *spec.requirements]
        self._install(into, spec, lines, "--reinstall", "--no-deps")

    def uninstall(self, into: Interpreter, packages: Sequence[str]) -> None:
        self._run(["pip", "uninstall", "--python", into.executable, *packages])

    def forget(self, packages: Iterable[str]) -> None:
        if self._cache:
            with suppress(InstallError):
                self._run(["cache", "clean", *packages])

    def _resolve(self, into: Interpreter, spec: InstallSpec, *arguments: str) -> str:
        constraints = [*spec.constraints, *self._standing(spec, "constraint")]
        overrides = self._standing(spec, "override", "UV_OVERRIDE")
        excluded = [*self._standing(spec, "exclude", "UV_EXCLUDE"), *spec.excluded]
        overrides += (f"{_name_in(line)} ; sys_platform == 'none'" for line in excluded)
        if spec.requirements:
            # An override stands in for whatever any package asks of that name.
            overrides += (*url_lines(spec.optional_companions), *spec.wheel_lines())
        files = {"--constraint": constraints, "--override": overrides}
        if spec.cutoff:
            arguments += ("--exclude-newer", spec.cutoff)
        lines = [*spec.wheel_lines(), *spec.requirements]
        return self._install(into, spec, lines, *self._file_options(files), *arguments)

    def _install(
        self, into: Interpreter, spec: InstallSpec, lines: list[str], *arguments: str
    ) -> str:
        for_builds = self._standing(spec, "build-constraint", "UV_BUILD_CONSTRAINT")
        for_builds += spec.build_constraints()
        options, variables = _lifted(spec.options)
        if spec.requirements and not self._cache:
            # The user's cache has wheels built against another torch, and must get none of ours.
            variables["UV_CACHE_DIR"] = str(self._process.scratch / "cache")
        command = ["pip", "install", "--python", into.executable, *arguments]
        command += (f"--refresh-package={name}" for name in spec.uncached)
        command += self._file_options({"--build-constraint": for_builds})
        command += ["-r", str(self._process.file("requirements.txt", [*options, *lines]))]
        of_pip = pip_settings(into.prefix)
        if is_true(of_pip.get("no-index")) and not uv_sources(self._config).names_indexes:
            command.append("--no-index")
        if only_binary := of_pip.get("only-binary"):
            command += [f"--only-binary={name}" for name in re.split(r"[\s,]+", only_binary)]
        return self._run(command, variables, into.prefix)

    def _file_options(self, files: Mapping[str, list[str]]) -> Iterator[str]:
        for option, lines in files.items():
            if lines:  # By URL, since uv parts these options' values at spaces.
                yield f"{option}={self._process.file(f'{option[2:]}.txt', lines).as_uri()}"

    def _standing(self, spec: InstallSpec, kind: str, variable: str = "") -> list[str]:
        """Return the user's own lines of this kind, less those about the set."""
        files = os.environ.get(variable, "").split()
        lines = [line.text for name in files for line in read_requirements(name).lines]
        lines += (one for one in self._config.get(f"{kind}-dependencies", ()) if type(one) is str)
        ours = {*spec.wheels, *spec.optional_companions, *spec.excluded}
        return [line for line in lines if _name_in(line) not in ours]

    def _requires_hashes(self, spec: InstallSpec) -> bool:
        is_set = self._settings.get("require-hashes") or "--require-hashes" in spec.others
        return bool(is_set or is_true(os.environ.get("UV_REQUIRE_HASHES")))

    def _builds_without_isolation(self) -> bool:
        keys = ("no-build-isolation", "no-build-isolation-package")
        return is_true(os.environ.get("UV_NO_BUILD_ISOLATION")) or any(
            map(self._settings.get, keys)
        )

    def _run(
        self,
        arguments: list[str],
        given: Mapping[str, str] | None = None,
        prefix: str | None = None,
    ) -> str:
        variables: dict[str, str | None] = dict.fromkeys(_OVERRULED_VARIABLES)
        if not _OVERRULED_KEYS.isdisjoint(self._settings):
            variables |= self._with_edited_config()
        variables |= _from_pip(uv_sources(self._config), pip_settings(prefix))
        if self._cache:
            variables |= {"UV_CACHE_DIR": str(self._cache), "TMPDIR": str(self._process.scratch)}
        variables |= given or {}
        link_mode = os.environ.get("UV_LINK_MODE") or self._settings.get("link-mode")
        if link_mode == "symlink" and "UV_CACHE_DIR" in variables:  # That cache will be emptied.
            variables["UV_LINK_MODE"] = "hardlink"
        return self._process.run(self._program, "--color=never", *arguments, variables=variables)

    def _with_edited_config(self) -> dict[str, str | None]:
        """Copy the configuration without the overruled keys, which no option can undo.

        Whatever could hold a password goes into variables instead.
        """
        dropped = _OVERRULED_KEYS | _KEYS_OF_PROJECTS | _KEYS_WITH_URLS
        config: dict[str, Any] = {k: v for k, v in self._config.items() if k not in dropped}
        config["pip"] = {k: v for k, v in config.get("pip", {}).items() if k not in dropped}
        indexes = [dict(index) for index in config["pip"].pop("index", config.get("index", ()))]
        sources, extra = uv_sources(self._config), self._settings.get("extra-index-url", ())
        variables: dict[str, str | None] = {
            "UV_INDEX_URL": os.environ.get("UV_INDEX_URL") or self._settings.get("index-url"),
            "UV_EXTRA_INDEX_URL": " ".join((os.environ.get("UV_EXTRA_INDEX_URL", ""), *extra)),
            "UV_FIND_LINKS": ",".join(sources.find_links),
        }
        for number, index in enumerate(indexes):
            if (url := urlsplit(index.get("url", ""))).username:
                name = index.setdefault("name", f"unnamed-{number}")
                variables[login_variable(name, "USERNAME")] = unquote(url.username or "")
                variables[login_variable(name, "PASSWORD")] = unquote(url.password or "")
                index["url"] = url._replace(netloc=url.netloc.rpartition("@")[2]).geturl()
        path = self._process.scratch / "uv.toml"
        path.write_text(tomlkit.dumps(config | {"index": indexes}), "utf-8")
        variables["UV_CONFIG_FILE"] = str(path)
        return {name: (value or "").strip() or None for name, value in variables.items()}


def _from_pip(own: Sources, settings: Mapping[str, str]) -> dict[str, str]:
    """Return variables that add pip's settings to uv's. Where both name a thing, uv's own wins."""
    pip, added = pip_sources(settings), {}
    if pip.index_url and not own.index_url:
        added["UV_DEFAULT_INDEX"] = pip.index_url
    if pip.extra_index_urls:
        added["UV_EXTRA_INDEX_URL"] = " ".join((*own.extra_index_urls, *pip.extra_index_urls))
    if links := _existing(pip.find_links):
        added["UV_FIND_LINKS"] = ",".join((*own.find_links, *links))
    if pip.trusted_hosts:
        added["UV_INSECURE_HOST"] = " ".join((*own.trusted_hosts, *pip.trusted_hosts))
    if pip.cert and ("cert" in settings or not own.cert):
        added["SSL_CERT_FILE"] = pip.cert
    defaults = {
        "SSL_CLIENT_CERT": pip.client_cert,
        "UV_KEYRING_PROVIDER": "subprocess" if pip.uses_keyring else None,
        # pip trusts the system's certificates. This setting has had two names.
        **dict.fromkeys(("UV_NATIVE_TLS", "UV_SYSTEM_CERTS"), "1"),
        **dict.fromkeys(("http_proxy", "https_proxy"), settings.get("proxy")),
    }
    if pip.extra_index_urls and not own.names_indexes:
        # pip ranks no index above another. Still, the public one should never beat a private one.
        defaults["UV_INDEX_STRATEGY"] = f"unsafe-{'best' if pip.index_url else 'first'}-match"
    return added | {name: one for name, one in defaults.items() if one and name not in os.environ}


def _existing(find_links: Iterable[str]) -> list[str]:
    """Drop the folders that are missing, which pip passes over but uv stops at."""
    return [link for link in find_links if "://" in link or os.path.exists(link)]


def _lifted(options: Iterable[str]) -> tuple[list[str], dict[str, str]]:
    """Turn into variables the options that uv would ignore in a file, or rank below a variable."""
    names = {
        "-i": "UV_DEFAULT_INDEX",
        "--index-url": "UV_DEFAULT_INDEX",
        "--trusted-host": "UV_INSECURE_HOST",
    }
    lines, variables = [], dict[str, str]()
    for line in options:
        option, _, value = re.sub(r"^(-i|--[\w-]+)[= ]*", r"\1 ", line).partition(" ")
        if option in names:
            [value, *_] = shlex.split(os.path.expandvars(value), posix=os.name != "nt") or [""]
            earlier = variables.get(names[option]) if option == "--trusted-host" else None
            variables[names[option]] = f"{earlier} {value}" if earlier else value
        elif option == "--pre":
            variables["UV_PRERELEASE"] = "allow"
        else:
            lines.append(line)
    return lines, variables


def _name_in(line: str) -> str:
    return normalize_name(re.split(r"[^\w.-]", line)[0])


def _installed_from(into: Interpreter, spec: InstallSpec) -> Iterator[str]:
    """Yield the spec's local projects that are installed already, which uv would not rebuild."""
    folders = {os.path.realpath(path) for path in map(local_path, spec.requirements) if path}
    for name, one in into.installed.items() if folders else ():
        with suppress(ValueError, KeyError):
            origin = local_path(json.loads(one.read("direct_url.json"))["url"])
            if origin and os.path.realpath(origin) in folders:
                yield name
