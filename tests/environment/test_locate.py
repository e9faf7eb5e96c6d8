import subprocess
import sys

import pytest

import crawler
from crawler import InputError, NotFoundError, find_nccl_root, find_nvshmem_root, find_pkg_root

NCCL = "nvidia/nccl/lib/libnccl.so.2"


@pytest.fixture
def locate(cli, env):
    def run(line, code=0):
        result = cli(f"locate {line} --python-exe", env.python, code=code)
        return result.err if code else result.out.strip().removeprefix(f"{env.site}/")

    return run


@pytest.mark.parametrize(
    ("name", "file", "line", "root"),
    [
        ("nvidia-nccl-cu12", NCCL, "nccl", "nvidia/nccl"),
        ("nvidia-nccl-cu12", NCCL, "NCCL --lib libnccl.so", "nvidia/nccl"),
        ("nvidia-cublas", "nvidia/cu13/lib/libcublas.so.13", "cublas", "nvidia/cu13"),
        ("nvidia-cuda-cccl", "nvidia/cu13/include/cub/cub.cuh", "cuda_cccl", "nvidia/cu13"),
        ("nvidia-cusparselt-cu12", "cusparselt/lib/libcusparseLt.so.0", "cusparselt", "cusparselt"),
        ("nvidia-x", "nvidia/x/lib64/libx.so", "x --lib libx.so", "nvidia/x/lib64"),
    ],
)
@pytest.mark.parametrize("has_record", [True, False])
def test_layouts(env, locate, name, file, line, root, has_record):
    env.install(name, "1", file)
    if not has_record:
        next(env.site.glob("*.dist-info/RECORD")).unlink()
    assert locate(line) == root


def test_whole_names_match(env, locate):
    env.install("nvidia-cusparselt-cu12", "1", "nvidia/cusparselt/lib/libcusparseLt.so.0")
    env.install("nvidia-nccl-cu12", "1", "nvidia/nccl/lib/libnccl.so.bak")
    assert "nvidia-cusparse is not installed" in locate("cusparse", code=1)
    assert "has no libnccl.so" in locate("nccl --lib libnccl.so", code=1)


@pytest.mark.parametrize(
    ("pin", "root"),
    [
        ("nvidia-nvtx-cu12==12.8; platform_system == 'Linux'", "nvidia/nvtx"),
        ("cuda-toolkit[nvtx]==12.9.1", "nvidia/nvtx"),
        ("cuda-toolkit[nvtx]==13.0.2", "nvidia/cu13"),
        ("nvidia-nvtx==13.0", "nvidia/cu13"),
        ("numpy", "nvidia/cu13"),
    ],
)
def test_torchs_pin_decides_between_cuda_versions(env, locate, pin, root):
    env.install("nvidia-nvtx-cu12", "12.8", "nvidia/nvtx/lib/libnvToolsExt.so.1")
    env.install("nvidia-nvtx", "13.0", "nvidia/cu13/lib/libnvtx3interop.so.1")
    env.install("torch", "2.9", "torch/__init__.py", requires=[pin], source="raise SystemExit(9)")
    assert locate("nvtx") == root


def test_broken_neighbours_and_the_current_folder_do_not_matter(env, locate, tmp_path):
    env.install("nvidia-nccl-cu12", "1", NCCL)
    (env.site / "empty-1.dist-info").mkdir()
    (env.site / "torch-1.dist-info").mkdir()
    (env.site / "torch-1.dist-info/METADATA").write_bytes(b"\xff\xfe\0")
    (tmp_path / "json.py").write_text("raise SystemExit(9)")
    assert locate("nccl") == "nvidia/nccl"


def test_variables_win_in_order(env, locate, monkeypatch, tmp_path):
    env.install("nvidia-nccl-cu12", "1", NCCL)
    monkeypatch.setenv("EP_NCCL_ROOT_DIR", "")
    assert locate("nccl") == "nvidia/nccl"
    monkeypatch.setenv("NCCL_DIR", str(tmp_path))
    assert locate("nccl") == str(tmp_path)
    monkeypatch.setenv("EP_NCCL_ROOT_DIR", str(tmp_path / "nowhere"))
    assert "EP_NCCL_ROOT_DIR" in locate("nccl", code=2)
    with pytest.raises(InputError):
        find_pkg_root("nccl", optional=True)


def test_the_library_follows_sys_path_and_caches(make_env, monkeypatch):
    first, second = make_env("first"), make_env("second")
    first.install("nvidia-nccl-cu12", "1", NCCL)
    second.install("nvidia-nccl-cu13", "2", NCCL)
    monkeypatch.setattr(sys, "path", [str(first.site), str(second.site)])
    find_nccl_root.cache_clear()
    assert find_nccl_root() == str(first.site / "nvidia/nccl")
    sys.path.reverse()
    assert find_pkg_root("nccl") == str(second.site / "nvidia/nccl")
    assert find_nccl_root() == str(first.site / "nvidia/nccl")
    assert find_nvshmem_root(optional=True) is None
    with pytest.raises(NotFoundError, match="NVSHMEM_DIR"):
        find_nvshmem_root()


def test_it_is_light_to_import():
    script = "import sys; from crawler import find_nccl_root; print(*sys.modules)"
    loaded = subprocess.check_output(
        [sys.executable, "-S", "-c", script], cwd=f"{crawler.__path__[0]}/.."
    )
    assert {b"sqlite3", b"asyncio", b"packaging", b"subprocess"}.isdisjoint(loaded.split())


@pytest.mark.parametrize("exe", ["nowhere", "/bin/true"])
def test_something_that_is_no_python(cli, exe):
    assert exe in cli(f"locate nccl --python-exe {exe}", code=2).err


def test_the_real_file_is_named(cli, env):
    env.install("nvidia-nccl-cu12", "1", NCCL)
    found = cli("locate nccl --lib libnccl.so --format json --python-exe", env.python).json
    assert found["lib"] == str(env.site / NCCL)


@pytest.mark.parametrize("folder", ["lib", "lib64", "lib/x86_64-linux-gnu", "targets/sbsa/lib"])
def test_the_file_must_be_in_a_root_that_a_variable_names(cli, tmp_path, monkeypatch, folder):
    root = tmp_path / "nccl [2]"
    (root / folder).mkdir(parents=True)
    monkeypatch.setenv("NCCL_DIR", str(root))
    line = "locate nccl --lib libnccl.so --format json"
    assert "NCCL_DIR" in cli(line, code=1).err
    (lib := root / folder / "libnccl.so.2").touch()
    assert cli(line).json == {"name": "nccl", "root": str(root), "lib": str(lib)}
