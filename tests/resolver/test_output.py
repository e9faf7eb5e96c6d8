"""One text for several targets, pins, files and hashes."""

import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import pytest
from uv import find_uv_bin

from tests.support.days import ago
from tests.support.history import MACHINES, NEW, OWN, PYTHON, path_of, version
from tests.support.installers import INSTALLERS, install

pytestmark = pytest.mark.usefixtures("delisted")
RESOLVE = f"resolve torch torchvision --date {ago(NEW)} --online"
SEVERAL = f"--python {PYTHON},3.10 --platform {MACHINES[0]},windows"


@pytest.mark.parametrize("installer", INSTALLERS)
def test_one_text_with_markers_installs_here(cli, installer):
    cli(f"{RESOLVE} --variant cu128 {SEVERAL} -o r.txt")
    assert Path("r.txt").read_text().count("torch @") == 4
    assert set(install(installer, "-r", "r.txt")) == {
        "torch",
        "torchvision",
        "triton",
        "nvidia_nccl_cu12",
    }


def test_the_uv_fragment_for_several_targets_locks(cli):
    fragment = cli(f"{RESOLVE} --variant cu128 {SEVERAL} --format uv").out
    Path("pyproject.toml").write_text(
        fragment.replace("[project]", '[project]\nname="a"\nversion="1"')
    )
    subprocess.run([find_uv_bin(), "lock", "--python", sys.executable], check=True)
    assert "cp310-cp310-win_amd64" in Path("uv.lock").read_text()


def test_a_later_variant_is_only_for_a_platform_that_the_earlier_lacks(cli, index):
    mac = f"{OWN}-none-macosx_11_0_arm64"
    index.add(path_of(NEW, variant="cpu", tags=mac))
    line = f"resolve torch {ago(NEW)} --variant cu128,cpu --platform {MACHINES[0]},macos --online"
    shown = unquote(cli(line).out)
    assert path_of(NEW) in shown
    assert path_of(NEW, variant="cpu", tags=mac) in shown
    index.files.pop(path_of(NEW))
    cli(f"{line} --db other.db", code=1)


def test_targets_that_no_marker_tells_apart(cli, index):
    index.add(
        *(path_of(NEW, variant="cpu", tags=f"cp313-{abi}-win_amd64") for abi in ("cp313", "cp313t"))
    )
    line = f"resolve torch {ago(NEW)} --variant cpu --python 3.13,3.13t --platform windows --online"
    assert "No marker tells" in cli(line, code=2).err


def test_pins_have_no_local_part(cli):
    pins = [f"{name}=={version(NEW, name)}" for name in ("torch", "torchvision")]
    assert cli(f"{RESOLVE} --variant cu128 --format pins").out.split() == pins


def test_a_failure_leaves_the_file_untouched(cli):
    Path("r.txt").write_text("mine")
    for form in ("requirements", "json"):
        cli(f"{RESOLVE} --variant cu126 -o r.txt --format {form}", code=1)
    assert Path("r.txt").read_text() == "mine"


@pytest.mark.parametrize("installer", INSTALLERS)
def test_hashes_are_checked_by_the_installer(cli, index, installer):
    line = f"{RESOLVE} --variant cu128"
    assert "sha256" not in cli(line).out
    result = cli(f"{line} --hashes -o r.txt")
    assert re.findall(r"hash of (\w+)", result.err) == ["triton"]
    assert "downloading" not in cli(f"{line} --hashes").err
    assert "torch" in install(installer, "-r", "r.txt")
    index.add(path_of(NEW), requires=["six"])
    assert "hash" in install(installer, "--no-cache-dir", "-r", "r.txt", fails=True).lower()


def test_offline_an_unknown_hash_is_not_left_out(cli):
    cli("crawl --probe-budget 0")
    assert "--online" in cli(f"resolve torch {ago(NEW)} --variant cpu --hashes", code=3).err
