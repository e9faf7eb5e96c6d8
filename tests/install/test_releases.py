"""`run` and `install` with releases and release candidates, with real pip and uv."""

import base64
import re
import shlex
from itertools import product
from pathlib import Path

import pytest
from aiohttp import web

from tests.support.days import ago
from tests.support.history import OLD, release_path, version
from tests.support.installers import INSTALLERS, installed
from tests.support.wheels import wheel

CANDIDATE = release_path("2.10.0", variant="cpu")


@pytest.fixture(autouse=True)
def tritons_share_their_files(index, released):
    for path in (path for path in index.files if "triton" in path):
        index.files[path].content = wheel(path, members={"triton/__init__.py": f"# {path}"})


def upload(index, path, mark):
    index.add(path, content=wheel(path, members={"torch/__init__.py": f"mark = {mark!r}"}))


def run(cli, line, code="import torch; print(torch.mark)", **expected):
    return cli(f"run {line}", "--", "python", "-c", code, **expected)


def test_a_release_runs_on_a_new_catalog_after_few_requests_and_no_probe(cli, index):
    line, code = "torch==2.9.1 --variant cpu", "import torch; print(torch.__version__)"
    first = run(cli, line, code)
    assert first.out == "2.9.1+cpu\n"
    assert "nightly" not in first.err
    others = [seen for seen in index.seen if seen.path != release_path("2.9.1", variant="cpu")]
    assert 0 < len(others) <= 10
    assert all(seen.path.startswith("stable/") for seen in others)
    assert not [seen for seen in others if seen.path.endswith(".whl")]
    index.seen.clear()
    assert run(cli, line, code).out == first.out
    assert not index.seen


def test_with_can_name_the_release_and_its_companions(cli, index):
    for codec in ("0.8.0", "0.9.0"):
        index.add(
            release_path("2.9.0", variant="cpu").replace("torch-2.9.0", f"torchcodec-{codec}")
        )
    code = "for n in '', 'vision', 'codec': print(__import__('torch' + n).__version__)"
    line = "--variant cpu --with torch==2.9.0 --with torchcodec==0.8.0+cpu --with torchvision"
    assert run(cli, f"{line}==0.24.0", code).out.split() == ["2.9.0+cpu", "0.24.0+cpu", "0.8.0+cpu"]
    assert "pins torch==2.8.0" in cli(f"run {line}==0.23.0 -- python -V", code=125).err


@pytest.mark.parametrize("installer", INSTALLERS)
def test_another_package_gets_the_releases_torchvision_past_a_password(
    cli, index, released, installer, monkeypatch
):
    login = f"Basic {base64.b64encode(b'me:secret').decode()}"
    index.fault = lambda request, _: (
        None if request.headers.get("Authorization") == login else web.Response(status=401)
    )
    monkeypatch.setenv("CRAWLER_INDEX_URL", index.url.replace("://", "://me:secret@"))
    released.add("model-1-py3-none-any.whl", requires=["torchvision"])
    released.add("torchvision-9-py3-none-any.whl")
    line = f"torch==2.9.0+cpu --with model --installer {installer}"
    done = run(cli, line, "import torchvision; print(torchvision.__version__)")
    assert done.out == "0.24.0+cpu\n"
    assert "its release is added" in done.err


def test_run_follows_a_candidate_and_keeps_the_old_one(cli, index):
    line = "torch 2.10.0rc --variant cpu"
    upload(index, CANDIDATE, "rc1")
    assert run(cli, line).out == "rc1\n"
    assert "Installing" not in run(cli, line).err
    upload(index, CANDIDATE, "rc2")
    second = run(cli, line)
    assert second.out == "rc2\n"
    assert "with a new candidate" in second.err
    assert [entry["channel"] for entry in cli("cache --format json").json] == ["test", "test"]
    index.fault = lambda *_: web.Response(status=503)
    kept = run(cli, line)
    assert kept.out == "rc2\n"
    assert "Running the kept one" in kept.err


def test_a_candidate_is_followed_while_its_page_lags(cli, index):
    line = "torch 2.10.0rc --variant cpu"
    upload(index, CANDIDATE, "rc1")
    index.pages |= {path: index.page(path) for path in ("test/torch/", "test/cpu/torch/")}
    run(cli, line)
    upload(index, CANDIDATE, "rc2")
    assert run(cli, line).out == "rc2\n"


@pytest.mark.parametrize("installer", INSTALLERS)
def test_install_moves_between_a_nightly_and_a_release(cli, index, env, installer):
    options = f"--variant cu128 --installer {installer} --python-exe {env.folder}"
    cli(f"install torch torchvision {ago(OLD)} {options}")
    nightly = installed(env.site)
    assert nightly["torch"] == version(OLD, local="+cu128")
    plan = cli(f"install torch==2.9.1 {options} --format json").json
    assert (plan["date"], plan["channel"], plan["release"]) == (None, "stable", "2.9.1")
    assert installed(env.site) == {
        "torch": "2.9.1+cu128",
        "torchvision": "0.24.1+cu128",
        "triton": "3.5.1",
        "nvidia_nccl_cu12": "2.27",
    }
    assert "3.5.1" in (env.site / "triton/__init__.py").read_text()
    cli(f"install torch {ago(OLD)} {options}")
    assert installed(env.site) == nightly


def test_a_companion_that_pins_no_torch_keeps_the_version_that_it_was_given(cli, index, env):
    for variant, codec in product(("cpu", "cu128"), ("0.6.0", "0.9.0")):
        index.add(release_path("2.8.0", variant=variant).replace("h-2.8.0", f"hcodec-{codec}"))
    where = f"--python-exe {env.folder}"
    cli(f"install 2.8.0 torchcodec==0.6.0 --variant cu128 {where}")
    cli(f"install torch==2.8.0 --variant cpu {where}")
    assert installed(env.site)["torchcodec"] == "0.6.0+cpu"
    moved = cli(f"install torch 2.10.0rc --variant cpu {where}")
    assert "torchcodec 0.6.0+cpu stays" in moved.out
    assert "no package" not in moved.err


@pytest.mark.parametrize("installer", INSTALLERS)
def test_install_tells_apart_the_builds_of_one_version(cli, index, env, installer):
    def install(build):
        options = f"--variant cpu --installer {installer} --python-exe {env.folder}"
        shown = cli(f"install torch {build} {options}").out
        return shown, (env.site / "torch/__init__.py").read_text()

    def cached_for_a_day(request, path):
        if path.endswith(".whl"):
            (response := index._respond(request, path)).headers["Cache-Control"] = "max-age=86400"
            return response
        return None

    index.fault = cached_for_a_day
    upload(index, CANDIDATE, "rc1")
    upload(index, CANDIDATE.replace("test/", "stable/"), "final")
    install("2.10.0rc")
    assert "already installed" in install("2.10.0rc")[0]
    upload(index, CANDIDATE, "rc2")
    shown, source = install("2.10.0rc")
    assert "replaced this candidate" in shown
    assert "rc2" in source
    assert cli(f"doctor --format json --python-exe {env.folder}").json["torch"]["channel"] == "test"
    assert "final" in install("2.10.0")[1]
    assert "already installed" in install("2.10.0")[0]
    assert "rc2" in install("2.10.0rc")[1]


def test_a_candidate_that_an_installer_found_on_the_index_is_told_by_its_files(cli, index, env):
    line = f"install torch 2.10.0rc --variant cpu --python-exe {env.folder}"
    upload(index, CANDIDATE, "rc1")
    cli(line)
    [info] = env.site.glob("torch-*")
    (info / "direct_url.json").unlink()
    (info / "RECORD").write_text(re.sub(".*direct_url.*\n", "", (info / "RECORD").read_text()))
    assert "already installed" in cli(line).out
    upload(index, CANDIDATE, "rc2")
    assert "another build" in cli(line).out
    assert "rc2" in (env.site / "torch/__init__.py").read_text()


def test_a_nightlys_triton_does_not_pass_for_the_releases(cli, env):
    env.install("triton", "3.5.1+gitabc", "triton/__init__.py")
    cli(f"install torch==2.9.1+cu128 --python-exe {env.folder}")
    assert installed(env.site)["triton"] == "3.5.1"


def test_doctors_fix_mends_a_release(cli, env):
    env.install("torch", "2.9.1", "torch/version.py", source="__version__ = '2.9.1+cpu'")
    env.install("torchvision", "0.23.0", requires=["torch==2.8.0"])
    [problem] = cli(f"doctor --format json --python-exe {env.folder}", code=1).json["problems"]
    cli(shlex.join(shlex.split(problem["fix"])[1:]))
    assert installed(env.site) == {"torch": "2.9.1+cpu", "torchvision": "0.24.1+cpu"}


def test_doctors_fix_keeps_the_version_of_a_companion_that_pins_no_torch(cli, index, env):
    for codec in ("0.6.0", "0.9.0"):
        index.add(release_path("2.8.0", variant="cpu").replace("h-2.8.0", f"hcodec-{codec}"))
    env.install("torch", "2.8.0+cpu", "torch/version.py", source="__version__ = '2.8.0+cpu'")
    env.install("torchcodec", "0.6.0+cu128", "torchcodec/_core.so")
    [problem] = cli(f"doctor --format json --python-exe {env.folder}", code=1).json["problems"]
    cli(shlex.join(shlex.split(problem["fix"])[1:]))
    assert installed(env.site) == {"torch": "2.8.0+cpu", "torchcodec": "0.6.0+cpu"}


@pytest.mark.parametrize("option", ["--nearest", "--as-of-day"])
def test_options_about_days_are_refused(cli, env, option):
    assert option in cli(f"install torch==2.9.1+cpu {option} --python-exe {env.folder}", code=2).err
    assert not installed(env.site)


def test_a_kept_candidate_gives_way_to_a_new_one_and_is_not_destroyed(cli, index):
    line = "torch 2.10.0rc --variant cpu --wheelhouse kept"
    upload(index, CANDIDATE, "rc1")
    first = index.content(CANDIDATE)
    cli(f"download {line}")
    assert run(cli, line).out == "rc1\n"
    upload(index, CANDIDATE, "rc2")
    assert run(cli, line).out == "rc2\n"
    assert first in [file.read_bytes() for file in Path("kept").rglob("*.whl")]


def test_run_leaves_out_a_default_companion_that_the_release_lacks(cli):
    result = run(cli, "2.9.1 --variant cpu", "import torchvision")
    assert "has no torchaudio here" in result.err
    assert "torchaudio" in cli("run torch torchaudio 2.9.1 --variant cpu -- true", code=125).err
