"""Real virtual environments to install into."""

import subprocess
import sys
import venv

from uv import find_uv_bin

from crawler.environment.interpreter import inspect_python
from tests.support import wheels


class Environment:
    """A real virtual environment, without this project."""

    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.folder, self.python = folder, folder / "bin/python"
        self.site = folder / "lib/python{}.{}/site-packages".format(*sys.version_info)

    def add_pip(self):
        seeds = inspect_python(str(self.python)).seed_wheels
        subprocess.run([find_uv_bin(), "pip", "install", "-qp", self.python, *seeds], check=True)

    def install(self, name, version, *files, requires=(), source="", tags="py3-none-any"):
        path = self.folder / f"{name.replace('-', '_')}-{version}-{tags}.whl"
        path.write_bytes(wheels.wheel(path.name, requires, dict.fromkeys(files, source)))
        command = [find_uv_bin(), "pip", "install", "-q", "--no-deps", "-p", self.python, path]
        subprocess.run([*command, "--link-mode=copy"], check=True)
