"""`install` shows its whole effect first, and touches nothing else. With real pip and uv."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.days import ago
from tests.support.history import HERE, NEEDS, NEW, OLD, path_of, version
from tests.support.installers import INSTALLERS, installed
from tests.support.wheels import cuda_header, nightly, wheel

TORCH = f"torch {ago(NEW)}"
pytestmark = pytest.mark.usefixtures("delisted")
with_each_installer = pytest.mark.parametrize("installer", INSTALLERS)


@pytest.fixture
def installer():
    return "uv"


@pytest.fixture
def install(cli, env, installer):
    def run(words=TORCH, variant="cu128", code=0):
        line = f"install {words} --variant {variant} --installer {installer} --python-exe"
        return cli(line, env.folder, code=code)

    return run


def row_of(package, shown):
    [row] = [line for line in shown.splitlines() if line.startswith(f"  {package} ")]
    return row


def make_editable(env, name, number, *, by_egg_link=False, requires=()):
    source = env.folder.parent / f"my {name}"
    (source / name).mkdir(parents=True)
    (source / name / "__init__.py").write_text("# mine")
    if by_egg_link:
        (source / f"{name}.egg-info").mkdir()
        fields = f"Metadata-Version: 2.1\nName: {name}\nVersion: {number}\n"
        (source / f"{name}.egg-info/PKG-INFO").write_text(fields)
        (env.site / f"{name}.egg-link").write_text(f"{source}\n.")
        (env.site / "easy-install.pth").write_text(f"{source}\n")
    else:
        env.install(name, number, f"{name}.pth", source=str(source), requires=requires)
        origin = {"url": source.as_uri(), "dir_info": {"editable": True}}
        (env.site / f"{name}-{number}.dist-info/direct_url.json").write_text(json.dumps(origin))
    return source


@with_each_installer
def test_the_dry_run_lists_every_change_and_downloads_no_nightly(
    install, env, index, delisted, installer
):
    index.files[path_of(NEW)].requires = [*NEEDS[NEW], "sympy>=1.13"]
    delisted.add("sympy-1.14-py3-none-any.whl", requires=["six"])
    delisted.add("timm-1.0-py3-none-any.whl", requires=["torchvision", "numpy>=2"])
    delisted.add("numpy-2.1-py3-none-any.whl")
    env.install("numpy", "1.26")
    env.install("pytorch-triton", "3.4.0", "triton/__init__.py")
    source = make_editable(env, "sympy", "1.12")
    before, words = installed(env.site), f"{TORCH} --with timm --format json"
    plan = install(f"{words} --dry-run").json
    assert installed(env.site) == before
    assert not [s for s in index.seen if s[0::3] == ("GET", 200) and s.path.endswith(".whl")]
    assert plan["remarks"] == {"sympy": f"editable, from {source}"}
    assert install(words).json["changes"] == plan["changes"]
    after = installed(env.site)
    assert {c["package"].replace("-", "_"): (c["before"], c["after"]) for c in plan["changes"]} == {
        name: (before.get(name), after.get(name)) for name in {*before, *after}
    }


@with_each_installer
def test_a_vendors_patch_is_named_and_stays(install, env, installer):
    env.install("torch", version(OLD, local="+cu128"), "torch/version.py", "torch/__init__.py")
    env.install("vendor-patch", "1.0", "torch/version.py", "vendor/fix.py")
    warning = "vendor-patch stays installed, but loses the files that it shares with torch."
    assert warning in install(f"{TORCH} --dry-run").out
    assert warning in install(code=None).out
    assert installed(env.site)["vendor_patch"] == "1.0"
    assert (env.site / "vendor/fix.py").exists()


@with_each_installer
def test_packages_that_lose_a_requirement_are_named_before_and_after(
    install, env, index, delisted, installer
):
    library, new = "nvidia/cudnn/lib/libcudnn.so.9", "nvidia_cudnn_cu13-9.2-py3-none-any.whl"
    index.files[path_of(NEW)].requires = ["nvidia-cudnn-cu13==9.2", "six==1.0"]
    delisted.add(new, content=wheel(new, members={library: "13"}))
    env.install("nvidia-cudnn-cu12", "9.1", library, source="12")
    env.install("six", "0.9")
    env.install("tensorflow", "2.20", requires=["nvidia-cudnn-cu12==9.1"])
    env.install("jax", "0.6", requires=['nvidia-cudnn-cu12; extra == "cuda"'])
    env.install("old", "1", requires=["six<1"])
    env.install("unharmed", "1", requires=["six", 'six<1; extra == "a"', 'b; extra == "a"'])
    for shown in (install(f"{TORCH} --dry-run").out, (done := install(code=1).out)):
        assert "tensorflow needs nvidia-cudnn-cu12==9.1, which is removed." in shown
        assert "jax[cuda] needs nvidia-cudnn-cu12, which is removed." in shown
        assert "old needs six<1, which becomes 1.0." in shown
        assert "unharmed" not in shown
    assert "error: tensorflow needs nvidia-cudnn-cu12==9.1, but it was removed." in done
    assert "note: old needs six<1, but 1.0 is installed." in done
    assert (env.site / library).read_text() == "13"


@with_each_installer
@pytest.mark.parametrize("by_egg_link", [False, True])
def test_an_editable_torch_is_named_and_an_editable_companion_stays(
    install, env, delisted, installer, by_egg_link
):
    delisted.add("timm-1.0-py3-none-any.whl", requires=["torchvision"])
    torch = make_editable(env, "torch", "2.9.0a0+gitabc", by_egg_link=by_egg_link)
    vision = make_editable(env, "torchvision", "0.24.0a0", requires=["torch"])
    shown = install(f"{TORCH} --with timm", "cpu", code=None).out
    assert "2.9.0a0+gitabc" in row_of("torch", shown)
    assert row_of("torch", shown).endswith(f"editable, from {torch}")
    assert f"torchvision 0.24.0a0 stays, as it is editable, from {vision}" in shown
    assert installed(env.site) == {
        "torch": version(NEW, local="+cpu"),
        "torchvision": "0.24.0a0",
        "timm": "1.0",
    }
    assert (torch / "torch/__init__.py").read_text() == "# mine"


def test_an_editable_companion_moves_only_if_it_is_named(install, env, delisted):
    delisted.add("timm-1.0-py3-none-any.whl", requires=["torchvision>=0.30"])
    delisted.add("torchvision-0.30-py3-none-any.whl")
    source = make_editable(env, "torchvision", "0.24.0a0")
    assert str(source) in install(f"{TORCH} --with timm", "cpu", code=2).err
    assert installed(env.site) == {"torchvision": "0.24.0a0"}
    shown = install(f"torch torchvision {ago(NEW)}", "cpu").out
    assert row_of("torchvision", shown).endswith(f"editable, from {source}")
    assert installed(env.site)["torchvision"] == version(NEW, "torchvision", "+cpu")


@pytest.fixture
def system_python(tmp_path):
    """A Python that is no virtual environment, made of links to this one's standard library."""
    stdlib = Path(sysconfig.get_path("stdlib"))
    (own := tmp_path / "system/lib" / stdlib.name / "site-packages").mkdir(parents=True)
    for path in stdlib.iterdir():
        if path.name not in ("site-packages", "EXTERNALLY-MANAGED", "__pycache__"):
            (own.parent / path.name).symlink_to(path)
    for library in stdlib.parent.glob("libpython*"):
        (own.parent.parent / library.name).symlink_to(library)
    (tmp_path / "system/bin").mkdir()
    python = shutil.copy(os.path.realpath(sys.executable), tmp_path / "system/bin/python")
    question = [python, "-c", "import site; print(site.getsitepackages()[0])"]
    if subprocess.run(question, capture_output=True, text=True).stdout.strip() != str(own):
        pytest.skip("this Python cannot be copied")
    return python, own


@with_each_installer
def test_an_externally_managed_python_is_refused(cli, system_python, monkeypatch, installer):
    python, site = system_python
    (site.parent / "EXTERNALLY-MANAGED").write_text("[externally-managed]\nError=Use apt.\n")
    line = f"install torch {ago(NEW)} --variant cpu --installer {installer} --python-exe {python}"
    for more in ("", "--dry-run"):
        assert "externally managed" in cli(f"{line} {more}", code=2).err
    assert not installed(site)
    monkeypatch.setenv(f"{installer.upper()}_BREAK_SYSTEM_PACKAGES", "1")
    cli(line)
    assert installed(site) == {"torch": version(NEW, local="+cpu")}


@with_each_installer
def test_what_an_environment_inherits_is_not_removed(cli, system_python, tmp_path, installer):
    python, base = system_python
    (base / "pytorch_triton-3.4.0.dist-info").mkdir()
    (base / "pytorch_triton-3.4.0.dist-info/METADATA").write_text(
        "Metadata-Version: 2.1\nName: pytorch-triton\nVersion: 3.4.0\n"
    )
    venv = [python, "-m", "venv", "--without-pip", "--system-site-packages", tmp_path / "venv"]
    subprocess.run(venv, check=True)
    line = f"install torch {ago(NEW)} --variant cu128 --installer {installer} --format json"
    changes = cli(f"{line} --python-exe", tmp_path / "venv", code=None).json["changes"]
    assert {change["package"] for change in changes} == {"torch", "triton", "nvidia-nccl-cu12"}
    assert installed(base) == {"pytorch_triton": "3.4.0"}


def test_the_plan_says_that_a_torch_cannot_run_on_the_gpu(install, index, gpu_tools):
    members = {"torch/include/ATen/cuda/CUDAConfig.h": cuda_header("sm_75", "sm_90")}
    index.files[path_of(NEW)].content = wheel(path_of(NEW), NEEDS[NEW], members)
    gpu_tools("echo 'GeForce GTX 1080, 6.1, 580.65'")
    warning = "cannot run on the GPU: it has no code for GeForce GTX 1080 (sm_61)."
    assert warning in install(f"{TORCH} --dry-run").out
    assert "cannot run" not in install(f"{TORCH} --dry-run --gpu sm_90").out
    done = install(f"{TORCH} --format json", code=1)
    assert warning in done.err
    assert warning in done.json["warnings"][0]


@with_each_installer
def test_lost_files_are_restored_and_nothing_else_is_rewritten(install, env, installer):
    env.install("torch", version(NEW, local="+cpu"), "torch/__init__.py", source="# my edit")
    assert "already installed" in install(variant="cpu").out
    install(f"torch torchvision {ago(NEW)} --with six", "cpu")
    assert (env.site / "torch/__init__.py").read_text() == "# my edit"
    shutil.rmtree(env.site / "torch")
    assert row_of("torch", install(variant="cpu").out).endswith("the installed one lacks 1 file")
    assert "git_version" in (env.site / "torch/__init__.py").read_text()


@with_each_installer
def test_a_second_record_of_torch_is_shown_and_removed(install, env, installer):
    env.install("torch", "2.6.0", "torch/__init__.py")
    stale = shutil.copytree(env.site / "torch-2.6.0.dist-info", "stale")
    env.install("torch", version(NEW + 1, local="+cpu"), "torch/__init__.py")
    shutil.move(stale, env.site / "torch-2.6.0.dist-info")
    assert "removed, as a second record" in install(variant="cpu").out
    [record] = env.site.glob("torch-*")
    assert version(NEW) in record.name


def test_every_companion_moves_or_is_named(install, env, index):
    def dated(back):
        return f"0.9.0.dev{ago(back):%Y%m%d}+cpu"

    index.add(nightly(ago(NEW), "torchcodec", "0.9.0", "cpu", HERE))
    index.add(nightly(ago(NEW + 1), "torchao", "0.9.0", "cpu", HERE))
    env.install("torch", "2.10.0+rocm7.14.0a20261226")
    env.install("torchaudio", "2.10.0+rocm7.14.0a20261226")
    env.install("torchcodec", dated(OLD))
    env.install("torchao", dated(NEW + 1))
    env.install("torchtune", "0.6.1")
    before, shown = installed(env.site), install(variant="cpu", code=None).out
    assert row_of("torch", shown).endswith("the installed one was built by AMD")
    assert "torchaudio 2.10.0+rocm7.14.0a20261226 stays, as it was built by AMD" in shown
    assert f"torchao {dated(NEW + 1)} stays, as no build of it is known" in shown
    assert "torchtune 0.6.1 stays" in shown
    moved = {"torch": version(NEW, local="+cpu"), "torchcodec": dated(NEW)}
    assert installed(env.site) == before | moved
