"""What the words and texts that name a release mean."""

import re
from pathlib import Path
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version

from crawler.model import log
from crawler.model.builds import Release
from crawler.model.errors import InputError
from crawler.model.selectors import parse_release
from crawler.model.settings import Settings
from crawler.request.arguments import RawArguments, parse_request

TAGS = "cp312-cp312-manylinux_2_28_x86_64"
HOST = "https://mirror.example/whl"
NIGHTLY = "torch==2.10.0.dev20251101"
BOTH = "torch==2.9.1 torchvision==0.24.1"


@pytest.fixture
def parse(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def parse(words="", text=None, **options):
        if text is not None:
            Path("text.txt").write_text(text)
            options["files"] = ["text.txt"]
        raw = RawArguments(words.split(), **{"platform": "linux_x86_64", **options})
        return parse_request(Settings(str(tmp_path / "catalog.db")), raw)

    return parse


def meaning(request):
    selection = request.selection
    words = (selection.channel, selection.first_package, selection.release, *selection.variants)
    return " ".join(filter(None, words))


def pins(request):
    return " ".join(map(str, request.selection.constraints))


@pytest.mark.parametrize(
    ("words", "channel", "expected"),
    [
        *((word, None, "stable torch 2.9.1") for word in ("2.9.1", "v2.9.1", "'V2.9.1'")),
        *((f"torch{sign}2.9.1", None, "stable torch 2.9.1") for sign in ("==", "=", "===", "-")),
        ("torch[opt-einsum]==2.9.1", None, "stable torch 2.9.1"),
        ("torch==2.9.1+cu128", None, "stable torch 2.9.1 cu128"),
        ("2.9.1+rocm6.4", None, "stable torch 2.9.1 rocm6.4"),
        ("2.9", None, "stable torch 2.9.0"),
        ("2.10", None, "stable torch 2.10.0"),
        ("torch==2.9 2.9.0", "Stable", "stable torch 2.9.0"),
        ("1.0.1.post2", None, "stable torch 1.0.1.post2"),
        ("torch==1.0.1.post2", None, "stable torch 1.0.1.post2"),
        ("torchvision 2.9.1", None, "stable torch 2.9.1"),
        ("torchvision==0.24.1", None, "stable torchvision 0.24.1"),
        ("torch torchvision==0.24.1+cpu", None, "stable torchvision 0.24.1 cpu"),
        ("torchvision==0.24.1 2.9.1", None, "stable torch 2.9.1"),
        ("torchcodec==0.5", None, "stable torchcodec 0.5"),
        (f"torch-2.9.1+cu128-{TAGS}.whl", None, "stable torch 2.9.1 cu128"),
        (f"torch-2.9.1+cu128-{TAGS}.whl", "test", "test torch 2.9.1 cu128"),
        (f"{HOST}/cu128/torch-2.9.1%2Bcu128-{TAGS}.whl#sha256=0", None, "stable torch 2.9.1 cu128"),
        (f"{HOST}/cu124/torch-2.5.1-{TAGS}.whl", None, "stable torch 2.5.1 cu124"),
        (f"{HOST}/test/cpu/torch-2.10.0%2Bcpu-{TAGS}.whl", None, "test torch 2.10.0 cpu"),
        *((word, None, "test torch 2.10.0") for word in ("2.10.0rc1", "v2.10.0-rc1", "2.10.0rc")),
        ("torch==2.10.0rc3+cu130", None, "test torch 2.10.0 cu130"),
        ("2.10.0rc torchvision>=0.25", None, "test torch 2.10.0"),
        ("2.10.0", "test", "test torch 2.10.0"),
        ("latest", "stable", "stable torch"),
        ("latest", "test", "test torch"),
        ("torch==2.9.*", "stable", "stable torch"),
        ("torch<2.9", None, "nightly torch"),
        ("nvidia-nccl-cu12==2.27.5", None, "nightly nvidia-nccl-cu12"),
    ],
)
def test_words(parse, words, channel, expected):
    assert meaning(parse(words, channel=channel)) == expected


@pytest.mark.parametrize("word", ["2.9.0.dev", "2.9.dev", "torch==2.9.0.dev", "torch==2.9.*"])
def test_a_base_version_is_a_day(parse, word):
    request = parse(word)
    assert (meaning(request), request.raw.date) == ("nightly torch", word)


@pytest.mark.parametrize("option", ["date", "start", "end"])
def test_the_options_for_days_take_a_release_as_one(parse, option):
    assert meaning(parse(**{option: "2.9"})) == "nightly torch"


@pytest.mark.parametrize("word", ["torch==2.9.*", "2.9.*"])
def test_a_range_limits_a_channel(parse, word):
    assert pins(parse(word, channel="stable")) == "torch==2.9.*"


@pytest.mark.parametrize(
    ("word", "is_noted"),
    [("torch==2.9.*", True), ("torch>=2.9,<2.10", True), ("torch>=2.9.0.dev0", False)],
)
def test_a_range_that_pip_would_take_for_releases_is_said_to_limit_nightlies(cli, word, is_noted):
    assert ("add --channel stable" in cli(f"query {word}", code=3).err) == is_noted


@pytest.mark.parametrize("word", ["2.10.0rc2", "torch==2.10.0rc2"])
def test_a_candidates_number_cannot_be_chosen(parse, word):
    with log.recorded(hold=True) as notes:
        parse(word)
    assert ["number cannot be chosen" in note for note in notes] == [True]


@given(st.tuples(*[st.integers(0, 30)] * 3), st.sampled_from(["", "rc1", "-rc12", ".post2"]))
def test_a_word_is_the_release_that_packaging_reads(numbers, suffix):
    word = f"v{'.'.join(map(str, numbers))}{suffix}"
    version = Version(word)
    expected = Release(version.base_version, "test") if version.pre else Release(str(version))
    assert parse_release(word) == parse_release(str(expected)) == expected


@pytest.mark.parametrize(
    ("words", "options", "names"),
    [
        ("2.9.1 2025-11-01", {}, ("2.9.1", "2025-11-01")),
        ("2.9.1 2.9.0.dev", {}, ("2.9.1", "2.9.0.dev")),
        ("2.9.1 2.8", {}, ("2.9.1", "2.8.0")),
        ("2.9.1 torch==2.8.0", {}, ("2.9.1", "2.8.0")),
        ("2.10.0 2.10.0rc1", {}, ("2.10.0 ", "2.10.0rc")),
        (f"2.9.1 {NIGHTLY}", {}, ("2.9.1", NIGHTLY)),
        (f"torchvision==0.24.1 {NIGHTLY}", {}, ("0.24.1", NIGHTLY)),
        ("2.9.1", {"text": NIGHTLY}, ("2.9.1", NIGHTLY)),
        (NIGHTLY, {"channel": "stable"}, ("--channel stable", NIGHTLY)),
        ("2.9.1 latest", {}, ("2.9.1", "latest")),
        ("2.9.1", {"channel": "nightly"}, ("2.9.1", "--channel nightly")),
        ("", {"text": BOTH, "channel": "nightly"}, ("2.9.1", "--channel nightly")),
        ("2.10.0rc1", {"channel": "stable"}, ("test", "stable")),
        (f"{HOST}/cpu/torch-2.9.1-{TAGS}.whl", {"channel": "test"}, ("test", "stable")),
        ("2.9.1", {"last": 3}, ("2.9.1", "--last")),
        ("", {"start": "2025-11-01", "channel": "test"}, ("--channel test", "--from")),
        ("2.9.1", {"as_of_day": True}, ("2.9.1", "--as-of-day")),
        ("2.9.1+cu128", {"variant": "cpu"}, ("cu128", "cpu")),
        ("torch==2.9.1+cu128", {"variant": "cpu"}, ("cu128", "cpu")),
        (f"{HOST}/nightly/torchdata-0.7.1-py3-none-any.whl", {}, ("is not a package",)),
        ("", {"channel": "beta"}, ("beta", "stable")),
        ("", {"text": "torch==2.9.1\ntorch==2.8.0"}, ("2.9.1", "2.8.0")),
        ("", {"text": "torch==2.9.0+rocmsdk20251116\ntorchvision==0.24.0"}, ("AMD",)),
        ("", {"text": "PyTorch version: 2.6.0+nv25.01\n[pip3] torch==2.6.0"}, ("NVIDIA",)),
    ],
)
def test_a_contradiction_names_both_sides(parse, words, options, names):
    with pytest.raises(InputError) as raised:
        parse(words, **options)
    assert all(name in str(raised.value) for name in names)


FREEZE = "lion-pytorch==0.2.3\ntorch==2.9.1\ntorchao==0.14.1\ntorchvision==0.24.1\ntriton==3.5.1\n"
RUNTIME = "nvidia-cuda-runtime-cu12==12.8.90\n"
REPORT = """\
PyTorch version: 2.9.1
CUDA used to build PyTorch: {}
ROCM used to build PyTorch: N/A
Python version: 3.12.3 (main)
CUDA runtime version: 12.4.131
[pip3] torch==2.9.1
[pip3] torchvision==0.24.1
[conda] torch                     2.5.1                    pypi_0    pypi
[conda] torchvision               0.20.1                   pypi_0    pypi
"""
POETRY = """\
[[package]]
name = "accelerate"
version = "1.2.0"
[package.dependencies]
torch = ">=1.10.0"
[package.extras]
old = ["torch (==1.13.1)"]
[[package]]
name = "torch"
version = "2.9.1"
[[package]]
name = "torchvision"
version = "0.24.1"
"""
TEXTS = {
    "freeze": (FREEZE, ""),
    "freeze with libraries": (f"{RUNTIME}nvidia-cuda-nvrtc-cu12==12.8.93\n{FREEZE}", "cu128"),
    "CUDA 13": (f"nvidia-cuda-runtime==13.0.96\n{FREEZE}", "cu130"),
    "libraries of two CUDAs": (f"{RUNTIME}nvidia-cuda-runtime==13.0.96\n{FREEZE}", ""),
    "libraries with their own numbers": (f"nvidia-cublas-cu12==12.8.4.1\n{FREEZE}", ""),
    "local version": (f"{RUNTIME}torch==2.9.1+cpu\ntorchvision==0.24.1+cpu", "cpu"),
    "a nightly's triton": (f"pytorch-triton==3.1.0+cf34004b8a\n{FREEZE}", ""),
    "a nightly in a comment": (f"# {NIGHTLY}\n{FREEZE}", ""),
    "index": (f"--extra-index-url {HOST}/cu126\n{RUNTIME}{FREEZE}", "cu126"),
    "markers": (f'{FREEZE}torch==2.2.2 ; sys_platform == "darwin"', ""),
    "report": (REPORT.format("12.6"), "cu126"),
    "report of a CPU build": (REPORT.format("None"), "cpu"),
    "pip list": ("Package Version\n------- ---\ntorch       2.9.1\ntorchvision 0.24.1", ""),
    "conda list": (
        "# Name  Version  Build\npytorch  2.9.1  py3.12_cuda12.4_cudnn9.1.0_0  pytorch\n"
        "pytorch-cuda  12.4  hc786d27_7  pytorch\ntorchvision  0.24.1  py312_cu124  pytorch",
        "cu124",
    ),
    "environment.yml": ("dependencies:\n  - pytorch=2.9.1\n  - torchvision=0.24.1", ""),
    "Dockerfile": (f"FROM python:3.12\nRUN pip install {BOTH} \\\n -i {HOST}/xpu", "xpu"),
    "poetry.lock": (POETRY, ""),
    "uv.lock": (
        f'{POETRY}wheels = [\n{{ url = "{HOST}/cu128/torch-2.9.1%2Bcu128-{TAGS}.whl" }},\n'
        f'{{ url = "{HOST}/cpu/torch-2.9.1-cp312-none-macosx_11_0_arm64.whl" }}]',
        "cu128",
    ),
    "pip's log": (
        "Found existing installation: torch 2.8.0\nUninstalling torch-2.8.0:\n"
        "Successfully installed torch-2.9.1 torchvision-0.24.1",
        "",
    ),
}


@pytest.mark.parametrize(("text", "variant"), TEXTS.values(), ids=TEXTS)
def test_texts(parse, text, variant):
    request = parse(text=text)
    assert meaning(request) == f"stable torch 2.9.1 {variant}".strip()
    assert sorted(pins(request).split()) == BOTH.split()
    assert request.selection.packages == ("torch", "torchvision")


@pytest.mark.parametrize(
    ("words", "text", "options", "expected", "constraints"),
    [
        ("", f"{NIGHTLY}\ntorchvision==0.24.1", {}, "nightly torch", NIGHTLY),
        ("2025-11-01", FREEZE, {}, "nightly torch", ""),
        ("latest", FREEZE, {}, "nightly torch", ""),
        ("latest", FREEZE, {"channel": "stable"}, "stable torch", ""),
        (NIGHTLY, FREEZE, {}, "nightly torch", NIGHTLY),
        ("2.8", RUNTIME + FREEZE, {}, "stable torch 2.8.0", ""),
        ("2.9.1", RUNTIME + FREEZE, {}, "stable torch 2.9.1 cu128", BOTH),
        ("", RUNTIME + FREEZE, {"variant": "cpu"}, "stable torch 2.9.1 cpu", BOTH),
        ("", RUNTIME + FREEZE, {"platform": "macos"}, "stable torch 2.9.1", BOTH),
        ("", f"-i {HOST}/test/cpu\n{FREEZE}", {}, "test torch 2.9.1 cpu", BOTH),
        ("", "torch<2.9\nnumpy<2", {"channel": "stable"}, "stable torch", "torch<2.9"),
        ("", "torch\ntorchvision==0.24.1", {}, "stable torchvision 0.24.1", "torchvision==0.24.1"),
    ],
)
def test_arguments_overrule_a_files_release(parse, words, text, options, expected, constraints):
    request = parse(words, text, **options)
    assert (meaning(request), pins(request)) == (expected, constraints)


@pytest.mark.parametrize(
    ("platform", "expected"), [("linux_x86_64", "2.9.1 cu128"), ("macos_x86_64", "2.2.2 cpu")]
)
def test_a_lock_file_gives_the_targets_own_version(parse, platform, expected):
    lock = "".join(
        f'[[package]]\nname = "torch"\nversion = "{version}"\n'
        f'wheels = [{{ url = "{HOST}/{variant}/torch-{version}-{tags}.whl" }}]\n'
        for version, variant, tags in (
            ("2.2.2", "cpu", "cp312-none-macosx_10_9_x86_64"),
            ("2.9.1+cu128", "cu128", TAGS),
        )
    )
    assert meaning(parse(text=lock, platform=platform)) == f"stable torch {expected}"


def test_a_conflict_keeps_its_torch(parse):
    error = """\
ERROR: Cannot install torch==2.9.1 and torchvision==0.23.0 because these package versions have
conflicting dependencies.
The conflict is caused by:
    The user requested torch==2.9.1
    torchvision 0.23.0 depends on torch==2.8.0
"""
    request = parse(text=error)
    assert (meaning(request), pins(request)) == ("stable torch 2.9.1", "torch==2.9.1 torchvision")


@pytest.mark.parametrize(
    ("words", "advice"), [("2.9.1.dev", "write 2.9.0.dev"), ("--date 2.10.0rc1", "has no day")]
)
def test_a_version_that_names_no_day_is_explained(cli, words, advice):
    assert advice in cli(f"query {words}", code=2).err


def test_included_files_count(parse):
    Path("constraints.txt").write_text("torch==2.9.1\ntorchaudio==2.9.1\ntorchvision==0.24.1")
    assert pins(parse(text="-c constraints.txt\ntorchvision")) == BOTH


def test_pin_revive_and_import_leave_releases_alone(cli, index):
    text = f"--extra-index-url {HOST}/cpu\ntorch==2.9.1+cpu\ntorchvision==0.24.1\n"
    Path("requirements.txt").write_text(text)
    cli("pin")
    cli("pin --check")
    assert "2.9.0.dev" in cli("revive 2.9 -- true", code=125).err
    cli("import requirements.txt", code=None)
    assert Path("requirements.txt").read_text() == text
    assert not index.seen
    assert cli("query --channel stable", code=None).out == ""


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("torch==2.9.1+cpu", ["/whl/cpu/torch-2.9.1+cpu"]),
        (
            "2.9 torchvision --variant cpu",
            ["/whl/cpu/torch-2.9.0+", "/whl/cpu/torchvision-0.24.0+"],
        ),
        ("torchvision==0.24.1+cpu", ["/whl/cpu/torch-2.9.1+", "/whl/cpu/torchvision-0.24.1+"]),
        ("torch 2.10.0rc1 --variant cpu", ["/whl/test/cpu/torch-2.10.0+"]),
        ("torch --channel stable --variant cpu", ["/whl/cpu/torch-2.9.1+"]),
        ("torch==2.8.* --channel stable --variant cpu", ["/whl/cpu/torch-2.8.0+"]),
        ("-r freeze.txt --gpu none", ["/whl/cpu/torch-2.9.1+", "/whl/cpu/torchvision-0.24.1+"]),
    ],
)
def test_the_named_release_is_resolved(cli, released, words, expected):
    Path("freeze.txt").write_text(FREEZE)
    urls = re.findall(r"@ (\S+)", unquote(cli(f"resolve {words} --online").out))
    assert len(urls) == len(expected)
    assert all(any(part in url for url in urls) for part in expected)
