"""Windows' own Python, under Wine: `make test-wine`. It needs wine64 and micromamba."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support.days import ago
from tests.support.wheels import nightly, wheel

pytestmark = pytest.mark.wine
ROOT = Path(__file__).parent.parent
HOME = ROOT / ".wine"
PYTHON = HOME / "python/python.exe"
WINE = os.environ.get("WINE", "/usr/lib/wine/wine64")
TAGS = "cp311-cp311-win_amd64"
STAMP = "import torch; day = torch.__version__.partition('dev')[2][:8]"


@pytest.fixture(scope="session")
def windows_python():
    """Session-wide, so that it is fetched before the tests are cut off from the network."""
    if (HOME / "ready").exists():
        return
    # Python 3.12 crashes in platform.machine() under Wine 8.
    create = "micromamba create -qy --platform win-64 -c conda-forge python=3.11 pip -p"
    subprocess.run([*create.split(), PYTHON.parent], check=True)
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    install = "-m pip install -q --platform win_amd64 --python-version 3.11 --only-binary :all:"
    site = PYTHON.parent / "Lib/site-packages"
    subprocess.run([sys.executable, *install.split(), "--target", site, *needs], check=True)
    (site / "crawler.pth").write_text(on_windows(ROOT))
    (HOME / "ready").touch()


def on_windows(path):
    return "Z:" + str(path).replace("/", "\\")


@pytest.fixture
def python(windows_python, index, tmp_path, monkeypatch):
    index.add(*(nightly(ago(back), variant="cpu", tags=TAGS) for back in (3, 4, 5)))
    for name, value in {
        "WINEPREFIX": HOME / "prefix",
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree,mshtml=;winedbg.exe=d",
        "CRAWLER_DB": on_windows(tmp_path / "catalog.db"),
        "XDG_CACHE_HOME": on_windows(tmp_path / "a cache"),
        "PIP_CONFIG_FILE": "nul",
    }.items():
        monkeypatch.setenv(name, str(value))

    def run(*arguments, code=0):
        done = subprocess.run([WINE, PYTHON, *arguments], input="", capture_output=True, text=True)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout

    return run


def test_run_takes_the_private_python_and_keeps_arguments_whole(python):
    run = ("-m", "crawler", "run", "torch", str(ago(4)), "--variant", "cpu", "--", "python", "-c")
    odd = ["a b", 'say "hi"', "x<1&y", "back\\"]
    shown = python(
        *run, f"{STAMP}; import sys, json; print(json.dumps([day, *sys.argv[1:]]))", *odd
    )
    assert json.loads(shown) == [f"{ago(4):%Y%m%d}", *odd]
    python(*run, "raise SystemExit(7)", code=7)
    assert len(json.loads(python("-m", "crawler", "cache", "--format", "json"))) == 1
    assert json.loads(python("-m", "crawler", "cache", "clear", "--format", "json")) == []


def test_install_and_the_quoting_of_doctors_fix(python):
    python("-m", "venv", "my env")
    report = python("-m", "crawler", "doctor", "--python-exe", "my env", "--format", "json", code=1)
    [problem] = json.loads(report)["problems"]
    assert problem["fix"].endswith('\\my env\\Scripts\\python.exe"')
    shown = python("-m", "crawler", "install", "torch", str(ago(4)), "--python-exe", "my env")
    assert "No problems found" in shown
    assert Path("my env/Lib/site-packages/torch/version.py").exists()


def test_bisect_with_a_setup_and_a_hang_whose_children_end(python):
    Path("ext-1-py3-none-any.whl").write_bytes(wheel("ext-1-py3-none-any.whl"))
    Path("child.py").write_text("import time\nheld = open('held', 'w')\ntime.sleep(120)\n")
    Path("check.py").write_text(
        f"{STAMP}\nimport ext, subprocess, sys\n"
        f"if day == '{ago(3):%Y%m%d}':\n    subprocess.run([sys.executable, 'child.py'])\n"
    )
    line = (
        f"-m crawler bisect --good {ago(5)} --bad {ago(3)} --variant cpu --timeout 8 --format json"
    )
    setup = 'pip install "ext-1-py3-none-any.whl" && echo built'
    report = json.loads(python(*line.split(), "--setup", setup, "--", "python", "check.py"))
    assert (report["last_good"], report["first_bad"]) == (str(ago(4)), str(ago(3)))
    python("-c", "import os; os.remove('held')")  # Windows refuses while a process has it open.
