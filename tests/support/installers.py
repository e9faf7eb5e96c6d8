"""Real pip and uv, installing into a folder."""

import importlib.metadata
import io
import shutil
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from aiohttp import web
from uv import find_uv_bin

from tests.support.standin import StandIn

INSTALLERS = ["pip", "uv"]


def command_of(installer, site="site"):
    if installer == "uv":
        return [find_uv_bin(), "pip", "install", "--python", sys.executable, "--target", site]
    return [sys.executable, "-m", "pip", "install", "--target", site]


def installed(site="site"):
    """Versions by name."""
    folders = Path(site).glob("*.dist-info")
    return dict(folder.name.removesuffix(".dist-info").split("-") for folder in folders)


def install(installer, *arguments, fails=False):
    """What it installed, or with `fails`, what it said."""
    shutil.rmtree("site", ignore_errors=True)
    done = subprocess.run([*command_of(installer), *arguments], capture_output=True, text=True)
    assert bool(done.returncode) == fails, done.stdout + done.stderr
    return done.stderr if fails else installed()


def publish_pip(server):
    """The tests' own pip, packed into a wheel again."""
    pip, packed = importlib.metadata.distribution("pip"), io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for file in pip.files:
            if {"..", "__pycache__"}.isdisjoint(file.parts):
                archive.write(file.locate(), str(file))
    path = f"pip-{pip.version}-py3-none-any.whl"
    server.add(path)
    server.files[path].content = packed.getvalue()
    return pip.version


@contextmanager
def registry(*paths):
    """A stand-in for the public registry, which pip and uv use by default meanwhile."""
    with StandIn("/simple/") as server, pytest.MonkeyPatch.context() as patch:
        server.add(*paths)
        patch.delenv("PIP_NO_INDEX")
        patch.setenv("PIP_INDEX_URL", server.url)
        patch.setenv("UV_DEFAULT_INDEX", server.url)
        server.fault = lambda _, path: (
            web.Response(status=404) if path.endswith("/") and not server.page(path) else None
        )
        yield server
