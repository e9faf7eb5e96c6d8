"""Either installer obeys the settings of both, and every build sees the nightly."""

import io
import os
import ssl
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
import trustme
from aiohttp import web
from uv import find_uv_bin

from crawler.install.uv_config import uv_config
from tests.support.history import NEW, version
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
from tests.support.standin import StandIn, html
from tests.support.wheels import wheel

NIGHTLY = version(NEW, local="+cpu")
# As setuptools does for an editable extension, it leaves what it compiled among the sources.
EDITABLE = """
def build_editable(*arguments, **options):
    import torch
    pathlib.Path("compiled.so").write_text(torch.__version__)
    return build_wheel(*arguments, **options)
"""


@pytest.fixture(autouse=True)
def config_files(delisted, monkeypatch):
    monkeypatch.delenv("UV_NO_CONFIG")
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.setenv("PIP_CONFIG_FILE", str(Path("pip.conf").absolute()))
    # No variable hides /etc/pip.conf.
    monkeypatch.setattr(
        "crawler.install.pip_config.pip_config_files",
        lambda prefix=None: [*([f"{prefix}/pip.conf"] if prefix else []), "pip.conf"],
    )
    delisted.add("torch-2.10.0-py3-none-any.whl", "six-2.0-py3-none-any.whl")


def company_index(*paths, **options):
    server = StandIn("/repo/simple/", **options)
    server.add(*paths)
    server.fault = lambda _, path: None if "acme" in path else web.Response(status=404)
    return server


def write_project(*requires):
    write("ext/backend.py", BACKEND + EDITABLE)
    write("ext/source.txt", "built")
    build = f"requires = {list(requires)}\nbuild-backend = 'backend'\nbackend-path = ['.']"
    write("ext/pyproject.toml", f"[build-system]\n{build}\n")


def printed(env, module):
    return subprocess.check_output([env.python, "-Bc", f"import {module}"], text=True).split()


@with_each_installer
def test_a_named_index_gets_its_password_and_beats_a_namesake_of_its_version(
    cli, delisted, monkeypatch, installer
):
    delisted.add("acme-1-9-py3-none-any.whl")  # pip prefers a wheel that has a build number.
    monkeypatch.setenv("UV_INDEX_MY_CORP_USERNAME", "bob")
    monkeypatch.setenv("UV_INDEX_MY_CORP_PASSWORD", "made-up@s3cret")
    with company_index("acme-1-py2-none-any.whl") as server:
        name = "acme-1-py3-none-any.whl"
        server.add(name, content=wheel(name, members={"acme.py": "print('private')"}))
        lacking = server.fault
        server.fault = lambda *asked: needing_login(*asked) or lacking(*asked)
        write("uv.toml", f"[[index]]\nname = 'my-corp'\nurl = '{server.url}'\n")
        result = cli(f"run {CPU} --with acme --installer {installer} -- python -c", "import acme")
    assert result.out == "private\n"
    assert_no_password(result.err)


@with_each_installer
def test_the_certificates_of_both_tools_are_trusted(cli, monkeypatch, installer):
    def signed_by(file):
        authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(context)
        authority.cert_pem.write_to_path(file)
        return context

    with (
        company_index("acme-1-py3-none-any.whl", tls=signed_by("pip.pem")) as first,
        company_index("acme_tools-1-py3-none-any.whl", tls=signed_by("uv.pem")) as second,
    ):
        for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_DIR"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("SSL_CERT_FILE", os.path.abspath("uv.pem"))
        write("pip.conf", f"[global]\ncert = pip.pem\nfind-links = {first.url}acme/\n")
        write("uv.toml", f"find-links = ['{second.url}acme-tools/']\n")
        held, _ = run_and_list(cli, f"{CPU} --with acme --with acme-tools --installer {installer}")
    assert {"acme", "acme_tools"} <= held.keys()


@with_each_installer
def test_install_obeys_the_environments_own_pip_conf(cli, env, installer):
    write("held.txt", "six<2\ntorch==1\n")
    with company_index("acme-1-py3-none-any.whl") as server:
        write("env/pip.conf", f"[install]\nconstraint = held.txt\nextra-index-url = {server.url}\n")
        cli(f"install {CPU} --with acme --with six --installer {installer} --python-exe env")
    assert {"acme-1.dist-info", "six-1.0.dist-info"} <= set(os.listdir(env.site))


@with_each_installer
def test_a_projects_constraints_hold_unless_they_contradict_torch(cli, installer):
    constraints = ["six<2", "nvidia-nccl-cu12==2.27"]
    write("pyproject.toml", f"[tool.uv]\nconstraint-dependencies = {constraints}\n")
    line = f"torch=={version(NEW, local='+cu128')} --with six --installer {installer}"
    held, said = run_and_list(cli, line)
    assert (held["six"], held["nvidia_nccl_cu12"]) == ("1.0", "2.29")
    assert "nvidia-nccl-cu12==2.27" in said


@pytest.mark.parametrize(
    ("installer", "variable"), [("uv", "PIP_BUILD_CONSTRAINT"), ("pip", "UV_BUILD_CONSTRAINT")]
)
def test_build_constraints_hold_unless_they_contradict_torch(
    cli, env, monkeypatch, installer, variable
):
    write_project("torch", "six")
    write("ext/backend.py", f"import six\nassert six.__version__ == '1.0'\n{BACKEND}")
    write("held.txt", "six<2\ntorch==2.10.0\n")
    monkeypatch.setenv(variable, "held.txt")
    cli(f"install {CPU} --with ./ext --installer {installer} --python-exe env")
    assert printed(env, "ext") == ["built", NIGHTLY]


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("uv.toml", "index = 'http://127.0.0.1/simple'"),
        ("uv.toml", "[index]\nurl = 'http://127.0.0.1/simple'"),
        ("uv.toml", "index = [{name = 3, url = 'http://127.0.0.1/simple'}]"),
        ("uv.toml", "pip = true"),
        ("uv.toml", "[pip]\nextra-index-url = 'http://127.0.0.1/simple'"),
        ("uv.toml", "find-links = [1]"),
        ("pyproject.toml", "[tool.uv]\nindex-url = ['http://127.0.0.1/simple']"),
    ],
)
def test_a_setting_of_the_wrong_type_is_named(cli, file, text):
    write(file, text)
    said = cli(f"run {CPU} --with six --installer pip -- true", code=125).err
    assert file in said
    assert "must be" in said


@pytest.mark.parametrize("outer", ["[project]\nname = 'a'\nversion = '1'", "[tool.ruff]", ""])
@pytest.mark.parametrize("inner", ["uv.toml", "pyproject.toml"])
def test_uvs_files_are_found_where_uv_finds_them(monkeypatch, outer, inner):
    def setting(name):
        return f"index-url = 'http://127.0.0.1/{name}'\n"

    write("pyproject.toml", f"{outer}\n[tool.uv]\n{setting('outer')}")
    write(f"below/{inner}", "[tool.uv]\n" * (inner != "uv.toml") + setting("inner"))
    monkeypatch.chdir("below")
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    command = [find_uv_bin(), "pip", "compile", "--emit-index-url", "-p", sys.executable, "-"]
    theirs = subprocess.check_output(command, input="", text=True)
    assert f"--index-url {uv_config()['index-url']}" in theirs


@with_each_installer
def test_a_registrys_sdist_is_built_against_each_days_nightly(cli, delisted, installer):
    write_project("torch")
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        archive.add("ext", "ext-1")
    delisted.pages["ext/"] = html("/ext-1.tar.gz")
    delisted.fault = lambda _, path: (
        web.Response(body=packed.getvalue()) if path.endswith(".tar.gz") else None
    )
    for back in (NEW, NEW + 1):
        nightly = version(back, local="+cu128")
        line = f"run torch=={nightly} --with ext --installer {installer} -- python -m ext"
        assert cli(line).out.split() == ["built", nightly]


@with_each_installer
def test_a_build_that_refuses_the_nightly_is_explained(cli, env, installer):
    write_project("torch>=2.10")
    line = f"install {CPU} --with ./ext --installer {installer} --python-exe env"
    said = cli(line, code=3).err
    assert "UV_NO_BUILD_ISOLATION=1" in said


@with_each_installer
def test_a_build_without_isolation_sees_the_nightly(cli, env, monkeypatch, installer):
    write_project("torch>=2.10")
    cli(f"install {CPU} --python-exe env")
    monkeypatch.setenv("UV_NO_BUILD_ISOLATION", "1")
    monkeypatch.setenv("PIP_NO_BUILD_ISOLATION", "0")  # Which, to pip, means no isolation.
    cli(f"install {CPU} --with ./ext --installer {installer} --python-exe env")
    assert printed(env, "ext") == ["built", NIGHTLY]


def test_an_editable_project_is_built_again_only_when_it_must_be(cli):
    def is_installed_for(back):
        nightly = version(back, local="+cpu")
        result = cli(f"run torch=={nightly} -r r.txt -- cat ext/compiled.so")
        assert result.out == nightly
        return "Installing" in result.err

    write_project("torch")
    write("r.txt", "-e ./ext\n")
    assert [is_installed_for(back) for back in (NEW, NEW + 1, NEW)] == [True] * 3
    write("ext/module.py", "")
    assert not is_installed_for(NEW)
    write_project("torch", "six")
    assert is_installed_for(NEW)


def test_pip_installs_although_neither_environment_has_it(cli, env, make_env, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(make_env("tool").python))
    monkeypatch.setitem(sys.modules, "pip", None)
    cli(f"install {CPU} --installer pip --python-exe env")
    assert (env.site / "torch").is_dir()


def test_a_commands_own_uv_installs_here_and_builds_against_the_nightly(cli):
    write_project("torch")
    with company_index("acme-1-py3-none-any.whl") as server:
        lacking = server.fault
        server.fault = lambda *asked: needing_login(*asked) or lacking(*asked)
        url = server.url.replace("://", f"://bob:{PASSWORD}@")
        write("uv.toml", f"[[index]]\nurl = '{url}'\n[pip]\ntarget = 'elsewhere'\n")
        script = f"{find_uv_bin()} pip install -qn acme ./ext && python -c 'import acme, ext'"
        result = cli(f"run {CPU} -- sh -c", script)
    assert result.out.split() == ["built", NIGHTLY]
    assert not Path("elsewhere").exists()
    assert_no_password(result.err, "uv.toml")
