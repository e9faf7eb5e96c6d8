"""`run`, with real pip and uv."""

import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from aiohttp import web
from uv import find_uv_bin

from tests.support.days import ago
from tests.support.disk import full_at
from tests.support.history import NEW, OLD, path_of, version
from tests.support.installers import INSTALLERS, publish_pip
from tests.support.wheels import wheel

PIN = f"torch=={version(OLD, local='+cu128')}"
CPU = f"torch=={version(NEW, local='+cpu')}"
LIST = (
    "import importlib.metadata as m; print(*(d.name + '=' + d.version for d in m.distributions()))"
)


def run_and_list(cli, line, *arguments):
    result = cli(f"run {line}", *arguments, "--", "python", "-c", LIST)
    return dict(word.split("=") for word in result.out.split()), result.err


@pytest.mark.parametrize("installer", INSTALLERS)
def test_a_report_runs_on_a_new_machine_and_again_with_no_network(cli, index, delisted, installer):
    Path("report.txt").write_text(f"PyTorch version: {version(OLD)}+cu128\n[pip3] numpy==9.9\n")
    held, _ = run_and_list(cli, f"-r report.txt --installer {installer}")
    assert held["torch"] == version(OLD, local="+cu128")
    assert {"pytorch_triton", "nvidia_nccl_cu12", "pip"} <= held.keys()
    index.seen.clear()
    delisted.seen.clear()
    assert run_and_list(cli, "-r report.txt") == (held, "")
    assert run_and_list(cli, f"torch {ago(OLD)} --variant cu128 -r report.txt")[0] == held
    assert not delisted.seen
    assert not index.asked("GET", ".whl")
    assert len(cli("cache --format json").json) == 1


@pytest.mark.parametrize("installer", INSTALLERS)
def test_other_requirements_give_way_to_the_nightly(
    cli, delisted, installer, monkeypatch, tmp_path
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "a cache"))
    delisted.add("outer-1-py3-none-any.whl", requires=["inner[more]"])
    needs = ["torch>=2.10", "torchvision>=9", 'six; extra == "more"', 'absent; extra == "x"']
    delisted.add("inner-1-py3-none-any.whl", requires=needs)
    delisted.add("torch-2.10.0-py3-none-any.whl", "torchvision-9-py3-none-any.whl")
    delisted.add("six-2.0-py3-none-any.whl")
    Path("sub").mkdir()
    Path("sub/more.txt").write_text("outer\n")
    Path("sub/r.txt").write_text(
        f"-i {os.environ['CRAWLER_INDEX_URL']}cpu\ntorch==2.1\n-r more.txt\n"
    )
    Path("c.txt").write_text("torch==2.2\nsix<2\n")
    monkeypatch.setenv(f"{installer.upper()}_CONSTRAINT", "c.txt")
    held, said = run_and_list(cli, f"{ago(NEW)} -r sub/r.txt --variant cpu --installer {installer}")
    assert held["torch"] == version(NEW, local="+cpu")
    assert held["torchvision"] == version(NEW, "torchvision", "+cpu")
    assert (held["outer"], held["inner"], held["six"]) == ("1", "1", "1.0")
    for note in ("torch==2.1, from sub/r.txt", "torch==2.2, from c.txt", "torch>=2.10, from inner"):
        assert note in said


@pytest.mark.parametrize("installer", INSTALLERS)
def test_a_stable_companion_never_stands_in(cli, index, delisted, installer):
    del index.files[path_of(NEW, "torchvision", "cpu")]
    delisted.add("viewer-1-py3-none-any.whl", requires=["torchvision"])
    delisted.add("torchvision-9-py3-none-any.whl")
    said = cli(f"run {CPU} --with viewer --installer {installer} -- true", code=125).err
    assert "needs torchvision, and that day has none" in said
    assert cli("cache --format json").json == []


@pytest.mark.parametrize("installer", INSTALLERS)
def test_as_of_day(cli, delisted, installer):
    publish_pip(delisted)
    delisted.add("six-1.0-py3-none-any.whl", uploaded=f"{ago(NEW)}T23:00:00Z")
    delisted.add("six-2.0-py3-none-any.whl", uploaded=f"{ago(NEW - 1)}T01:00:00Z")
    files = [
        {"filename": name, "url": delisted.url_of(name), "hashes": {}, "upload-time": file.uploaded}
        for name, file in delisted.files.items()
        if name.startswith("six")
    ]
    page, kind = {"meta": {"api-version": "1.1"}, "files": files}, "vnd.pypi.simple.v1+json"
    delisted.fault = lambda _, path: (  # pip reads upload times only from JSON.
        web.json_response(page, content_type=f"application/{kind}") if path == "six/" else None
    )
    line = f"{CPU} --with six --installer {installer}"
    assert run_and_list(cli, f"{line} --as-of-day")[0]["six"] == "1.0"
    assert run_and_list(cli, line)[0]["six"] == "2.0"


def test_old_and_new_pips_install_beside_the_nightly_and_never_over_it(cli, delisted):
    newest = publish_pip(delisted)
    delisted.add("torch-99-py3-none-any.whl")
    script = f'pip -q install -U pip torch && pip -q install -U six torch && python -c "{LIST}"'
    held = cli(f"run {CPU} -- sh -c", script).out.split()
    assert {f"pip={newest}", "six=1.0", CPU.replace("==", "=")} <= set(held)


def test_streams_signals_and_exit_codes_pass_through(cli, delisted):
    with cli.start(
        f"run {CPU} -- sh -c", "cat; echo oops >&2; exit 7", stdin=subprocess.PIPE
    ) as one:
        out, err = one.communicate("given")
    assert (one.returncode, out, err.splitlines()[-1]) == (7, "given", "oops")
    waiting = "trap 'exit 9' TERM; echo ready; while :; do sleep 0.05; done"
    with cli.start(f"run {CPU} -- sh -c", waiting) as one:
        assert one.stdout.readline() == "ready\n"
        assert "as they are in use" in cli("cache clear").err
        one.send_signal(signal.SIGTERM)
        one.communicate()
    assert one.returncode == 9
    assert cli("cache clear --format json").json == []
    cli(f"run {CPU} -- no-such-program", code=127)
    cli(f"run {CPU} --python 3.4 -- true", code=125)
    cli(f"run {CPU} --with=-e. -- true", code=125)


def test_racing_runs_share_one_environment(cli, delisted):
    runs = [cli.start(f"run {PIN} -- sh -c", "echo $VIRTUAL_ENV") for _ in range(3)]
    outs, said = zip(*(one.communicate() for one in runs), strict=True)
    assert [one.returncode for one in runs] == [0, 0, 0], "".join(said)
    assert len(set(outs)) == 1


def test_the_cache_is_bounded_and_a_changed_environment_is_made_again(cli, delisted, monkeypatch):
    monkeypatch.setenv("CRAWLER_CACHE_LIMIT", "2")
    for back in (4, 5, 4, 6):
        cli(f"run torch {ago(back)} -- true")
    kept = [entry["wheels"] for entry in cli("cache --format json").json]
    assert kept == [[path_of(back, variant="cpu").removeprefix("cpu/")] for back in (6, 4)]
    cli(f"run {CPU} -- pip uninstall -qy torch")
    assert "torch" in run_and_list(cli, CPU)[0]


def test_other_environments_tools_are_out_of_reach(cli, delisted, env, monkeypatch, tmp_path):
    (tmp_path / "local").mkdir()
    for path, first in (
        (env.folder / "bin/mine", "/bin/sh"),
        (tmp_path / "local/theirs", sys.executable),
        (tmp_path / "local/compiler", "/bin/sh"),
    ):
        path.write_text(f"#!{first}\n")
        path.chmod(0o755)
    monkeypatch.setenv("PATH", f"{env.folder}/bin:{tmp_path}/local:{os.environ['PATH']}")
    monkeypatch.setenv("VIRTUAL_ENV", str(env.folder))
    monkeypatch.setenv("PIP_TARGET", str(env.site))
    script = "for tool in mine theirs compiler; do $tool; echo $?; done; pip install -q six"
    assert cli(f"run {CPU} -- sh -c", f"{script} && python -c 'import six'").out == "127\n127\n0\n"
    assert not list(env.site.iterdir())


def test_another_interpreter_by_its_path_and_a_local_wheel_that_changes(cli, delisted, env):
    for text in ("1", "2"):
        name = "mine-1-py3-none-any.whl"
        Path(name).write_bytes(wheel(name, members={"mine.py": f"print({text})"}))
        line = f"run {CPU} --python {env.python} --with ./{name} -- python -m mine"
        assert cli(line).out == f"{text}\n"


def test_the_same_arguments_follow_an_included_file_and_the_gpu(cli, delisted, gpu_tools):
    Path("r.txt").write_text(f"torch=={version(NEW)}\n-r more.txt\n")
    Path("more.txt").write_text("")
    held, _ = run_and_list(cli, "-r r.txt")
    assert ("six" in held, held["torch"]) == (False, version(NEW, local="+cpu"))
    Path("more.txt").write_text("six")
    assert "six" in run_and_list(cli, "-r r.txt")[0]
    gpu_tools("echo Old, 550.1")
    assert run_and_list(cli, "-r r.txt")[0]["torch"] == version(NEW, local="+cu128")


@pytest.mark.parametrize("installer", INSTALLERS)
def test_the_public_triton_never_overwrites_the_nightlys(cli, delisted, installer):
    delisted.add("triton-3.5-py3-none-any.whl")
    Path("my wheels").mkdir()
    name = "kernels-1-py3-none-any.whl"
    Path("my wheels", name).write_bytes(wheel(name, ["triton>=3"]))
    held, _ = run_and_list(cli, f"{PIN} --installer {installer} --with", f"./my wheels/{name}")
    assert held.keys() & {"triton", "pytorch_triton", "kernels"} == {"pytorch_triton", "kernels"}


def test_whatever_could_mislead_is_pointed_out(cli, delisted, monkeypatch):
    Path("r.txt").write_text("-r pins.txt\n")
    Path("pins.txt").write_text(PIN)
    assert "it needs driver" in cli("run -r r.txt --driver 470 -- true").err
    Path("r.txt").write_text(f"{PIN}\nsix\nnumpy=1.26\n")
    Path("own/torch").mkdir(parents=True)
    Path("own/torch/__init__.py").touch()
    monkeypatch.setenv("PYTHONPATH", "own")
    said = cli("run -r r.txt -- true").err
    assert "'numpy=1.26' is not a requirement" in said
    assert "the torch in own" in said


def test_uv_run_stays_in_the_private_environment(cli, delisted):
    Path("pyproject.toml").write_text(
        '[project]\nname = "a"\nversion = "1"\ndependencies = ["six"]'
    )
    shown = cli(f"run {CPU} --", find_uv_bin(), "run", "python", "-c", LIST).out
    assert f"torch={version(NEW)}" in shown
    assert not Path(".venv").exists()


@pytest.mark.parametrize("installer", INSTALLERS)
def test_a_full_disk_keeps_no_environment(cli, index, delisted, installer):
    path = path_of(NEW, variant="cpu")
    index.files[path].content = wheel(path, members={"torch/lib": bytes(9_000_000)})
    line = f"run {CPU} --installer {installer} -- true"
    with cli.start(line, preexec_fn=full_at(8_000_000)) as process:
        said = process.communicate()[1]
    cause = {"pip": "File too large", "uv": "a signal ended the installer: File"}[installer]
    assert (process.returncode, cause in said) == (125, True), said
    assert not list(Path("cache").glob("*/environments/*"))
    assert "torch" in run_and_list(cli, f"{CPU} --installer {installer}")[0]


@pytest.mark.parametrize("seed", range(3))
def test_an_environment_that_a_kill_cut_short_is_never_used(cli, delisted, seed):
    def environments():
        return list(Path("cache").glob("*/environments/*"))

    with cli.start(f"run {PIN} -- true") as process:
        while process.poll() is None and not environments():
            time.sleep(0.001)
        time.sleep(random.Random(seed).uniform(0, 0.2))
        process.kill()
    assert {"torch", "pytorch_triton", "nvidia_nccl_cu12"} <= run_and_list(cli, PIN)[0].keys()
    assert len(cli("cache --format json").json) == 1
    cli("cache clear")
    assert cli("cache --format json").json == []


def test_only_folders_that_run_made_are_removed(cli, delisted, monkeypatch):
    monkeypatch.setenv("CRAWLER_CACHE_LIMIT", "1")
    mine = [Path("envs", name, "notes.txt") for name in ("myenv", "20260101")]
    for file in mine:
        file.parent.mkdir(parents=True)
        file.touch()
    Path("cache/torch-nightlies").mkdir(parents=True)
    Path("cache/torch-nightlies/environments").symlink_to(Path("envs").absolute())
    for back in (4, 5):
        cli(f"run torch {ago(back)} -- true")
    cli("cache clear")
    assert sorted(Path("envs").glob("*/*")) == sorted(mine)


@pytest.mark.parametrize(
    "start",
    [
        "env -i cat fifo >/dev/null 2>&1 &",
        'python -c \'import subprocess as s; s.Popen(["cat", "fifo"], stdout=-3, stderr=-3)\'',
    ],
)
def test_a_job_left_running_keeps_its_environment(cli, delisted, start):
    os.mkfifo("fifo")
    cli(f"run {CPU} -- sh -c", start)
    with open("fifo", "w"):
        assert len(cli("cache clear --format json").json) == 1
    while cli("cache clear --format json").json:
        time.sleep(0.01)


def test_latest_follows_a_new_nightly(cli, index, delisted):
    newest = index.files.pop(path := path_of(1, variant="cpu"))
    assert run_and_list(cli, "torch --variant cpu")[0]["torch"] == version(2, local="+cpu")
    index.files[path] = newest
    cli("crawl --probe-budget 0")
    assert run_and_list(cli, "torch --variant cpu")[0]["torch"] == version(1, local="+cpu")


def test_the_same_file_name_in_another_folder_is_another_request(
    cli, delisted, tmp_path, monkeypatch
):
    for back in (4, 5):
        (folder := tmp_path / f"project{back}").mkdir()
        (folder / "r.txt").write_text(f"torch=={version(back, local='+cpu')}\n")
        monkeypatch.chdir(folder)
        assert run_and_list(cli, "-r r.txt")[0]["torch"] == version(back, local="+cpu")
