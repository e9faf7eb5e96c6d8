import asyncio
import hashlib
import os
import shutil
import threading
from pathlib import Path

import pytest
from aiohttp import web

from tests.support.days import ago
from tests.support.disk import full_at
from tests.support.history import NEW, OLD, path_of, version
from tests.support.installers import INSTALLERS, command_of, installed
from tests.support.wheels import wheel

TORCH = path_of(NEW, variant="cpu")
ONE = f"download torch {ago(NEW)} --variant cpu"
SET = f"torch torchvision {ago(OLD)} --variant cu128"


@pytest.fixture
def large(index, delisted):
    index.files[TORCH].content = wheel(TORCH, members={"torch/lib": os.urandom(600_000)})
    return index.files[TORCH].content


def files():
    paths = (path for path in Path("wheelhouse").rglob("*") if path.is_file())
    return {path.relative_to("wheelhouse").as_posix(): path.read_bytes() for path in paths}


def test_a_set_is_saved_once_and_its_hashes_recorded(cli, index, delisted):
    cli(f"download {SET}")
    assert files() == {path: index.content(path) for path in files()}
    [triton] = files().keys() - {path_of(OLD), path_of(OLD, "torchvision")}
    recorded = cli.sql("SELECT sha256 FROM wheel_details WHERE path = ?", triton)
    assert recorded == [(hashlib.sha256(index.content(triton)).hexdigest(),)]
    index.seen.clear()
    assert {one["status"] for one in cli(f"download {SET} --format json").json} == {"kept"}
    assert not index.asked("GET")


def test_a_range_and_a_file_for_several_targets(cli, delisted, monkeypatch):
    monkeypatch.setenv("CRAWLER_WHEELHOUSE", "wheelhouse/mine")
    cli(f"download torch --from {ago(6)} --to {ago(4)} --variant cpu --platform linux,windows")
    Path("r.txt").write_text(f"torch=={version(OLD)}+cpu")
    cli("download -r r.txt")
    assert len(files()) == 7
    assert f"mine/{path_of(OLD, variant='cpu')}" in files()


@pytest.mark.parametrize("host", ["sends ranges", "ignores Range", "has a new upload"])
def test_a_killed_download_goes_on(cli, index, large, host):
    stalled = threading.Event()

    async def stall(request):
        etag = f'"{hashlib.md5(large).hexdigest()}"'
        response = web.StreamResponse(headers={"Content-Length": str(len(large)), "ETag": etag})
        await response.prepare(request)
        await response.write(large[:300_000])
        while sum(p.stat().st_size for p in parts()) < 300_000:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        stalled.set()
        await asyncio.sleep(60)

    def parts():
        return Path("wheelhouse").rglob("*.part")

    index.files[TORCH].checksum = False
    index.fault = lambda r, path: stall(r) if (r.method, path) == ("GET", TORCH) else None
    with cli.start(ONE) as process:
        assert stalled.wait(60)
        assert "Another download" in cli(ONE, code=3).err
        process.kill()
    assert TORCH not in files()
    index.fault = lambda _, path: (
        web.Response(body=large) if host == "ignores Range" and path == TORCH else None
    )
    if host == "has a new upload":
        index.files[TORCH].content = wheel(TORCH, members={"torch/lib": os.urandom(600_000)})
    index.seen.clear()
    cli(ONE)
    assert files() == {TORCH: index.content(TORCH)}
    assert next(s for s in index.seen if s.method == "GET").headers["Range"] == "bytes=300000-"


def test_a_wrong_hash_or_a_body_that_is_no_wheel_gets_no_name(cli, index, large):
    for body, headers, words in (
        (large, {"x-amz-meta-checksum-sha256": "0" * 64}, "SHA-256"),
        (b"Sign in", {}, "SHA-256"),
    ):
        index.fault = lambda _, path, b=body, h=headers: (
            web.Response(body=b, headers=h) if path == TORCH else None
        )
        assert words in cli(ONE, code=3).err
        assert files() == {}
    assert "not a zip" in cli(f"{ONE} --db other.db", code=3).err


def test_a_reupload_never_replaces_a_kept_file(cli, index, large):
    cli(ONE)
    index.files[TORCH].content = None
    for _ in range(2):
        assert "differs from the index's" in cli(ONE).err
    assert files() == {TORCH: large}


def test_a_full_disk_names_no_file_and_the_next_run_goes_on(cli, large):
    cli(f"resolve torch {ago(NEW)} --variant cpu --online")
    with cli.start(ONE, preexec_fn=full_at(400_000)) as process:
        said = process.communicate()[1]
    assert (process.returncode, "File too large" in said, TORCH in files()) == (3, True, False)
    cli(ONE)
    assert files() == {TORCH: large}


def test_a_lack_of_space_is_said_before_starting(cli, index, delisted):
    size = {"Content-Length": str(shutil.disk_usage(".").total * 2)}
    index.fault = lambda r, path: (
        web.Response(headers=size) if (r.method, path) == ("HEAD", TORCH) else None
    )
    assert "not enough space" in cli(ONE, code=3).err
    assert not index.asked("GET", ".whl")


@pytest.mark.parametrize("installer", INSTALLERS)
@pytest.mark.parametrize("catalog", ["catalog.db", "new.db"])
def test_kept_wheels_outlive_a_purge(cli, index, delisted, env, monkeypatch, installer, catalog):
    cli(f"download {SET}")
    for path in files():
        del index.files[path]
    cli(f"probe --date {ago(OLD)} --recheck --state unlisted")
    cli(f"resolve {SET}", code=1)
    monkeypatch.setenv("CRAWLER_WHEELHOUSE", "wheelhouse")
    monkeypatch.setenv("CRAWLER_DB", catalog)
    index.seen.clear()
    cli(f"install {SET} --installer {installer} --python-exe {env.folder}")
    cli(f"run {SET} --installer {installer} -- python -c", "import torchvision")
    assert installed(env.site)["torch"] == version(OLD, local="+cu128")
    assert not index.seen
    cli("revive --", *command_of(installer), f"torch=={version(OLD)}+cu128")
    assert "pytorch_triton" in installed()


def test_bisect_takes_kept_wheels(cli, index, delisted):
    cli(f"download torch --from {ago(5)} --to {ago(4)} --variant cpu")
    index.fault = lambda _, path: web.Response(status=404) if path.endswith(".whl") else None
    line = f"bisect --good {ago(5)} --bad {ago(4)} --variant cpu --wheelhouse wheelhouse"
    check = f"import torch; assert '{ago(5):%Y%m%d}' in torch.__version__"
    assert f"First bad  {ago(4)}" in cli(f"{line} -- python -c", check).out
