"""An environment of our own that holds one day's wheels, and running commands in it."""

from __future__ import annotations

import json
import os
import shutil
from pathlib import Path

from crawler.environment.foreign_tools import path_without_foreign_tools
from crawler.environment.interpreter import python_in
from crawler.formats.redaction import redact
from crawler.install.pip_config import REDIRECTING_OPTIONS, as_variables, pip_settings

_COMPILE_CACHES = (
    "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",
    "TORCH_EXTENSIONS_DIR",
    "PYTORCH_KERNEL_CACHE_PATH",
    "CUDA_CACHE_PATH",
)
# Each of these could send an install into the user's own environment, or make it skip one.
REDIRECTING = (
    "CONDA_PREFIX",
    "PIP_PREFIX",
    "PIP_PYTHON",
    "PIP_ROOT",
    "PIP_TARGET",
    "PIP_USER",
    "PYTHONHOME",
    "UV_OVERRIDE",
    "UV_PROJECT_ENVIRONMENT",
    "UV_PYTHON",
    "UV_SYSTEM_PYTHON",
    "VIRTUAL_ENV",
)


class PrivateEnvironment:
    """It lives in `folder`, which it takes for its own."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.venv = str(folder / "venv")
        self.python = python_in(self.venv)
        # Holds the nightlies in place, whatever the command goes on to install.
        self.constraints = folder / "held-in-place.txt"

    def empty_compile_caches(self) -> None:
        for cache in list(self.folder.glob("caches/*")):
            shutil.rmtree(cache, ignore_errors=True)
            cache.mkdir(exist_ok=True)

    def redact_origins(self) -> list[str]:
        """Mask the tokens that installers record with a package's URL. Return those packages."""
        packages = []
        site = "Lib/site-packages" if os.name == "nt" else "lib/*/site-packages"
        for record in Path(self.venv).glob(f"{site}/*.dist-info/direct_url.json"):
            origin = json.loads(record.read_bytes())
            if (url := redact(origin["url"])) != origin["url"]:
                record.write_text(json.dumps({**origin, "url": url}))
                packages.append(record.parent.name.partition("-")[0])
        return packages

    def environ(self) -> dict[str, str]:
        """For the user's command."""
        caches = {name: str(self.folder / "caches" / name.lower()) for name in _COMPILE_CACHES}
        for folder in caches.values():
            os.makedirs(folder, exist_ok=True)
        path = [os.path.dirname(self.python), *path_without_foreign_tools(self.folder / "stubs")]
        variables = {**os.environ, **dict.fromkeys(REDIRECTING), **_pip_without_redirection()}
        return {
            **{name: value for name, value in variables.items() if value is not None},
            **caches,
            **dict.fromkeys(("PIP_CONSTRAINT", "UV_CONSTRAINT"), self.constraints.as_uri()),
            "VIRTUAL_ENV": self.venv,
            # Or `uv run` would make, and test, the project's own environment.
            "UV_PROJECT_ENVIRONMENT": self.venv,
            "UV_NO_SYNC": "1",
            "PATH": os.pathsep.join(path),
        }


def _pip_without_redirection() -> dict[str, str | None]:
    """No variable undoes a `target` in pip's files, so then their other settings replace them."""
    settings = pip_settings()
    if settings.keys().isdisjoint(REDIRECTING_OPTIONS):
        return {}
    return as_variables({k: v for k, v in settings.items() if k not in REDIRECTING_OPTIONS})


def shadowing_torch() -> str | None:
    """A folder that Python may search before any environment, if it has a torch."""
    for folder in (*os.environ.get("PYTHONPATH", "").split(os.pathsep), ""):
        if any(os.path.exists(os.path.join(folder, n)) for n in ("torch/__init__.py", "torch.py")):
            return folder or "the current folder"
    return None
