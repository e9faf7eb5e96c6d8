"""`query` of a release or a channel."""

from tests.support.history import release_path


def versions(result):
    return {(one["package"], one["version"].partition("+")[0]) for one in result.json}


def test_a_release_is_read_online_and_then_known_offline(cli, index, released):
    assert "crawl --channel stable" in cli("query 2.9.1", code=3).err
    found = cli("query 2.9.1 --online --format json")
    assert index.asked("GET") == ["stable/torch/"]
    assert versions(found) == {("torch", "2.9.1")}
    assert {(one["channel"], one["date"]) for one in found.json} == {("stable", None)}
    assert index.url_of(release_path("2.9.1")) in cli("query 2.9.1 --format urls").out
    assert versions(cli("query 2.9 --format json")) == {("torch", "2.9.0")}
    assert len(cli("query torch==2.9.1+cpu --format json").json) == 4
    assert {one["channel"] for one in cli("query --format json").json} == {"nightly"}
    cli("query 2.10.0rc", code=3)


def test_what_was_never_released(cli, released):
    cli("crawl --channel stable,test")
    error = cli("query 2.8.1", code=1).err
    assert "torch 2.8.1 was never released" in error
    assert "2.8.0 and 2.9.0" in error
    assert "2.10.0rc" in cli("query 2.10.0", code=1).err
    assert "Its variants: cpu, cu128" in cli("query 2.9.1 --variant cu126", code=1).err
    assert versions(cli("query 2.10.0rc --format json")) == {("torch", "2.10.0")}


def test_an_old_page_cannot_deny_a_newer_version(cli, released):
    cli("crawl --channel stable")
    cli.sql("UPDATE pages SET read_at = read_at - 30 * 86400000")
    assert "when read on" in cli("query 2.9.2", code=3).err
    cli("query 2.8.1", code=1)
    cli("query 2.9.2 --online", code=1)


def test_companions_come_from_the_metadata(cli, released):
    line = "query 2.9.0 --package torchvision,triton --format json"
    cli("crawl --channel stable --no-metadata")
    assert "Cannot tell which torchvision goes with torch 2.9.0" in cli(line).err
    expected = {("torch", "2.9.0"), ("torchvision", "0.24.0"), ("triton", "3.5.0")}
    assert versions(cli(f"{line} --online")) == expected
