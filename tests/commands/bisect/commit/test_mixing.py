"""Mixed builds of real, tiny wheels, with a real installer and real git."""

import json
from contextlib import ExitStack
from pathlib import Path

import pytest

from crawler.commands.bisect.search import UntestableError
from tests.support.bisecting import TAGS, torch
from tests.support.days import ago
from tests.support.installers import registry
from tests.support.mixing import commit_trees, mixing_testbed
from tests.support.wheels import nightly, parts, wheel

OLD, NEW = str(ago(3)), str(ago(2))
TREES = [
    {"torch/__init__.py": b"", "torch/f.py": b"f = 0", "torch/old/__init__.py": b""},
    {"torch/__init__.py": b"", "torch/f.py": b"f = 1", "aten/a.cpp": b"1"},
    {"torch/__init__.py": b"", "torch/f.py": b"f = 2", "aten/a.cpp": b"2"},
]
# It notes what it sees, and then runs what the test has put in `also.py`.
SHOW = """
import importlib.metadata as m, importlib.util as u, json, os, pathlib, torch.f, torch._C
site = pathlib.Path(torch.__file__).parents[1]
cache = pathlib.Path(os.environ["TORCHINDUCTOR_CACHE_DIR"])
pathlib.Path("seen").write_text(json.dumps({
    "python": torch.f.f,
    "binaries": torch._C.built,
    "old": bool(u.find_spec("torch.old")),
    "libraries": sorted(p.read_text() for p in site.glob("**/library.txt")),
    "installed": sorted(f"{one.name} {one.version}" for one in m.distributions()),
    "has_nvidia": (site / "nvidia/__init__.py").exists(),
    "left": [p.name for p in (*cache.iterdir(), *site.glob("left*"))],
}))
if os.path.exists("also.py"):
    exec(open("also.py").read())
"""


def library(name, version, folder):
    members = {f"{folder}/library.txt": f"{name} {version}"}
    members |= {"nvidia/__init__.py": ""} if "nvidia" in name else {}
    path = f"{name}-{version}-{TAGS}.whl"
    return path, wheel(path, members=members)


@pytest.fixture
def public():
    with registry() as server:
        yield server


@pytest.fixture
def commits(cli, index, public, tmp_path):
    """Two nightlies, which differ in triton's name and NCCL's version, and a release."""
    hashes = commit_trees(tmp_path / "pytorch", TREES)
    pins = {0: {"pytorch_triton": 1, "nvidia_nccl": 1}, 2: {"triton": 2, "nvidia_nccl": 2}}
    release = f"stable/cpu/torch-2.8.0+cpu-{TAGS}.whl"
    for path, place in ((torch(3), 0), (torch(2), 2), (release, 1)):
        members = {name: data for name, data in TREES[place].items() if name.startswith("torch/")}
        members["torch/version.py"] = f"git_version = '{hashes[place]}'"
        members |= {"torch/_C.py": f"built = {place}", "torch/lib/libtorch.so": "native"}
        pinned = {**pins[place], "nvidia_cublas": 1} if place in pins else {}
        requires = [f"{name.replace('_', '-')}=={version}" for name, version in pinned.items()]
        index.add(path, requires=requires, content=wheel(path, requires, members))
        for name, version in pinned.items():
            folder = "triton" if "triton" in name else name.replace("_", "/")
            file, content = library(name, version, folder)
            index.add(file, content=content)
            public.add(file, content=content)
    Path("show.py").write_text(SHOW)
    cli("crawl --probe-budget 0")
    return hashes


@pytest.fixture
def make_testbed(tmp_path, commits):
    def make(command=("python", "show.py"), **options):
        return mixing_testbed(tmp_path / "work", tmp_path / "pytorch", command, **options)[0]

    return make


def seen(run_once, *fields):
    assert run_once().code == 0
    return [json.loads(Path("seen").read_text())[field] for field in fields]


def look(testbed, build, *fields):
    with testbed.prepare(build) as run_once:
        return seen(run_once, *fields)


def installs():
    return len(list(Path("work/scratch").glob("original-*")))


def test_any_commit_runs_on_any_binaries_which_are_installed_once(make_testbed, commits, index):
    testbed = make_testbed()
    assert testbed.mix(OLD, commits[1]) == f"{OLD}+{commits[1][:8]}"
    assert testbed.mix(OLD) == OLD
    for build, built in ((OLD, 0), (NEW, 2), ("2.8.0", 1)):
        assert testbed.built_commit(build) == commits[built]
        downloads = len(index.asked("GET", ".whl"))
        for place in (0, 2, 1):
            found = look(testbed, testbed.mix(build, commits[place]), "binaries", "python", "old")
            assert found == [built, place, place == 0]
        assert len(index.asked("GET", ".whl")) == downloads


@pytest.mark.parametrize("installer", ["uv", "pip"])
def test_mixes_side_by_side_each_have_their_own_scripts(make_testbed, commits, installer):
    path = Path(f"tool-1-{TAGS}.whl")
    members = {
        "tool.py": "def main():\n    exec(open('show.py').read(), {})",
        "tool-1.dist-info/entry_points.txt": "[console_scripts]\ntool = tool:main",
    }
    path.write_bytes(wheel(path.name, members=members))
    testbed = make_testbed(["tool"], more=[f"./{path}"], installer=installer)
    with ExitStack() as stack:
        ready = [stack.enter_context(testbed.prepare(testbed.mix(OLD, one))) for one in commits]
        assert [seen(run_once, "python") for run_once in reversed(ready)] == [[2], [1], [0]]
    assert installs() == 1


def test_what_a_run_leaves_does_not_reach_the_next(make_testbed, commits):
    testbed = make_testbed()
    Path("also.py").write_text(
        "(cache / 'kernel').touch(); (site / 'leftover.py').touch()\n"
        "(site / 'torch/_C.py').write_text('built = 9')\n"
    )
    for commit in commits:
        assert look(testbed, testbed.mix(OLD, commit), "left", "binaries") == [[], 0]
    # This one goes through a hard link, to the original and to the installer's cache.
    Path("also.py").write_text("(site / 'triton/library.txt').write_text('edited in place')")
    first, second = (look(testbed, testbed.mix(OLD, one), "libraries") for one in commits[:2])
    assert first == second
    assert installs() == 1


def test_setup_sees_each_commit_and_a_timeout_holds(make_testbed, commits):
    setup = "python -c 'import torch.f; print(torch.f.f); assert torch.f.f < 2' >> set-up"
    testbed = make_testbed(["sleep", "60"], setup=setup, timeout=0.1)
    for commit in commits[:2]:
        with testbed.prepare(testbed.mix(OLD, commit)) as run_once:
            assert run_once().code is None
    with pytest.raises(UntestableError, match="setup command failed"):
        look(testbed, testbed.mix(OLD, commits[2]))
    assert Path("set-up").read_text().split() == ["0", "1", "2"]


def test_one_library_is_swapped_alone_and_back(make_testbed):
    testbed = make_testbed()
    assert testbed.differing_pins(OLD, NEW) == ["triton", "nvidia-nccl"]
    for binaries, swap, nccl, triton in (
        (OLD, {"triton": NEW}, 1, "triton 2"),
        (OLD, {"nvidia-nccl": NEW}, 2, "pytorch_triton 1"),
        (OLD, {}, 1, "pytorch_triton 1"),
        (NEW, {"triton": OLD}, 2, "pytorch_triton 1"),
        (OLD, {"nvidia-nccl": "2.8.0"}, None, "pytorch_triton 1"),
    ):
        mix = testbed.mix(binaries, swap=swap)
        files, installed, has_nvidia = look(testbed, mix, "libraries", "installed", "has_nvidia")
        expected = ["nvidia_cublas 1", *([f"nvidia_nccl {nccl}"] if nccl else []), triton]
        assert files == [one for one in installed if "nvidia" in one or "triton" in one] == expected
        assert has_nvidia


def test_a_companion_is_swapped_alone(make_testbed, cli, index):
    paths = [nightly(day, "torchvision", "0.24.0", "cpu", TAGS) for day in (OLD, NEW)]
    for path, back in zip(paths, (3, 2), strict=True):
        index.add(path, requires=[f"torch=={parts(torch(back))[1].partition('+')[0]}"])
    cli("crawl --probe-budget 0")
    testbed = make_testbed(more=["torchvision"])
    assert "torchvision" in testbed.differing_pins(OLD, NEW)
    mix = testbed.mix(OLD, swap={"torchvision": NEW})
    binaries, installed = look(testbed, mix, "binaries", "installed")
    assert binaries == 0
    assert [one for one in installed if "vision" in one] == [f"torchvision {parts(paths[1])[1]}"]


def test_a_setup_that_undoes_a_swap_makes_it_untestable(make_testbed):
    path, content = library("nvidia_nccl", 1, "nvidia/nccl")
    Path(path).write_bytes(content)
    testbed = make_testbed(setup=f"pip install -q --no-deps ./{path}")
    with pytest.raises(UntestableError, match="nvidia-nccl is 1, not 2"):
        look(testbed, testbed.mix(OLD, swap={"nvidia-nccl": NEW}))


def test_a_wheel_without_a_commit_or_that_does_not_install(make_testbed, commits, index):
    index.files[torch(3)].content = wheel(torch(3), members={"torch/__init__.py": ""})
    index.files[torch(2)].content = b"not a wheel"
    testbed = make_testbed()
    for build, reason in ((OLD, "does not name its commit"), (NEW, "did not download or install")):
        with pytest.raises(UntestableError, match=reason):
            look(testbed, testbed.mix(build, commits[1]))
    assert installs() == 1


@pytest.mark.parametrize("measure", ["time", "memory", "output"])
def test_mixes_are_measured_side_by_side_and_quietly(make_testbed, commits, capfd, measure):
    Path("also.py").write_text(
        "import sys, time; n = torch.f.f; (cache / 'kernel').touch()\n"
        "held = b'x' * n * 20_000_000; time.sleep(n / 4)\n"
        "print('noisy', ['990 us.', '', '1.5ms'][n], flush=True); print(77, file=sys.stderr)"
    )
    testbed = make_testbed(measure=measure)
    names = [testbed.mix(OLD, commits[place]) for place in (0, 2, 1)]
    with ExitStack() as stack:
        runs = [stack.enter_context(testbed.prepare(name)) for name in names]
        small, large, silent = (run_once() for run_once in runs)
        assert seen(runs[0], "left") == [["kernel"]]
    if measure == "time":
        assert large.value == large.seconds > 0.5
    elif measure == "memory":
        assert large.value - small.value == pytest.approx(40e6, abs=5e6)
    else:
        assert (small.value, large.value, silent.value) == (990, pytest.approx(1500), None)
        assert str(silent) == "it printed no number on standard output"
    assert "noisy 1.5ms" not in "".join(capfd.readouterr())
    (log,) = Path("work").glob(f"**/{names[1]}.log")
    assert {"noisy 1.5ms", "77"} <= set(log.read_text().splitlines())
