import random
import zipfile

import pytest
from aiohttp import web

from tests.support import wheels
from tests.support.days import ago
from tests.support.wheels import nightly

CRAWL = "crawl --probe-budget 0"
RESOLVE = f"resolve torch --date {ago(1)} --variant cu130 --python 3.11 --platform linux"
TORCH = nightly(ago(1))


def test_each_distinct_metadata_file_is_read_once(cli, index):
    index.add(*(nightly(ago(1), tags=f"cp31{n}-cp31{n}-win_amd64") for n in range(4)))
    index.add(nightly(ago(1), "torchao"))
    cli(f"{CRAWL} --no-metadata")
    assert index.asked("GET", ".metadata") == []
    cli(CRAWL)
    cli(CRAWL)
    assert len(index.asked("GET", ".metadata")) == 1
    assert b"long description" not in cli.db.read_bytes()
    cli(f"{CRAWL} --package torchao")
    assert len(index.asked("GET", ".metadata")) == 2


@pytest.mark.parametrize("response", [{"status": 403}, {"body": wheels.metadata(TORCH, ["other"])}])
def test_a_bad_metadata_file_is_a_warning_and_the_wheel_itself_can_tell(cli, index, response):
    index.add(TORCH, requires=["numpy"])
    index.fault = lambda _, path: web.Response(**response) if path.endswith(".metadata") else None
    assert "Warning: 1 metadata file" in cli(CRAWL).err
    cli(f"{RESOLVE} --strict", code=3)
    cli(f"{RESOLVE} --strict --online")
    assert cli.sql("SELECT requires FROM metadata WHERE requires IS NOT NULL") == [("numpy",)]


@pytest.mark.parametrize("zip64", [False, True])
def test_metadata_comes_by_range_and_is_kept(cli, index, monkeypatch, zip64):
    members = {f"torch/{'x' * 80}{n}.py": "" for n in range(2000)}
    members["torch/lib.so"] = random.Random(0).randbytes(2_000_000)
    with monkeypatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 10 if zip64 else zipfile.ZIP64_LIMIT)
        content = wheels.wheel(TORCH, members=members)
    assert (b"PK\x06\x06" in content[-200:]) == zip64
    index.add(TORCH, metadata_file=False, content=content)
    cli(CRAWL)
    cli(f"{RESOLVE} --online --strict")
    assert [seen.status for seen in index.seen if seen.path == TORCH] == [206] * 3
    index.seen.clear()
    cli(f"{RESOLVE} --online --strict")
    assert index.seen == []


@pytest.mark.parametrize(
    ("content", "fault", "message"),
    [
        (b"not a zip", None, "not a readable zip"),
        (None, {"body": b"the whole wheel"}, "ignores Range"),
        (wheels.wheel(nightly(ago(1), "other")), None, "not the metadata of torch"),
    ],
    ids=["damaged", "no ranges", "another package"],
)
def test_unreadable_metadata_leaves_the_set_unverified(cli, index, content, fault, message):
    index.add(TORCH, metadata_file=False, content=content)
    cli(CRAWL)
    index.fault = lambda _, path: web.Response(**fault) if fault and path == TORCH else None
    result = cli(f"{RESOLVE} --online")
    assert message in result.err
    assert "unverified" in result.out


@pytest.mark.parametrize("change", [{"requires": ["new"]}, {"uploaded": "2025-01-02T00:00:00Z"}])
def test_a_reupload_is_read_again_and_both_records_are_kept(cli, index, change):
    first = {"requires": ["old"], "uploaded": "2025-01-01T00:00:00Z"}
    index.add(TORCH, **first)
    cli(CRAWL)
    assert "Re-uploaded" not in cli(RESOLVE).err
    index.add(TORCH, **first | change)
    cli(CRAWL)
    cli(CRAWL)
    assert "Re-uploaded" in cli(f"{RESOLVE} --strict").err
    earlier = "SELECT requires FROM reuploads JOIN metadata ON id = earlier_metadata_id"
    assert cli.sql(earlier) == [("old",)]
