"""`run` installs what the user's own pip or uv would, except for the nightlies, and checks it."""

import hashlib
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest
from aiohttp import web
from uv import find_uv_bin

from crawler.install.pip_config import pip_settings
from tests.support.history import NEW, path_of, version
from tests.support.installing import (
    BACKEND,
    CPU,
    PASSWORD,
    assert_no_password,
    needing_login,
    run_and_list,
    with_each_installer,
    write,
)
from tests.support.standin import StandIn
from tests.support.wheels import wheel

TORCH = path_of(NEW, variant="cpu")


@pytest.fixture
def private(delisted, monkeypatch):
    """A company's index, whose acme has a namesake on the registry."""
    delisted.add("acme-99-py3-none-any.whl")
    for name in ("PIP_CONFIG_FILE", "UV_NO_CONFIG"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", str(Path("pip.conf").absolute()))
    # No variable hides /etc/pip.conf.
    monkeypatch.setattr("crawler.install.pip_config.pip_config_files", lambda *_: ["pip.conf"])
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    with StandIn("/repo/simple/") as server:
        server.add("acme-1-py3-none-any.whl")
        server.fault = lambda request, path: (
            needing_login(request, path) if "acme" in path else web.Response(status=404)
        )
        yield server.url.replace("://", f"://bob:{PASSWORD}@")


@pytest.mark.parametrize(
    ("installer", "file", "text"),
    [
        ("uv", "pip.conf", "[global]\nindex-url = URL"),
        ("uv", "pip.conf", "[install]\nextra_index_url =\n  URL"),
        ("pip", "pip.conf", "[global]\nindex-url = URL\ntarget = elsewhere\ndry-run = yes"),
        ("uv", "uv.toml", "[[index]]\nurl = 'URL'"),
        ("pip", "uv.toml", "[[index]]\nurl = 'URL'"),
        ("uv", ".config/uv/uv.toml", "[pip]\ntarget = 'elsewhere'\nextra-index-url = ['URL']"),
        (
            "uv",
            "pyproject.toml",
            "[tool.uv]\npackage = false\noverride-dependencies = ['torch==1']\n"
            "[[tool.uv.index]]\nurl = 'URL'",
        ),
        ("uv", "r.txt", "--index-url URL"),
        ("pip", "r.txt", "--index-url=URL"),
    ],
)
def test_a_private_index_is_obeyed_wherever_it_is_named(
    cli, private, monkeypatch, installer, file, text
):
    if text.startswith("[global]\nindex-url"):
        monkeypatch.delenv("PIP_INDEX_URL")
        monkeypatch.delenv("UV_DEFAULT_INDEX")
    write("r.txt", "")
    write(file, text.replace("URL", private) + "\n")
    held, said = run_and_list(cli, f"{CPU} -r r.txt --with acme --installer {installer}")
    assert (held["acme"], held["torch"]) == ("1", version(NEW, local="+cpu"))
    assert not Path("elsewhere").exists()
    assert_no_password(said, file)


def test_naming_an_index_makes_a_kept_environment_afresh(cli, private):
    assert run_and_list(cli, f"{CPU} --with acme")[0]["acme"] == "99"
    write("uv.toml", f"[[index]]\nurl = '{private}'\n")
    assert run_and_list(cli, f"{CPU} --with acme")[0]["acme"] == "1"


@with_each_installer
def test_the_password_of_the_nightly_index_reaches_the_installer(
    cli, index, delisted, monkeypatch, installer
):
    index.fault = needing_login
    monkeypatch.setenv("CRAWLER_INDEX_URL", index.url.replace("://", f"://bob:{PASSWORD}@"))
    held, said = run_and_list(cli, f"{CPU} --with six --installer {installer}")
    assert {"torch", "six"} <= held.keys()
    assert not any("Authorization" in seen.headers for seen in delisted.seen)
    assert_no_password(said)


@with_each_installer
def test_no_setting_can_cut_the_install_short(cli, index, delisted, monkeypatch, installer):
    index.files[TORCH].requires = ["six", "blocked ; python_version < '3'"]
    delisted.add("old-1-py3-none-any.whl", requires=["torch==2.9.0"])
    write("excluded.txt", "torch\n")
    for name, value in {
        **dict.fromkeys(("PIP_DRY_RUN", "PIP_NO_DEPS", "PIP_QUIET"), "1"),
        "UV_EXCLUDE": "excluded.txt",
        "UV_LINK_MODE": "symlink",
        "UV_TORCH_BACKEND": "cu118",
        "UV_WORKING_DIR": "/",
    }.items():
        monkeypatch.setenv(name, value)
    cli(f"run {CPU} --with old --installer {installer} -- python -c", "import torch, six, old")


def test_an_installer_that_does_nothing_is_caught(cli, delisted, gpu_tools):
    gpu_tools(f'case "$*" in *requirements.txt*) exit 0;; esac; exec {find_uv_bin()} "$@"', "uv")
    assert "torch is not installed" in cli(f"run {CPU} -- true", code=125).err
    assert cli("cache --format json").json == []


@pytest.mark.parametrize(
    ("installer", "form"), [("uv", "./ext"), ("uv", "ext @ URL"), ("pip", "ext @ URL")]
)
def test_a_project_is_built_against_the_nightly_and_again_when_it_changes(
    cli, delisted, installer, form
):
    delisted.add("torch-2.9.0-py3-none-any.whl")
    write("ext/backend.py", BACKEND)
    build = "requires = ['torch']\nbuild-backend = 'backend'\nbackend-path = ['.']"
    write("ext/pyproject.toml", f"[build-system]\n{build}\n")
    wanted = form.replace("URL", Path("ext").absolute().as_uri())
    for source, back in (("old", NEW), ("new", NEW), ("new", NEW + 1)):
        if not os.path.exists("ext/source.txt") or Path("ext/source.txt").read_text() != source:
            write("ext/source.txt", source)
        line = f"run torch=={version(back, local='+cpu')} --installer {installer} --with"
        shown = cli(line, wanted, "--", "python", "-m", "ext").out
        assert shown.split() == [source, version(back, local="+cpu")]


@with_each_installer
def test_install_builds_against_the_nightly_and_rebuilds(cli, delisted, env, installer):
    delisted.add("torch-2.9.0-py3-none-any.whl")
    write("ext/backend.py", BACKEND)
    write("ext/source.txt", "same")
    build = "requires = ['torch']\nbuild-backend = 'backend'\nbackend-path = ['.']"
    write("ext/pyproject.toml", f"[build-system]\n{build}\n")
    for back in (NEW, NEW + 1):
        pin = f"torch=={version(back, local='+cpu')}"
        cli(f"install {pin} --with ./ext --installer {installer} --python-exe {env.python}")
        shown = subprocess.check_output([env.python, "-Bm", "ext"], text=True)
        assert shown.split() == ["same", version(back, local="+cpu")]


@with_each_installer
def test_extras_of_the_nightly_are_installed_whoever_asks(cli, index, delisted, installer):
    index.files[TORCH].requires = ["six ; extra == 'a'", "seven ; extra == 'b'"]
    delisted.add("seven-1-py3-none-any.whl")
    delisted.add("user-1-py3-none-any.whl", requires=["torch[b]>=9"])
    line = f"{CPU.replace('==', '[a]==')} --with user --installer {installer}"
    assert {"six", "seven"} <= run_and_list(cli, line)[0].keys()


def test_extras_in_a_file_make_another_environment(cli, index, delisted):
    index.files[TORCH].requires = ["six ; extra == 'a'"]
    write("r.txt", CPU.replace("==", "[a]=="))
    assert "six" not in run_and_list(cli, CPU)[0]
    assert "six" in run_and_list(cli, "-r r.txt")[0]


@with_each_installer
def test_a_reports_other_packages_are_installed_or_named(cli, delisted, installer):
    delisted.add("six-2.0-py3-none-any.whl")
    listed = [CPU, "six==1.0", "in-house==3"]
    header = f"PyTorch version: {version(NEW)}+cpu\nIs debug build: False\n"
    write("report.txt", header + "".join(f"[pip3] {line}\n" for line in listed))
    held, said = run_and_list(cli, f"-r report.txt --installer {installer}")
    assert held["six"] == "1.0"
    assert "in-house==3, from report.txt, could not be installed" in said
    assert "six" not in said


@with_each_installer
def test_a_wheel_that_is_not_what_its_link_declares_is_refused(cli, index, delisted, installer):
    page = index.page("torch/").replace(
        f'{TORCH.replace("+", "%2B")}"', f'{TORCH.replace("+", "%2B")}#sha256={"0" * 64}"'
    )
    index.pages["torch/"] = index.pages["cpu/torch/"] = page
    assert "hash" in cli(f"run {CPU} --installer {installer} -- true", code=125).err.lower()
    assert cli("cache --format json").json == []


@with_each_installer
def test_a_file_with_hashes_is_installed_and_checked(cli, delisted, installer):
    digest = hashlib.sha256(delisted.content("six-1.0-py3-none-any.whl")).hexdigest()
    line = f"run {CPU} -r r.txt --installer {installer} -- python -m six.version"
    write("r.txt", f"--require-hashes\nsix==1.0 --hash=sha256:{digest}\n")
    cli(line)
    write("r.txt", f"--require-hashes\nsix==1.0 --hash=sha256:{'0' * 64}\n")
    assert "hash" in cli(line, code=125).err.lower()


def test_a_replaced_or_edited_torch_is_installed_afresh(cli, index, delisted):
    def upload(text):
        index.files[TORCH].content = wheel(TORCH, members={"torch.py": f"print({text!r})"})

    line = f"run {CPU} -- python -m torch"
    upload("first")
    cli(f"resolve {CPU} --online --hashes --format requirements")
    assert cli(line).out == "first\n"
    upload("second")
    cli(f"resolve {CPU} --online --hashes --format requirements")
    assert cli(line).out == "second\n"
    _, kept = cli(f"run {CPU} -- python -c", "import torch; print(torch.__file__)").out.split()
    Path(kept).write_text("print('edited')")
    assert cli(line).out == "second\n"


def test_a_hash_that_is_out_of_date_is_asked_for_again(cli, index, delisted):
    cli(f"resolve {CPU} --online --hashes --format requirements")
    index.files[TORCH].content = wheel(TORCH, members={"torch.py": "print('new')"})
    result = cli(f"run {CPU} -- python -m torch")
    assert (result.out, "the index has replaced" in result.err) == ("new\n", True)


def test_a_commands_own_pip_ignores_a_configured_target(cli, delisted, monkeypatch):
    write("pip.conf", "[install]\ntarget = elsewhere\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", "pip.conf")
    # No variable hides /etc/pip.conf.
    monkeypatch.setattr("crawler.install.pip_config.pip_config_files", lambda *_: ["pip.conf"])
    cli(f"run {CPU} -- sh -c", "pip install -q six && python -c 'import six'")
    assert not Path("elsewhere").exists()


@pytest.mark.parametrize("seed", range(20))
def test_pips_settings_are_read_as_pip_reads_them(seed, monkeypatch, tmp_path):
    from pip._internal.commands import create_command

    chance = random.Random(seed)
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "system"))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.delenv("PIP_CONFIG_FILE")
    files = ["system/pip/pip.conf", ".pip/pip.conf", ".config/pip/pip.conf", "named.conf"]
    for number, file in enumerate(chance.sample(files, 3)):
        section = chance.choice(["global", "install", "download"])
        key = chance.choice(["index-url", "index_url", "INDEX-URL"])
        write(file, f"[{section}]\n{key} {chance.choice('=:')} http://127.0.0.1/{number}%41\n")
    if chance.random() < 0.5:
        monkeypatch.setenv("PIP_CONFIG_FILE", "named.conf")
    if chance.random() < 0.2:
        monkeypatch.setenv("PIP_INDEX_URL", "http://127.0.0.1/variable")
    theirs = create_command("install").parse_args([])[0].index_url
    ours = pip_settings(sys.prefix).get("index-url", "")
    assert ours == theirs or "127.0.0.1" not in ours + theirs
