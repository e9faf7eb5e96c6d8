from pathlib import Path

import pytest
from aiohttp import web

from crawler.catalog.reader import Reader
from crawler.model.selection import Selection
from crawler.wheelhouse.folder import Wheelhouse
from crawler.wheelhouse.kept import WithKeptWheels
from tests.support.days import ago
from tests.support.history import NEW, path_of, release_path
from tests.support.installers import install, installed
from tests.support.wheels import wheel

STABLE = release_path("2.9.1", variant="cpu")
CANDIDATE = release_path("2.10.0", variant="cpu")
RC = "torch 2.10.0rc --variant cpu"
KEPT = "--wheelhouse wheelhouse"

pytestmark = pytest.mark.usefixtures("released")


def overwrite(index, text):
    index.files[CANDIDATE].content = wheel(CANDIDATE, members={"torch/rc.py": f"number = {text}"})
    return index.files[CANDIDATE].content


def test_each_channel_has_its_own_folder(cli, index):
    paths = cli("download torch torchvision 2.9.1 --variant cpu").out.split()
    assert install("uv", "--no-index", *paths) == {
        "torch": "2.9.1+cpu",
        "torchvision": "0.24.1+cpu",
    }
    cli(f"download {RC}")
    cli(f"download torch {ago(NEW)} --variant cpu")
    for path in (STABLE, CANDIDATE, path_of(NEW, variant="cpu")):
        assert Path("wheelhouse", path).read_bytes() == index.content(path)


@pytest.mark.parametrize(("name", "version"), [("2.9.1", "2.9.1"), ("2.10.0rc", "2.10.0")])
def test_kept_releases_need_no_catalog_and_no_index(cli, index, env, name, version):
    what = f"torch torchvision {name} --variant cu128"
    cli(f"download {what}")
    index.fault = lambda *_: web.Response(status=403)
    cli(f"install {what} {KEPT} --db new.db --installer uv --python-exe {env.folder}")
    assert installed(env.site)["torch"] == f"{version}+cu128"


def test_a_kept_wheel_is_of_one_channel_only(tmp_path):
    names = [path_of(NEW, variant="cpu"), release_path("2.9.1", "triton").removeprefix("stable/")]
    prefixes = {"nightly": "", "stable": "stable/", "test": "test/"}
    for path in (tmp_path / (prefix + name) for prefix in prefixes.values() for name in names):
        path.parent.mkdir(exist_ok=True, parents=True)
        path.write_bytes(wheel(path.name))
    with Reader(str(tmp_path / "new.db")) as reader:
        source = WithKeptWheels(reader, Wheelhouse(str(tmp_path)))
        for channel, prefix in prefixes.items():
            for variants in ((), ("cpu",)):
                records = source.records(Selection(variants=variants, channel=channel))
                assert {str(r.path) for r in records if r.is_kept} == {prefix + n for n in names}


@pytest.mark.parametrize("has_hash", [True, False])
def test_every_overwritten_candidate_is_kept(cli, index, has_hash):
    index.files[CANDIDATE].checksum = has_hash
    versions, copies = [overwrite(index, "1")], []
    cli(f"download {RC}")
    for number in ("2", "3") if has_hash else (str(7**50), str(7**150)):  # Other sizes.
        versions.append(overwrite(index, number))
        done = cli(f"download {RC} --format json")
        [saved] = done.json
        assert saved["replaced"] in done.err
        assert Path("wheelhouse", CANDIDATE).read_bytes() == versions[-1]
        copies.append(Path(saved["replaced"]))
    assert [copy.read_bytes() for copy in copies] == versions[:-1]
    again = cli(f"download {RC} --format json")
    assert (again.json[0]["status"], "candidate than" in again.err) == ("kept", False)


def test_a_failed_download_leaves_the_old_candidate_in_place(cli, index):
    old = overwrite(index, "1")
    cli(f"download {RC}")
    overwrite(index, "2")
    index.fault = lambda r, path: (
        web.Response(status=403) if (r.method, path) == ("GET", CANDIDATE) else None
    )
    cli(f"download {RC}", code=3)
    assert Path("wheelhouse", CANDIDATE).read_bytes() == old


def test_run_and_install_pass_over_an_overwritten_candidate(cli, index, env):
    old = overwrite(index, "1")
    cli(f"download {RC}")
    rest = f"{RC} {KEPT} --installer uv"
    for number in "12":
        if number == "2":
            overwrite(index, number)
        ran = cli(f"run {rest} -- python -c", "import torch.rc; print(torch.rc.number)")
        assert (ran.out.strip(), "another candidate" in ran.err) == (number, number == "2")
        cli(f"install {rest} --python-exe {env.folder}")
        assert (env.site / "torch/rc.py").read_text() == f"number = {number}"
    assert Path("wheelhouse", CANDIDATE).read_bytes() == old
