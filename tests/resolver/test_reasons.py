"""A set that is called verified installs, and a day with none gives the true reason."""

import io
import tarfile

import pytest
from packaging.version import Version

from crawler.model.selectors import parse_date
from tests.support import blocks, wheels
from tests.support.days import ago
from tests.support.installers import INSTALLERS, install, publish_pip, registry
from tests.support.standin import StandIn, html
from tests.support.wheels import nightly

CRAWL = "crawl --probe-budget 0"
TARGET = "--variant cu130 --python 3.11 --platform linux"
# A build backend that needs nothing installed, and hands over the wheel that lies beside it.
BACKEND = """import glob, shutil
def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    [name] = glob.glob("*.whl")
    shutil.copy(name, wheel_directory)
    return name
"""


def torch(back, **naming):
    return nightly(ago(back), **naming)


def vision(back, **naming):
    return nightly(ago(back), "torchvision", "0.29.1", **naming)


def sdist(wheel_name, requires):
    name, version, _ = wheels.parts(wheel_name)
    members = {
        "pyproject.toml": b'[build-system]\nrequires=[]\nbuild-backend="b"\nbackend-path=["."]',
        "b.py": BACKEND.encode(),
        wheel_name: wheels.wheel(wheel_name, requires),
    }
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for member, content in members.items():
            info = tarfile.TarInfo(f"{name}-{version}/{member}")
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


@pytest.fixture
def rocm(index):
    """As from ROCm 7.14: an sdist on another host, which brings more from there."""
    with StandIn("/amd/") as amd:
        core = "rocm_sdk_core-7.14.0-py3-none-any.whl"
        amd.add(core)
        amd.add(
            "rocm-7.14.0.tar.gz",
            content=sdist("rocm-7.14.0-py3-none-any.whl", ["rocm-sdk-core==7.14.0"]),
        )
        for back in (1, 2, 3):
            index.add(
                torch(back, variant="rocm7.14", tags="py3-none-any"),
                requires=["rocm[libraries]==7.14.*"],
            )
        index.pages["rocm7.14/"] = html("torch/", "numpy/", "rocm/", "rocm-sdk-core/")
        index.pages["rocm7.14/rocm/"] = html(amd.url_of("rocm-7.14.0.tar.gz"))
        index.pages["rocm7.14/rocm-sdk-core/"] = html(amd.url_of(core))
        yield


@pytest.mark.usefixtures("rocm")
@pytest.mark.parametrize("installer", INSTALLERS)
@pytest.mark.parametrize(
    "preparation", [CRAWL, f"{CRAWL} --package torch --variant rocm7.14", "status"]
)
def test_rocms_libraries_install_from_their_own_host(cli, tmp_path, installer, preparation):
    cli(preparation)
    online = "--online" if preparation == "status" else ""
    text = cli(f"resolve torch --date {ago(1)} --variant rocm7.14 --strict {online}").out
    assert "numpy" not in text
    (tmp_path / "r.txt").write_text(text)
    with registry("rocm-0.1.0-py3-none-any.whl"):
        assert set(install(installer, "-r", "r.txt")) == {"torch", "rocm", "rocm_sdk_core"}


@pytest.mark.usefixtures("rocm")
@pytest.mark.parametrize("installer", INSTALLERS)
def test_rocms_libraries_install_as_of_a_day(cli, installer):
    line = f"run torch {ago(2)} --variant rocm7.14 --as-of-day --installer {installer}"
    with registry() as public:
        publish_pip(public)
        cli(f"{line} -- python -c", "import rocm_sdk_core")


@pytest.mark.usefixtures("rocm")
def test_rocms_libraries_install_in_bisect(cli):
    check = f"import rocm_sdk_core, torch; exit('{ago(3):%Y%m%d}' not in torch.__version__)"
    line = f"bisect --good {ago(3)} --bad {ago(1)} --variant rocm7.14 --format json -- python -c"
    with registry("rocm-0.1.0-py3-none-any.whl"):
        assert cli(line, check).json["first_bad"] == str(ago(2))


def test_a_loose_pin_takes_the_nearest_earlier_companion_and_says_so(cli, index):
    index.add(*map(torch, range(1, 9)))
    index.add(vision(1), vision(7), vision(8), requires=["torch>=2.8.0"])
    index.add(vision(6), requires=["torch>=3"])
    cli(CRAWL)
    result = cli(f"resolve torch torchvision --date {ago(5)} {TARGET} --strict")
    assert index.url_of(vision(7)) in result.out
    assert f"built on {ago(7)}, the nearest earlier" in result.err


@pytest.mark.parametrize("pin", ["torch", "torch>=2.8.0"])
def test_a_companion_never_comes_without_a_nightly_torch(cli, index, pin):
    index.add(*(torch(back, variant="cpu") for back in (1, 5)))
    index.add(vision(5), requires=[pin])
    cli(CRAWL)
    line = f"resolve torchvision --date {ago(5)} {TARGET} --format json"
    assert cli(line, code=1).json["blocker"] == "torch"


def test_an_imported_name_that_was_never_built_gives_way_to_the_real_one(cli, index, tmp_path):
    index.add(torch(1))
    index.add(torch(40, base="2.8.0"), listed=False)
    (tmp_path / "urls").write_text(index.url_of(torch(40)))
    cli("import urls")
    line = f"resolve torch --date {ago(40)} {TARGET} --online"
    index.fault = blocks.refusing(lambda _: True)
    assert cli(line, code=3).out == ""
    index.fault = lambda *_: None
    assert index.url_of(torch(40, base="2.8.0")) in cli(line).out


def test_build_tags_and_yanked_wheels_count_as_for_pip(cli, index):
    second, tenth = (
        torch(2, tags=f"{build}-cp311-cp311-manylinux_2_28_x86_64") for build in (2, 10)
    )
    index.add(torch(2), second, tenth)
    index.add(torch(1), torch(2, base="2.10.0"), attributes='data-yanked=""')
    cli(CRAWL)
    assert index.url_of(tenth) in cli(f"resolve torch --latest {TARGET}").out
    assert "Yanked" in cli(f"resolve torch --date {ago(1)} {TARGET}").err


@pytest.mark.parametrize(
    ("listed", "recheck"), [(True, "probe --recheck --last 5"), (False, "crawl")]
)
def test_a_reupload_without_a_metadata_file_is_read_again(cli, index, listed, recheck):
    facts = {"metadata_file": False, "listed": listed, "checksum": False}
    index.add(torch(1), *(f"triton-3.{n}+git-py3-none-any.whl" for n in (1, 2)))
    index.add(torch(4), requires=["triton==3.1+git"], **facts)
    line = f"resolve torch --date {ago(4)} {TARGET} --strict"
    cli(f"probe --date {ago(4)}")
    assert "triton-3.1" in cli(f"{line} --online").out
    index.add(torch(4), requires=["triton==3.2+git"], **facts)
    cli(recheck)
    result = cli(f"{line} --online" if recheck == "crawl" else line)
    assert "triton-3.2" in result.out
    assert "Re-uploaded" in result.err


def test_an_old_glibc(cli, index):
    index.add(torch(1), torch(4), torch(5, tags="cp311-cp311-linux_x86_64"))
    cli(CRAWL)
    line = "resolve torch --variant cu130 --python 3.11 --platform manylinux_2_17_x86_64 --date"
    assert "declares no glibc" in cli(f"{line} {ago(5)}").err
    assert "needs glibc 2.28" in cli(f"{line} {ago(4)}", code=1).err


@pytest.mark.parametrize("platforms", ["macos", "windows,macos"])
def test_macos_has_no_cuda(cli, index, platforms):
    index.add(torch(1, tags="cp311-cp311-win_amd64"))
    cli(CRAWL)
    line = f"resolve --latest --variant cu130 --python 3.11 --platform {platforms} --output-dir p"
    shown = cli(line, code=1).err
    assert "macOS has no cu130" in shown
    assert "Try:" not in shown


def test_no_probe_is_suggested_for_a_package_with_no_nightly(cli, index):
    index.add(torch(1), torch(5))
    cli(CRAWL)
    assert "Try:" not in cli(f"resolve torch numpy --date {ago(5)} {TARGET}", code=None).err


def test_an_unbuilt_cuda_suggests_its_own_major(cli, index):
    index.add(*(torch(1, variant=variant) for variant in ("cu126", "cu128", "cu132")))
    cli(CRAWL)
    assert "Did you mean cu128 or cu126?" in cli("query --latest --cuda 12.2", code=None).err


@pytest.mark.parametrize(
    "spelling", ["1.11.0dev20220125+cu113", "v1.11-DEV-20220125", "1.11_dev.20220125"]
)
def test_any_spelling_of_a_version_names_its_day(spelling):
    assert Version(spelling).dev == 20220125
    assert str(parse_date(spelling)) == "2022-01-25"


def test_gone_comes_with_the_day_of_the_evidence(cli, index):
    index.add(torch(1))
    cli("crawl")
    assert f"gone (checked {ago(0)})" in cli("query --date 2023-06-01").out
    line = "resolve torch --date 2023-06-01 --variant cu121 --python 3.9 --platform linux"
    assert f"checked {ago(0)}" in cli(line, code=1).err


def test_bisect_reports_the_pins_of_the_torch_that_it_chose(cli, index):
    for back in (1, 2):
        index.add(torch(back), requires=["nccl==1"])
        index.add(torch(back, base="2.10.0"), requires=[f"nccl=={back}"])
        index.add(vision(back), requires=[f"torch==2.9.0.dev{ago(back):%Y%m%d}"])
    line = f"bisect start --good {ago(2)} --bad {ago(1)} {TARGET} --with torchvision --format json"
    assert cli(line).json["pins"] == []


def test_nearest_days_whose_pins_are_unread_are_called_unverified(cli, index):
    stale = [f"torch==2.9.0.dev{ago(40):%Y%m%d}"]
    for back in range(2, 7):
        index.add(torch(back))
        index.add(nightly(ago(back), "executorch", "1.1.0"), requires=stale)
    cli(CRAWL)
    error = cli(f"resolve torch executorch {ago(4)} {TARGET} --online", code=1).err
    assert "days that work" not in error
    assert f"Unverified: {ago(5)}" in error
