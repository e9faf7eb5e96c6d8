"""Laying commits' files over a wheel's, with real git and real hard links."""

import hashlib
import os
import py_compile
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.commands.bisect.commit.overlay import is_built, kind_of, overlaid
from crawler.commands.bisect.commit.working_copy import Content, WorkingCopy, files_in
from crawler.commands.bisect.search import UntestableError
from crawler.model.commits import FileChange
from crawler.repository.source import open_source
from tests.support.mixing import commit_trees

KINDS = {
    "python": """
        torch/nn/functional.py torch/_dynamo/graph_break_registry.json torch/_inductor/script.ld
        torch/_inductor/kernel/templates/triton_mm.py.jinja torch/_export/serde/schema.yaml
        torch/_inductor/codegen/aoti_runtime/interface.cpp torch/library.py functorch/dim/_wrap.py
        torch/testing/_internal/common_utils.py torch/utils/benchmark/utils/timeit_template.cpp
        torchgen/model.py""",
    "native": """
        aten/src/ATen/native/native_functions.yaml aten/src/ATen/native/cuda/Loss.cu c10/Device.h
        torch/csrc/autograd/engine.cpp torch/csrc/jit/tensorexpr/codegen_external.py torch/library.h
        torch/lib/libshm/core.cpp torch/headeronly/macros/Macros.h torch/nativert/ModelRunner.cpp
        torch/CMakeLists.txt tools/autograd/derivatives.yaml tools/autograd/gen_autograd.py setup.py
        third_party/fbgemm cmake/Dependencies.cmake CMakeLists.txt caffe2/serialize/crc.cc
        functorch/csrc/dim/dim.cpp .ci/manywheel/build_cuda.sh .gitmodules some/new/folder.txt""",
    "pin": """
        .ci/docker/ci_commit_pins/triton.txt .ci/docker/ci_commit_pins/triton-xpu.txt
        .ci/docker/ci_commit_pins/nccl-cu12.txt .ci/docker/ci_commit_pins/nccl.txt
        .ci/docker/triton_version.txt .github/scripts/generate_binary_build_matrix.py""",
    "other": """
        test/test_nn.py test/cpp/api/any.cpp docs/source/conf.py benchmarks/run.py README.md
        torch/_C/__init__.pyi.in torch/jit/_script.pyi torch/fx/README.md .github/workflows/pull.yml
        .ci/pytorch/test.sh .ci/docker/ci_commit_pins/timm.txt aten/src/ATen/test/basic.cpp
        c10/cuda/test/x.cpp tools/linter/adapters/ruff_linter.py .lintrunner.toml CODEOWNERS""",
}


def blob(data):
    return data and hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest()


def change(path, old=b"old\n", new=b"new\n", mode="100644"):
    return FileChange(path, blob(old), blob(new), "100644", mode)


def write(root, tree):
    for name, data in tree.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)
    return root


def read(root):
    files = (path for path in root.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in files}


def lay(tmp_path, wheel, *changes):
    """Return what differs from the wheel, with None for a deleted file."""
    write(tmp_path / "venv/site", {"torch/__init__.py": b"", **wheel})
    files = files_in(tmp_path / "venv")
    after = overlaid(files, "site", changes, lambda blobs: dict.fromkeys(blobs, b"new\n"))
    differing = (name for name in {*files, *after} if files.get(name) != after.get(name))
    return {name.removeprefix("site/"): after.get(name) for name in differing}


@pytest.mark.parametrize("kind", KINDS)
def test_the_kinds_of_real_paths(kind):
    assert [path for path in KINDS[kind].split() if kind_of(change(path)) != kind] == []


def test_torchgen_is_laid_and_built_too():
    paths = ("torchgen/gen.py", "torchgen/README.md", "torch/fx/node.py", "c10/core/Device.h")
    assert [is_built(change(path)) for path in paths] == [True, False, False, True]


@pytest.mark.parametrize("mode", ["120000", "160000"])
def test_links_and_submodules_are_left_to_the_build(tmp_path, mode):
    added = change("torch/link.py", old=None, mode=mode)
    assert is_built(added)
    assert lay(tmp_path, {}, added) == {}


def test_a_wheel_with_crlf_is_of_its_commit(tmp_path):
    laid = lay(tmp_path, {"torch/a.py": b"old\r\n"}, change("torch/a.py"))
    assert laid == {"torch/a.py": Content(b"new\n")}


def test_files_that_wheels_do_not_ship_stay_out(tmp_path):
    unshipped = ("torch/notes.txt", "torchgen/_autoheuristic/train.py")
    assert lay(tmp_path, {}, *map(change, unshipped), change("torch/gone.txt", new=None)) == {}


@pytest.mark.parametrize(
    ("wheel", "changed", "reason"),
    [
        ({"torch/a.py": b"patched\n"}, change("torch/a.py"), "torch/a.py is not that of its"),
        ({"torch/a.py": b"patched\n"}, change("torch/a.py", new=None), "is not that of its"),
        ({"torch/version.py": b"made"}, change("torch/version.py", old=None), "is not that of its"),
        ({}, change("torch/a.py"), "lacks torch/a.py"),
        ({"torch/made": b"x"}, change("torch/made/a.py", old=None), "in the way of torch/made/a"),
        ({"torch/made/b/c": b"x"}, change("torch/made", old=None), "in the way of torch/made"),
    ],
)
def test_a_wheel_that_is_not_as_git_says_is_untestable(tmp_path, wheel, changed, reason):
    with pytest.raises(UntestableError, match=reason):
        lay(tmp_path, wheel, changed)


@pytest.mark.parametrize(
    "path", ["../../a.py", "..\\..\\a.py", ".. /a.py", "/a.py", "C:a.py", "__pycache__/a.pyc"]
)
def test_no_path_leaves_its_package(tmp_path, path):
    with pytest.raises(UntestableError, match="cannot be installed"):
        lay(tmp_path, {}, change(f"torch/{path}", old=None))


def test_a_link_that_a_run_left_is_removed_and_not_followed(tmp_path):
    mine = write(tmp_path / "mine", {"a.py": b"mine", "other.txt": b"mine"})
    copy, files = WorkingCopy(tmp_path / "copy"), {"torch/a.py": Content(b"ours")}
    copy.check_out({})
    (tmp_path / "copy/torch").symlink_to(mine)
    copy.check_out(files)
    assert read(tmp_path / "copy") == {"torch/a.py": b"ours"}
    assert read(mine) == {"a.py": b"mine", "other.txt": b"mine"}


def test_only_the_files_that_differ_move_and_the_others_keep_their_bytecode(tmp_path):
    copy, root = WorkingCopy(tmp_path / "copy"), tmp_path / "copy"
    copy.check_out({"a.py": Content(b"1"), "ab.py": Content(b"1")})
    cached = [Path(py_compile.compile(root / name)) for name in ("a.py", "ab.py")]
    copy.check_out({"a.py": Content(b"2"), "ab.py": Content(b"1")})
    assert [path.exists() for path in cached] == [False, True]


def test_a_file_system_without_hard_links_gets_copies(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    (write(tmp_path / "venv", {"bin/tool": b"x"}) / "bin/tool").chmod(0o755)
    WorkingCopy(tmp_path / "copy").check_out(files_in(tmp_path / "venv"))
    assert read(tmp_path / "copy") == {"bin/tool": b"x"}
    assert os.access(tmp_path / "copy/bin/tool", os.X_OK)


# Some are both a file and a folder, though never in one tree.
SHIPPED = [
    *("torch/a.py", "torch/b.py", "torch/a.py/c.py", "torch/p", "torch/p/__init__.py"),
    *("torch/p/q/d.py", "torch/p/q", "torch/p/e.jinja", "torch/f.json", "torchgen/g.py"),
    "functorch/h/__init__.py",
]
UNSHIPPED = ["torch/csrc/i.cpp", "torch/j.pyi", "aten/k.cpp", "test/l.py"]
BINARIES = {"torch/_C.so": b"native", "torch/version.py": b"0", "sympy/__init__.py": b"0"}
TREES = st.dictionaries(
    st.sampled_from(SHIPPED + UNSHIPPED), st.sampled_from([b"1\n", b"2\n", b"33\n"]), max_size=10
).map(lambda tree: {p: d for p, d in tree.items() if not any(q.startswith(f"{p}/") for q in tree)})


def wheel_of(tree):
    return {path: data for path, data in tree.items() if path in SHIPPED} | BINARIES


def leave_leftovers(site):
    """Do as a run might: compile every module, patch and delete some, and add others."""
    for module in [path for path in site.rglob("*.py") if path.is_file()]:
        py_compile.compile(module, doraise=True)
    (site / "sympy/__init__.py").write_bytes(b"patched in place")
    (site / "torch/_C.so").unlink()
    write(site, {"torch/left/over.py": b"0", "torch/a.pyc": b"0", "left.pth": b"0"})


@settings(max_examples=25)
@given(st.lists(TREES, min_size=2, max_size=5), st.data())
def test_any_walk_over_any_history_gives_each_commits_python(trees, data):
    with tempfile.TemporaryDirectory(dir=".") as name:
        folder = Path(name).absolute()
        commits = commit_trees(folder / "repo", trees)
        source, places = open_source(str(folder / "repo")), st.integers(0, len(trees) - 1)
        base = data.draw(places)
        write(folder / "venv/site", wheel_of(trees[base]))
        files, copy = files_in(folder / "venv"), WorkingCopy(folder / "copy")
        site = folder / "copy/site"
        for place in data.draw(st.lists(places, min_size=3, max_size=6)):
            changes = source.changes(commits[base], commits[place])
            before = read(site) if site.exists() else {}
            copy.check_out(overlaid(files, "site", changes, source.read_blobs))
            expected = wheel_of(trees[place])
            assert read(site) == expected
            assert (site / "torch/_C.so").samefile(folder / "venv/site/torch/_C.so")
            for path in site.rglob("*"):
                relative = path.relative_to(site).as_posix()
                if path.suffix == ".pyc":  # It is of a source that has not changed.
                    module = relative.replace("__pycache__/", "").split(".cpython")[0] + ".py"
                    assert before[module] == expected[module]
                elif path.is_dir() and path.name != "__pycache__":
                    assert any(file.startswith(f"{relative}/") for file in expected)
            leave_leftovers(site)
        assert read(folder / "venv/site") == wheel_of(trees[base])
        assert all(file.is_intact for file in files.values())
