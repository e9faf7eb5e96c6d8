"""Real pip and uv fail first, and then install, with the command unedited."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from aiohttp import web

from tests.support import wheels
from tests.support.days import ago
from tests.support.history import OLD, version
from tests.support.installers import INSTALLERS, command_of, installed

pytestmark = pytest.mark.usefixtures("delisted")


def script(index, installer, pins):
    command = shlex.join(command_of(installer))
    Path("scripts").mkdir(exist_ok=True)
    Path("scripts/pins.sh").write_text(f"NIGHTLY=dev{ago(OLD):%Y%m%d}\n")
    Path("scripts/install.sh").write_text(
        f'set -e\n. "$(dirname "$0")/pins.sh"\n'
        f"{command} {pins} --extra-index-url {index.url}cu128\n"
    )
    return ["sh", "scripts/install.sh"]


def assert_fails(command):
    assert subprocess.run(command, capture_output=True).returncode


@pytest.fixture(autouse=True)
def missing_pages_are_not_found(index):
    """uv stops at an extra index's 403."""
    index.fault = lambda request, path: (
        web.Response(status=404)
        if request.headers["User-Agent"].startswith("uv")
        and path.endswith("/")
        and not index.page(path)
        else None
    )


@pytest.mark.parametrize("installer", INSTALLERS)
def test_a_script_that_splits_its_pins(cli, index, installer):
    command = script(index, installer, 'torch==2.9.0.$NIGHTLY "torchvision==0.24.0.$NIGHTLY"')
    assert_fails(command)
    cli("revive --", *command)
    assert installed()["torchvision"] == version(OLD, "torchvision", "+cu128")
    assert installed()["pytorch_triton"] == "3.4.0+gitaaaaaaa1"


@pytest.mark.parametrize("installer", INSTALLERS)
def test_a_pin_inside_a_third_partys_wheel(cli, delisted, installer):
    delisted.add("plugin-1.0-py3-none-any.whl", requires=[f"torch=={version(OLD)}"])
    command = [*command_of(installer), "--pre", "plugin"]
    assert_fails(command)
    advice = cli("revive --variant cpu --", *command, code=1).err
    words = re.search(r"as in: torch-nightlies (.*) COMMAND", advice)[1]
    cli(words, *command)
    assert installed()["torch"] == version(OLD, local="+cpu")
    shutil.rmtree("site")
    cli("revive --variant cpu --", *command)  # Now the catalog has it.


def test_a_local_wheel_is_read_for_its_pins(cli):
    name = "plugin-1.0-py3-none-any.whl"
    Path(name).write_bytes(wheels.wheel(name, [f"torch=={version(OLD, local='+cpu')}"]))
    cli("revive --", *command_of("pip"), name)
    assert installed()["torch"] == version(OLD, local="+cpu")


def test_only_one_variant_is_offered_beside_what_was_set(cli, monkeypatch):
    monkeypatch.setenv("PIP_FIND_LINKS", "/mine")
    monkeypatch.setenv("UV_FIND_LINKS", "/mine")
    show = """import os, urllib.request
mine, ours = os.environ["PIP_FIND_LINKS"].split()
assert os.environ["UV_FIND_LINKS"] == f"{mine},{ours}"
print(urllib.request.urlopen(ours).read().decode())"""
    page = cli(f"revive {ago(OLD)} --variant cpu --", sys.executable, "-c", show).out
    assert set(re.findall(r">torch-([^-]+)", page)) == {version(OLD, local="+cpu")}


def test_exit_codes(cli):
    cli("revive --variant cpu -- sh -c", "exit 7", code=7)
    cli("revive --variant cpu -- no-such-program", code=127)
    assert "--variant" in cli("revive -- true", code=125).err
    cli("revive --variant cpu", code=125)
    cli(f"revive --variant cpu {ago(30)} -- true", code=125)


def test_a_bare_companion_and_a_variant_that_is_the_scripts_argument(cli, index, delisted):
    pip = " ".join(command_of("pip"))
    script = f"V=${{1:-cpu}}\n{pip} --pre torch=={version(OLD)} torchvision"
    Path("install.sh").write_text(script)
    cli("revive -- sh install.sh cu128")
    assert installed()["torchvision"] == version(OLD, "torchvision", "+cu128")
