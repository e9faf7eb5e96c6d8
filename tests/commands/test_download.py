import asyncio
import hashlib
import os
import shutil
import tempfile
import threading
from pathlib import Path

import pytest
from aiohttp import web

from crawler.model.names import parse_wheel_path
from crawler.wheelhouse.download import partial_path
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
        (large[:-1], {}, "SHA-256"),
        (b"Sign in", {}, "not a zip"),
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


def keep_part(content, whole):
    part = partial_path(Path("wheelhouse/.partial"), parse_wheel_path(TORCH))
    part.parent.mkdir(parents=True)
    part.write_bytes(content)
    part.with_suffix(".etag").write_text(f'"{hashlib.md5(whole).hexdigest()}"')
    return part


def answer_gets(index, **response):
    index.fault = lambda r, path: (
        web.Response(**response) if (r.method, path) == ("GET", TORCH) else None
    )


def test_a_kept_part_survives_a_bad_answer(cli, index, large):
    part = keep_part(large[:300_000], large)
    for response in (
        {"text": "<html>Sign in</html>", "content_type": "text/html"},
        {"text": '{"error": "busy"}', "content_type": "application/json"},
        {"body": b""},
        {"status": 403},
    ):
        answer_gets(index, **response)
        cli(ONE, code=3)
        assert part.read_bytes() == large[:300_000]


@pytest.mark.parametrize("has_hash", [True, False])
@pytest.mark.parametrize("is_sound", [True, False])
def test_a_whole_part_is_checked_and_not_fetched_again(cli, index, large, has_hash, is_sound):
    index.files[TORCH].checksum = has_hash
    keep_part(large if is_sound else zeroed(large), large)
    index.fault = lambda r, _: (
        web.Response(status=416, text="<html/>", headers={"Content-Range": f"bytes */{len(large)}"})
        if r.headers.get("Range") == f"bytes={len(large)}-"
        else None
    )
    cli(ONE)
    assert files() == {TORCH: large}
    asked = [s.status for s in index.seen if (s.method, s.path) == ("GET", TORCH)]
    assert asked == ([416] if is_sound else [416, 200])


@pytest.mark.parametrize(
    "headers",
    [
        {"Content-Encoding": ""},
        {"Content-Encoding": "aws-chunked"},
        {"Content-Encoding": "gzip"},
        {"Content-Type": "text/html"},
    ],
)
def test_a_mislabelled_wheel_is_saved_as_pip_saves_it(cli, index, large, headers):
    answer_gets(index, body=large, headers=headers)
    cli(ONE)
    assert files() == {TORCH: large}


@pytest.mark.parametrize("encoding", ["", "aws-chunked", "UTF-8"])
def test_a_mirror_that_labels_pages_and_metadata_files_too(cli, index, large, encoding):
    def labelled(request, path):
        response = index._respond(request, path)
        response.headers["Content-Encoding"] = encoding
        return response

    index.fault = labelled
    assert "Warning" not in cli(ONE).err
    assert files() == {TORCH: large}


def zeroed(content, start=100_000):
    return content[:start] + bytes(4096) + content[start + 4096 :]


@pytest.mark.parametrize("catalog", ["catalog.db", "new.db"])
@pytest.mark.parametrize("damage", [zeroed, lambda c: c[:-4096] + bytes(4096), lambda c: c[:999]])
def test_a_damaged_wheel_is_replaced_once_a_copy_is_whole(cli, index, large, catalog, damage):
    index.files[TORCH].checksum = False
    cli(ONE)
    Path("wheelhouse", TORCH).write_bytes(damage(large))
    answer_gets(index, status=403)
    assert "damaged, and is left" in cli(f"{ONE} --db {catalog}", code=3).err
    assert files() == {TORCH: damage(large)}
    index.fault = lambda *_: None
    [saved] = cli(f"{ONE} --db {catalog} --format json").json
    assert (saved["status"], saved["sha256"]) == ("downloaded", hashlib.sha256(large).hexdigest())
    assert files() == {TORCH: large}


@pytest.mark.parametrize("installer", INSTALLERS)
def test_installs_pass_over_a_damaged_wheel(cli, index, large, env, installer):
    cli(ONE)
    Path("wheelhouse", TORCH).write_bytes(zeroed(large))
    command = [*command_of(installer), f"torch=={version(NEW)}+cpu"]
    assert "is damaged" in cli("revive --wheelhouse wheelhouse --", *command).err
    assert bytes(4096) not in Path("site/torch/lib").read_bytes()
    rest = f"torch {ago(NEW)} --variant cpu --wheelhouse wheelhouse --installer {installer}"
    assert cli(f"install {rest} --python-exe {env.folder}").err.count("is damaged") == 1
    assert bytes(4096) not in (env.site / "torch/lib").read_bytes()
    assert "is damaged" in cli(f"run {rest} -- python -c", "import torch").err


@pytest.mark.parametrize("disk", [None, "/dev/shm"])
def test_a_folder_that_is_a_link_is_used(cli, index, delisted, disk):
    if disk and not os.access(disk, os.W_OK):
        pytest.skip("no second file system")
    with tempfile.TemporaryDirectory(dir=disk) as elsewhere:
        Path("wheelhouse").mkdir()
        Path("wheelhouse/cpu").symlink_to(elsewhere)
        cli(ONE)
        assert os.listdir(elsewhere) == [os.path.basename(TORCH)]
        del index.files[TORCH]
        cli(
            f"run torch {ago(NEW)} --variant cpu --wheelhouse wheelhouse -- python -c",
            "import torch",
        )


def test_a_wheel_that_is_a_link_is_used(cli, index, delisted):
    cli(ONE)
    Path("wheelhouse", TORCH).symlink_to(Path("wheelhouse", TORCH).rename("blob").absolute())
    del index.files[TORCH]
    cli(f"run torch {ago(NEW)} --variant cpu --wheelhouse wheelhouse -- python -c", "import torch")
