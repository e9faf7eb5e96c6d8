"""What the tests of the installers share: a project to build, a login, and ways to look."""

from base64 import b64encode
from pathlib import Path

import pytest
from aiohttp import web

from tests.support.history import NEW, version
from tests.support.installers import INSTALLERS

CPU = f"torch=={version(NEW, local='+cpu')}"
PASSWORD = "made-up%40s3cret"
LIST = (
    "import importlib.metadata as m; print(*(d.name + '=' + d.version for d in m.distributions()))"
)
# A build backend that records which torch it saw, and what the project's source said.
BACKEND = """
import pathlib, zipfile

def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    import torch
    name, info = "ext-1-py3-none-any.whl", "ext-1.dist-info"
    source = pathlib.Path("source.txt").read_text()
    with zipfile.ZipFile(pathlib.Path(wheel_directory, name), "w") as archive:
        archive.writestr("ext.py", f"print({source!r}, {torch.__version__!r})")
        archive.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\\nName: ext\\nVersion: 1\\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        archive.writestr(f"{info}/RECORD", "ext.py,,\\n")
    return name
"""

with_each_installer = pytest.mark.parametrize("installer", INSTALLERS)


def run_and_list(cli, line, *arguments):
    result = cli(f"run {line}", *arguments, "--", "python", "-c", LIST)
    return dict(word.split("=") for word in result.out.split()), result.err


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def needing_login(request, _):
    if request.headers.get("Authorization") != f"Basic {b64encode(b'bob:made-up@s3cret').decode()}":
        return web.Response(status=401)
    return None


def assert_no_password(said, *but):
    files = (path for path in Path().rglob("*") if path.is_file() and str(path) not in but)
    assert [path for path in files if b"s3cret" in path.read_bytes()] == []
    assert "s3cret" not in said
