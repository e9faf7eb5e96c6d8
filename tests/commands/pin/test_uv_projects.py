"""A project means to us what it means to uv, which locks and syncs each mended one."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.days import ago
from tests.support.history import NEW, OLD, PYTHON, version

pytestmark = pytest.mark.usefixtures("delisted")
TORCH, NEW_TORCH = (version(back, local="+cu128") for back in (OLD, NEW))
T = f"torch=={TORCH}"
MOVE = f"pin --date {ago(NEW)}"
MAC = ("--dry-run", "--python-platform=macos")


def project(text, folder=".", name="mine"):
    Path(folder).mkdir(parents=True, exist_ok=True)
    file = Path(folder, "pyproject.toml")
    head = f'[project]\nname = "{name}"\nversion = "1"\nrequires-python = ">=3.10"\n'
    file.write_text(head + text)
    return file


def sync(*arguments, fails=False):
    environ = {name: value for name, value in os.environ.items() if name != "UV_NO_CONFIG"}
    command = [find_uv_bin(), "sync", *arguments, "--python", sys.executable]
    done = subprocess.run(command, capture_output=True, text=True, env=environ)
    assert bool(done.returncode) == fails, done.stderr
    return done.stderr


@pytest.mark.parametrize("named", ["pyproject.toml", "packages/a/pyproject.toml"])
@pytest.mark.parametrize("other", ["six", "torchvision"])
def test_a_workspace(cli, index, named, other):
    root = Path("pyproject.toml")
    root.write_text(
        '[tool.uv.workspace]\nmembers = ["packages/*"]\nexclude = ["packages/old"]\n'
        '[tool.uv.sources]\ntorch = { index = "nightly" }\n'
        f'[[tool.uv.index]]\nname = "nightly"\nurl = "{index.url}cu128"\nexplicit = true\n'
    )
    project(f'dependencies = ["torch=={version(OLD)}"]\n', "packages/a", "a")
    project(f'dependencies = ["{other}"]\n', "packages/b", "b")
    old = project(f'dependencies = ["{T}"]\n', "packages/old", "old")
    before = old.read_text()
    cli("pin", named)
    if other == "six":
        assert "+ six" in sync("--package=b", *MAC)
    assert f"+ {T}" in sync("--all-packages")
    cli("pin --check")
    cli(MOVE, named)
    assert f"+ torch=={NEW_TORCH}" in sync("--all-packages")
    assert old.read_text() == before


@pytest.mark.parametrize(
    "marker", ["sys_platform == 'linux'", "os_name == 'posix' and platform_system != 'Darwin'"]
)
def test_a_nightly_for_linux_alone(cli, marker):
    project(f'dependencies = ["six", "{T} ; {marker}"]\n')
    cli("pin")
    assert "+ six" in sync(*MAC)
    assert f"+ {T}" in sync()
    cli("pin --check")


@pytest.mark.parametrize(
    ("table", "option"),
    [("project.optional-dependencies", "--extra=gpu"), ("dependency-groups", "--group=gpu")],
)
def test_a_nightly_in_one_extra_or_group(cli, table, option):
    project(f'dependencies = ["six"]\n[{table}]\ngpu = ["{T}", "torchvision"]\n')
    cli("pin")
    assert "+ six" in sync(*MAC)
    assert "torch" in sync(*MAC, option, fails=True)
    assert "+ pytorch-triton" in sync(option)
    cli("pin --check")
    cli(MOVE)
    assert f"+ torch=={NEW_TORCH}" in sync(option)


def test_another_machine_keeps_its_own_source(cli, index):
    index.add("other/torch-2.5.0-py3-none-any.whl")
    project(
        f"dependencies = [\"{T} ; sys_platform == 'linux'\","
        " \"torch==2.5.0 ; sys_platform != 'linux'\"]\n"
        '[tool.uv.sources]\ntorch = { index = "stable" }\n'
        f'[[tool.uv.index]]\nname = "stable"\nurl = "{index.url}other"\nexplicit = true\n'
    )
    cli("pin")
    assert "+ torch==2.5.0" in sync(*MAC)
    assert f"+ {T}" in sync()
    cli("pin --check")


def test_environments_as_one_string_and_indexes_without_names(cli, index, delisted):
    file = project(
        f'dependencies = ["torch=={version(OLD)}"]\n'
        "[tool.uv]\nenvironments = \"sys_platform == 'win32'\"\n"
        f'[[tool.uv.index]]\nurl = "{index.url}cpu"\n[[tool.uv.index]]\nurl = "{delisted.url}"\n'
    )
    cli("pin")
    [environment] = tomllib.loads(file.read_text())["tool"]["uv"]["environments"]
    assert "win32" in environment
    assert "%2Bcpu" in file.read_text()
    cli("pin --check")


def test_lines_typed_in_our_arrays_are_kept(cli):
    file = project(
        f'dependencies = ["six", "{T}"]\n'
        '[tool.uv]\nconstraint-dependencies = ["gone<2", "six<9"]  # after\n'
    )
    cli(f"pin --python {PYTHON}")
    typed = ['"numpy<2",  # mine', "# a note"]
    text = file.read_text().replace('    "gone<2",\n', "".join(f"    {x}\n" for x in typed))
    file.write_text(text.replace("    { url", "    # about torch\n    { url", 1))
    cli(MOVE)
    cli("pin --check")
    text = file.read_text()
    assert all(line in text for line in (*typed, "# about torch", "# after"))
    constraints = tomllib.loads(text)["tool"]["uv"]["constraint-dependencies"]
    assert [one for one in constraints if " @ " not in one] == ["numpy<2", "six<9"]
    assert f"+ torch=={NEW_TORCH}" in sync()


def test_only_the_dependencies_move(cli):
    lines = [
        f'description = "Tested with {T}"',
        "dependencies = [",
        f"  'torch (=={TORCH})',  # keep me",
        "  \"pytorch-triton==3.4.0+gitaaaaaaa1 ; sys_platform == 'linux'\",",
        '  "nvidia-nccl-cu12==2.27", "six",',
        "]\n",
    ]
    file = project("\n".join(lines))
    cli(f"{MOVE} --hashes")
    lines[2] = lines[2].replace(TORCH, NEW_TORCH)
    lines[3] = lines[3].replace("pytorch-triton==3.4.0+gitaaaaaaa1", "triton==3.6.0+gitbbbbbbb2")
    lines[4] = lines[4].replace("2.27", "2.29")
    assert "\n".join(lines) in file.read_text()
    assert f"+ torch=={NEW_TORCH}" in sync()
    cli(f"{MOVE} --variant cpu")
    assert '  # "triton==' in file.read_text()
    assert 'linux\'",\n  "six",\n]' in file.read_text()


def test_resolves_own_project_moves(cli):
    cli(f"resolve torch {ago(OLD)} --variant cu128 --online --format uv --hashes -o pyproject.toml")
    file = Path("pyproject.toml")
    file.write_text(file.read_text().replace("[project]", '[project]\nname = "a"\nversion = "1"'))
    cli(MOVE)
    assert "+ triton==3.6.0" in sync()


def test_a_source_written_as_a_table_keeps_its_comments(cli, index):
    file = project(
        f'dependencies = ["torch=={version(OLD)}"]\n'
        '[tool.uv.sources.torch]\n# why this index\nindex = "n"  # nightly\n\n# about the index\n'
        f'[[tool.uv.index]]\nname = "n"\nurl = "{index.url}cu128"\nexplicit = true\n'
    )
    cli("pin")
    cli("pin --check")
    cli(MOVE)
    assert all(x in file.read_text() for x in ("# why this", "# nightly", "# about the index"))
    assert f"+ torch=={NEW_TORCH}" in sync()


def test_a_root_that_is_a_project_and_depends_on_its_member(cli):
    project(
        'dependencies = ["a"]\n[tool.uv.workspace]\nmembers = ["a"]\n'
        "[tool.uv.sources]\na = { workspace = true }\n"
    )
    project(f'dependencies = ["{T}"]\n[tool.uv]\npackage = false\n', "a", "a")
    cli(MOVE)
    cli("pin --check")
    assert f"+ torch=={NEW_TORCH}" in sync()


def test_dotted_keys_and_inline_tables(cli, index):
    own = f'dependencies = ["torch=={version(OLD)}"]\n[tool.uv]\n'
    own += f'index = [{{ name = "n", url = "{index.url}cu128", explicit = true }}]\n'
    for sources in ('sources.torch.index = "n"', 'sources = { torch = { index = "n" } }'):
        project(f"{own}{sources}\n")
        cli(MOVE)
        cli("pin --check")
        sync("--dry-run")
