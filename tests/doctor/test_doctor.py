import os
import shlex
import shutil
import subprocess
import sysconfig

import pytest

from crawler.model.gpus import CUDA_HEADER
from tests.support import wheels
from tests.support.days import ago
from tests.support.history import HERE
from tests.support.installers import registry
from tests.support.wheels import nightly

PUBLIC = f"2.9.0.dev{ago(1):%Y%m%d}"
COMMIT = "a" * 40
NCCL = "nvidia/nccl/lib/libnccl.so.2"
PLATFORM = sysconfig.get_platform().replace("-", "_").replace(".", "_")
TAGS = f"cp39-abi3-{PLATFORM}"
PINS = [
    "nvidia-nccl-cu13==2.28.3",
    "cuda-toolkit[nvtx]==13.0.2",
    "triton==3.6.0+gitabc",
    'nvidia-never==1; sys_platform == "plan9"',
    "sympy",
]
TOOLKIT = ['nvidia-nvtx==13.0.85.*; extra == "nvtx"', 'nvidia-cufft==1; extra == "cufft"']


@pytest.fixture
def doctor(cli, env):
    source = f"git_version = '{COMMIT}'\nraise SystemExit('torch was imported')"
    files = ("torch/__init__.py", "torch/version.py")
    env.install("torch", f"{PUBLIC}+cu130", *files, requires=PINS, source=source, tags=TAGS)
    env.install("torchvision", "0.24.0+cu130", requires=[f"torch=={PUBLIC}"])
    env.install("cuda-toolkit", "13.0.2", requires=TOOLKIT)
    env.install("nvidia-nvtx", "13.0.85", "nvidia/cu13/lib/libnvtx3interop.so.1")
    env.install("nvidia-nccl-cu13", "2.28.3", NCCL)
    env.install("triton", "3.6.0+gitabc", "triton/__init__.py")
    return lambda form="json", code=0: cli(
        f"doctor --format {form} --python-exe", env.folder, code=code
    )


def test_a_healthy_environment(doctor, cli, index):
    report = doctor().json
    assert report["problems"] == []
    facts = report["torch"]
    assert (facts["date"], facts["variant"], facts["commit"]) == (str(ago(1)), "cu130", COMMIT)
    assert {(pin["package"], pin["pinned_by"]) for pin in report["pins"]} == {
        *((name, "torch") for name in ("nvidia-nccl-cu13", "cuda-toolkit", "triton")),
        ("nvidia-nvtx", "cuda-toolkit"),
        ("torch", "torchvision"),
    }
    assert not cli.db.exists()
    index.add(nightly(ago(1), tags=TAGS), nightly(ago(1), tags="cp39-abi3-win_arm64"))
    cli("crawl --probe-budget 0")
    shown = doctor("text").out
    assert index.url_of(nightly(ago(1), tags=TAGS)) in shown
    assert "listed" in shown


@pytest.mark.parametrize(
    ("change", "requires", "severity", "words", "fix"),
    [
        (
            ("nvidia-nccl-cu13", "2.27.0", NCCL),
            [],
            "error",
            "too old",
            "install nvidia-nccl-cu13==2.28.3",
        ),
        (
            ("nvidia-nccl-cu13", "2.30.0", NCCL),
            [],
            "note",
            "newer",
            "install nvidia-nccl-cu13==2.28.3",
        ),
        (("nvidia-nvtx", "13.0.39"), [], "error", "cuda-toolkit pins", "nvidia-nvtx==13.0.85.*"),
        (("triton", "3.6.0+gitfff"), [], "error", "different", "--index-url"),
        (
            ("nvidia-nccl-cu12", "2.28.3", NCCL),
            [],
            "error",
            "both own nccl",
            "install nvidia-nccl-cu13==",
        ),
        (
            ("pytorch-triton", "3.4.0"),
            [],
            "error",
            "both own triton",
            "uninstall pytorch-triton triton",
        ),
        (
            ("nvidia-nvtx-cu12", "12.8", "nvidia/nvtx/lib/libx.so.1"),
            [],
            "note",
            "each have a copy",
            "uninstall",
        ),
        (
            ("torchaudio", "2.9.0+cpu"),
            [],
            "error",
            "built for cpu",
            f"--date {ago(1)} --variant cu130",
        ),
        (
            ("torchaudio", "2.9.0+cu130"),
            ["torch==2.8.0"],
            "error",
            "pins torch==2.8.0",
            "--nearest",
        ),
        (("xformers", "1"), ["torch==2.8.0"], "error", "xformers pins torch", "uninstall xformers"),
        (("eager", "1"), ["torch>=2.9"], "note", "eager pins torch>=2.9", "uninstall eager"),
        (("fork", "1", NCCL), [], "error", "same files", "uninstall fork nvidia-nccl-cu13"),
    ],
)
def test_each_problem_comes_with_its_fix(doctor, env, change, requires, severity, words, fix):
    env.install(*change, requires=requires)
    [problem] = doctor(code=int(severity == "error")).json["problems"]
    assert problem["severity"] == severity
    assert words in problem["message"]
    assert fix in problem["fix"]


def test_a_missing_pin(doctor, env):
    next(env.site.glob("nvidia_nccl*")).rename(env.folder / "removed")
    assert "nvidia-nccl-cu13==2.28.3, but it is not installed" in doctor("text", code=1).out


def test_a_copy_on_the_library_path_is_a_note(doctor, env, tmp_path, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{env.site}/nvidia/nccl/lib:{tmp_path}")
    assert doctor().json["problems"] == []
    (tmp_path / "libnccl.so.2").touch()
    [problem] = doctor().json["problems"]
    assert problem["fix"] == f"export LD_LIBRARY_PATH={env.site}/nvidia/nccl/lib"


def test_no_torch(cli, env):
    assert "torch is not installed" in cli("doctor --python-exe", env.python, code=1).out


def test_an_environment_made_by_uv_gets_uv_commands(cli, env):
    with (env.folder / "pyvenv.cfg").open("a") as config:
        config.write("uv = 0.8.0\n")
    env.install("torch", f"{PUBLIC}+xpu", requires=["intel-sycl-rt==2025.2"])
    env.install("intel-sycl-rt", "2025.1")
    shown = cli("doctor --python-exe", env.python, code=1).out
    assert f"uv pip install intel-sycl-rt==2025.2 --python {env.python}" in shown


def test_a_namespace_is_not_a_clash(doctor, env):
    env.install("nvidia-nccl-cu13", "2.28.3", NCCL, "nvidia/__init__.py", "LICENSE")
    env.install("nvidia-other", "1", "nvidia/other/x.py", "nvidia/__init__.py", "LICENSE")
    assert doctor().json["problems"] == []


def test_the_activated_environment_is_examined_when_ours_has_no_torch(
    doctor, cli, env, monkeypatch
):
    monkeypatch.setenv("VIRTUAL_ENV", str(env.folder))
    assert cli("doctor --format json").json["python"] == str(env.python)
    assert cli("locate nccl").out == f"{env.site}/nvidia/nccl\n"


def test_a_fix_names_the_mirror(doctor, cli, env, index, monkeypatch):
    index.add(nightly(ago(1)))
    cli("crawl --probe-budget 0")
    monkeypatch.setenv("CRAWLER_INDEX_URL", "http://me:secret@127.0.0.1:1/mirror/")
    env.install("triton", "3.6.0+gitfff")
    assert "--index-url http://127.0.0.1:1/mirror/ " in doctor("text", code=1).out


def test_a_torch_that_cannot_run_on_the_gpu(cli, env, gpu_tools):
    header = wheels.cuda_header("sm_75", "sm_80")
    env.install("torch", f"{PUBLIC}+cu130", CUDA_HEADER, source=header)
    cli("doctor --python-exe", env.python)
    gpu_tools("echo GTX 1080, 6.1, 580.65.06")
    shown = cli("doctor --python-exe", env.python, code=1).out
    assert "it has no code for GTX 1080 (sm_61)" in shown
    assert "--variant auto" in shown
    assert (
        "needs driver 580"
        in cli("doctor --gpu 8.0 --driver 535 --python-exe", env.python, code=1).out
    )


def test_a_stable_companion_names_its_variant_only_in_its_source(doctor, env):
    env.install(
        "torchaudio", "2.9.0", "torchaudio/version.py", source="__version__ = '2.9.0+cu126'"
    )
    assert "built for cu126" in doctor("text", code=1).out


def test_a_newer_toolkit_does_not_move_the_pins(doctor, env):
    env.install("cuda-toolkit", "13.2.0", requires=['nvidia-nvtx==13.2.0; extra == "nvtx"'])
    metadata = next(env.site.glob("cuda_toolkit*/METADATA"))
    metadata.write_text(f"Requires-Dist: a b c\n{metadata.read_text()}")
    newer, unreadable = doctor().json["problems"]
    assert "cuda-toolkit" in newer["message"]
    assert "was not checked" in unreadable["message"]


def test_a_library_whose_files_are_gone(doctor, cli, env):
    (env.site / NCCL).unlink()
    assert "--force-reinstall" in doctor("text", code=1).out
    cli("locate nccl --python-exe", env.python, code=1)


def test_a_stable_torch_is_not_told_to_become_a_nightly(doctor, env):
    env.install("torch", "2.9.0+cu130")
    [problem] = doctor(code=1).json["problems"]
    assert "install torch torchvision 2.9.0 --variant cu130 " in problem["fix"]


def test_the_registrys_torch_is_judged_by_the_variant_in_its_source(cli, env):
    source = "__version__ = '2.9.1+cu128'\ncuda = '12.8'\n"
    needs = ["pytorch-triton-xpu==3.5.0"]
    env.install("torch", "2.9.1", "torch/version.py", source=source, requires=needs)
    env.install("torchvision", "0.24.1+cu128", requires=["torch==2.9.1+cu128"])
    line = f"doctor --format json --python-exe {env.folder}"
    report = cli(line, code=1).json
    facts = [report["torch"][name] for name in ("release", "channel", "date", "variant")]
    assert facts == ["2.9.1", "stable", None, "cu128"]
    [problem] = report["problems"]
    assert "/whl/ pytorch-triton-xpu==3.5.0" in problem["fix"]
    env.install("torchvision", "0.24.1+cpu", requires=["torch==2.9.1"])
    problems = cli(f"{line} --gpu 8.0 --driver 470", code=1).json["problems"]
    fixes = "\n".join(problem["fix"] for problem in problems)
    assert "torch torchvision 2.9.1 --variant auto --gpu=8.0" in fixes
    assert "torch torchvision 2.9.1 --variant cu128" in fixes
    assert "nightly" not in fixes.replace("torch-nightlies", "")


def dated(back, variant="cu130", base="0.9.0"):
    return f"{base}.dev{ago(back):%Y%m%d}+{variant}"


@pytest.mark.parametrize(
    ("name", "version", "requires", "tags", "severity", "words"),
    [
        ("torchcodec", dated(56), [], TAGS, "error", "55 days apart"),
        ("torchaudio", dated(56), ["torch"], TAGS, "error", "55 days apart"),
        ("newcomer", dated(56), ["torch>=2"], TAGS, "error", "55 days apart"),
        ("torchcodec", dated(2), [], TAGS, "note", "1 day apart"),
        ("torchtune", dated(56, "cpu"), [], "py3-none-any", "note", "55 days apart"),
        ("torchcodec", dated(1, "cu126"), [], TAGS, "error", "built for cu126"),
        ("executorch", dated(1, "cpu"), [], TAGS, "note", "built for cpu"),
        ("executorch", dated(9), ["torch==2.8.0"], TAGS, "error", "pins torch==2.8.0"),
        ("torchaudio", "2.9.0+rocm7.14.0a20261226", [], TAGS, "error", "built by AMD"),
    ],
)
def test_a_companion_of_another_day_or_variant(
    doctor, env, name, version, requires, tags, severity, words
):
    env.install(name, version, requires=requires, tags=tags)
    [problem] = doctor(code=int(severity == "error")).json["problems"]
    assert (problem["severity"], words in problem["message"]) == (severity, True)
    assert f"torchvision {name} --date {ago(1)} --variant cu130" in problem["fix"]


def test_companions_that_install_would_choose_are_sound(doctor, env):
    env.install("torchcodec", dated(1), tags=TAGS)
    env.install("torchaudio", dated(4), requires=["torch>=2.8"], tags=TAGS)
    env.install("executorch", dated(0), requires=[f"torch=={PUBLIC}"], tags=TAGS)
    env.install("torchtitan", dated(1, "cpu"))
    env.install("scipy", f"1.17.0.dev{ago(50):%Y%m%d}", tags=TAGS)
    assert doctor().json["problems"] == []


@pytest.mark.parametrize("stale", ["2.6.0", "2.99.0"])
def test_a_second_dist_info_folder(doctor, env, stale):
    (env.site / "torch/version.py").write_text(f"__version__ = '{PUBLIC}+cu130'")
    (env.site / f"torch-{stale}.dist-info").mkdir()
    report = doctor(code=1).json
    [problem] = report["problems"]
    assert report["torch"]["date"] == str(ago(1))
    assert f"torch-{stale}.dist-info" in problem["message"]
    assert f"torch-{PUBLIC}+cu130.dist-info" in problem["message"]
    subprocess.run(problem["fix"], shell=True, check=True)
    assert doctor().json["problems"] == []


def test_two_records_that_the_files_do_not_decide(doctor, env):
    (env.site / "nvidia_nccl_cu13-2.30.0.dist-info").mkdir()
    [problem] = doctor(code=1).json["problems"]
    assert "--force-reinstall --no-deps nvidia-nccl-cu13==2.28.3" in problem["fix"]


def test_a_torch_whose_files_are_gone(doctor, env):
    shutil.rmtree(env.site / "torch")
    [problem] = doctor(code=1).json["problems"]
    assert "torch has lost 2 files" in problem["message"]
    assert f"install torch torchvision --date {ago(1)}" in problem["fix"]


def test_a_slimmed_torch_is_a_note_and_a_gutted_triton_an_error(doctor, env):
    slimmed = ("torch/include/a.h", "torch/test/a.py")
    env.install("torch", f"{PUBLIC}+cu130", *slimmed, requires=PINS)
    shutil.rmtree(env.site / "torch")
    assert [problem["severity"] for problem in doctor().json["problems"]] == ["note"]
    shutil.rmtree(env.site / "triton")
    assert "(damaged)" in doctor("text", code=1).out


@pytest.mark.parametrize(
    ("version", "installer", "maker"),
    [
        ("2.10.0+rocm7.14.0a20261226", "uv", "AMD"),
        ("2.9.0.dev20250821+rocm7.0.0.lw.git125803b7", "uv", "AMD"),
        ("2.6.0a0+ecf3bae40a.nv25.1", "uv", "NVIDIA"),
        ("2.9.0", "conda", "a conda channel"),
    ],
)
def test_no_fix_replaces_another_makers_build(cli, env, version, installer, maker):
    env.install("torch", version, requires=["triton==3.5.1+rocm7.14.0a20261226", "rocm==7.14.0"])
    env.install("torchvision", "0.25.0", requires=["torch==2.8.0"])
    next(env.site.glob("torch-*/INSTALLER")).write_text(installer)
    report = cli("doctor --format json --python-exe", env.python, code=1).json
    assert (report["torch"]["maker"], report["torch"]["date"]) == (maker, None)
    assert len(report["problems"]) == 3
    assert all(
        p["fix"].startswith(f"# This torch was built by {maker}") for p in report["problems"]
    )


def test_rocms_runtime_does_not_come_from_the_registry(cli, env):
    env.install("torch", f"{PUBLIC}+rocm7.14", requires=["rocm[libraries]==7.14.*"])
    [problem] = cli("doctor --format json --python-exe", env.python, code=1).json["problems"]
    assert problem["fix"].startswith(f"torch-nightlies install torch --date {ago(1)}")


def test_a_fix_runs_with_no_pip_there_and_no_uv_on_the_path(doctor, env, monkeypatch):
    monkeypatch.setenv("PATH", os.environ["PATH"].split(os.pathsep)[0])
    env.install("xformers", "1", requires=["torch==2.8.0"])
    [problem] = doctor(code=1).json["problems"]
    subprocess.run(problem["fix"], shell=True, check=True)
    assert doctor().json["problems"] == []


def test_a_fix_uses_the_environments_own_pip(doctor, env):
    env.install("pip", "25.0")
    env.install("xformers", "1", requires=["torch==2.8.0"])
    assert f"{env.python} -m pip uninstall -y xformers" in doctor("text", code=1).out


@pytest.mark.parametrize(
    ("gpu", "libcuda", "code", "words"),
    [
        ("A100, 8.0", "580.65.06", 0, "note: Cannot tell"),
        ("A100, 8.0", "570.86.10", 1, "needs driver 580"),
        ("V100, 7.0", "580.65.06", 1, "no code for V100"),
        ("NVIDIA GeForce RTX 3090, 8.6", "580.65.06", 1, "needs driver 580"),
    ],
)
def test_a_compat_libcuda(cli, env, gpu_tools, tmp_path, monkeypatch, gpu, libcuda, code, words):
    env.install("torch", f"{PUBLIC}+cu130", CUDA_HEADER, source=wheels.cuda_header("sm_80"))
    gpu_tools(f"echo {gpu}, 535.104.05")
    (tmp_path / f"libcuda.so.{libcuda}").touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert words in cli("doctor --python-exe", env.python, code=code).out


def test_the_fix_for_a_left_behind_companion_mends_it(cli, index, env):
    for back in (2, 30):
        index.add(
            nightly(ago(back), tags=HERE), nightly(ago(back), "torchcodec", "0.9.0", tags=HERE)
        )
    env.install("torch", dated(2, base="2.9.0"), tags=HERE)
    env.install("torchcodec", dated(30), tags=HERE)
    [problem] = cli("doctor --format json --python-exe", env.python, code=1).json["problems"]
    _, command, *arguments = shlex.split(problem["fix"])
    with registry():
        cli(command, *arguments)
    assert cli("doctor --format json --python-exe", env.python).json["problems"] == []
