"""Real pip and uv fail first, and then install, with the command unedited."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from aiohttp import web
from uv import find_uv_bin

from tests.support import wheels
from tests.support.days import ago
from tests.support.history import NEW, OLD, PYTHON, version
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


def suggested(said):
    return re.search(r"nearest pins that work: (.*)", said)[1].split()


@pytest.mark.parametrize("installer", INSTALLERS)
@pytest.mark.parametrize("is_assembled", [False, True])
def test_pins_that_do_not_go_together(cli, index, installer, is_assembled):
    torch, vision = version(OLD), version(OLD + 1, "torchvision")
    pins = f"torch=={torch} torchvision=={vision}"
    if is_assembled:
        pins = f"torch==2.9.0.$NIGHTLY torchvision==0.24.0.dev$(echo {ago(OLD + 1):%Y%m%d})"
    said = cli("revive --", *script(index, installer, pins), code=1).err
    assert f"torchvision {vision}+cu128 pins torch=={version(OLD + 1)}" in said
    # An older uv names the local version in its error, and then so do we.
    public = [pin.removesuffix("+cu128") for pin in suggested(said)]
    assert public == [f"torch=={torch}", f"torchvision=={version(OLD, 'torchvision')}"]
    assert "was not offered" not in said
    cli("revive --", *script(index, installer, " ".join(suggested(said))))


@pytest.mark.parametrize(
    ("installer", "wrong", "code", "cause", "right"),
    [
        ("pip", f"{version(OLD)}1", 1, "has 9 digits", OLD),
        ("uv", version(OLD).replace("dev20", "dev200"), 1, "has 9 digits", OLD),
        ("uv", f"2.10.0.dev{ago(0):%Y}1399", 1, "is not in the calendar", 1),
        ("pip", version(OLD).replace("2.9", "2.8"), 1, "cannot be met", OLD),
        ("pip", version(36), 125, "", 38),
    ],
)
def test_a_pin_that_names_no_wheel(cli, installer, wrong, code, cause, right):
    command = [*command_of(installer), f"torch=={wrong}"]
    said = cli("revive --variant cpu --", *command, code=code).err
    assert cause in said
    assert suggested(said) == [f"torch=={version(right)}"]


@pytest.mark.parametrize("installer", INSTALLERS)
def test_a_stable_companion_beside_a_nightly(cli, delisted, installer):
    delisted.add("torchvision-0.23.0-py3-none-any.whl", requires=["torch==2.8.0"])
    torch = f"torch=={version(NEW)}+cpu"
    said = cli("revive --", *command_of(installer), torch, "torchvision==0.23.0", code=1).err
    assert "torchvision==0.23.0 is a release" in said
    assert suggested(said) == [torch, f"torchvision=={version(NEW, 'torchvision')}"]


def test_a_mistyped_pin_still_gives_its_variant(cli):
    said = cli("revive --", *command_of("uv"), f"torch=={version(NEW)}7+cpu", code=1).err
    assert "has 9 digits" in said
    assert suggested(said) == [f"torch=={version(NEW)}+cpu"]


def test_a_failure_that_is_not_of_the_pins_gets_no_advice(cli):
    said = cli("revive -- sh -c", f"echo torch=={version(NEW)}+cpu; exit 3", code=3).err
    assert said.splitlines()[-1].startswith("Offering")


def test_an_installer_that_never_looks_or_has_another_python(cli):
    pin = f"torch=={version(OLD)}+cpu"
    assert "never looked" in cli("revive --", *command_of("uv"), pin, "-f", ".", code=1).err
    other = ("--python-version", "3.7", "--only-binary", ":all:")
    assert "for cp310" in cli("revive --", *command_of("pip"), pin, *other, code=1).err


def project(folder, more=""):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "pyproject.toml").write_text(f"""[project]
name = "mine"
version = "1"
requires-python = "=={PYTHON}.*"
dependencies = ["torch=={version(OLD)}+cpu"]
{more}""")
    return ["--python", sys.executable, "--project", folder]


@pytest.mark.parametrize("folder", [".", "../elsewhere"])
def test_a_lock_that_names_our_port_is_pointed_out(cli, monkeypatch, folder):
    Path("here").mkdir()
    monkeypatch.chdir("here")
    said = cli("revive --", find_uv_bin(), "lock", *project(folder)).err
    assert re.search(rf"{Path(folder, 'uv.lock').resolve()} now names .*torch-nightlies pin", said)
    assert "now names" not in cli("revive --variant cpu -- true").err


def test_an_explicit_index_is_cured_by_pin(cli, index):
    sources = f"""[tool.uv.sources]
torch = {{ index = "nightly" }}
[[tool.uv.index]]
name = "nightly"
url = "{index.url}cpu"
explicit = true"""
    command = [find_uv_bin(), "sync", *project(".", sources)]
    said = cli("revive --", *command, code=1).err
    cli(re.search(r"This cures it: torch-nightlies (pin .*)", said)[1])
    subprocess.run(command, check=True)


@pytest.mark.parametrize("configuration", ["pip.conf", "env/pip.conf", "uv.toml"])
def test_configured_find_links_are_still_seen(cli, env, monkeypatch, configuration):
    name, folder = "acme-1.0-py3-none-any.whl", Path("mine").absolute()
    folder.mkdir()
    (folder / name).write_bytes(wheels.wheel(name))
    monkeypatch.delenv("UV_NO_CONFIG")
    monkeypatch.setenv("PIP_CONFIG_FILE", os.path.abspath("pip.conf"))
    command = command_of(Path(configuration).stem)
    if configuration == "uv.toml":
        Path(configuration).write_text(f'find-links = ["{folder}"]')
    else:
        Path(configuration).write_text(f"[install]\nfind-links =\n  /none\n  {folder}\n")
    if configuration == "env/pip.conf":
        env.add_pip()
        command[0] = env.python
    cli("revive --", *command, "acme", f"torch=={version(OLD)}+cpu")
    assert installed().keys() == {"acme", "torch"}
