import pytest

from crawler import CannotTellError, Catalog, NotFoundError
from tests.support.days import ago
from tests.support.wheels import nightly

TARGET = "--variant cu130 --python 3.11 --platform linux"
PINS = {
    5: ["nvidia-nccl-cu12==2.27", "filelock", 'colorama; os_name == "nt"'],
    4: ["nvidia-nccl-cu13==2.28", "filelock"],
    2: ["nvidia-nccl-cu13==2.28", "filelock"],
    1: ["nvidia-nccl-cu13==2.29", "cuda-toolkit[cublas,nvtx]==13.0"],
}


@pytest.fixture(autouse=True)
def nightlies(cli, index):
    for back, requires in PINS.items():
        index.add(nightly(ago(back)), requires=requires, metadata_file=back != 5)
    cli("crawl --probe-budget 0")


def test_versions_and_pins(cli):
    result = cli(f"diff {ago(2)} {ago(1)} {TARGET} --format json").json
    assert result["versions"][0]["after"] == f"2.9.0.dev{ago(1):%Y%m%d}+cu130"
    assert [tuple(change.values())[1:] for change in result["pins"]] == [
        ("cuda-toolkit", "added", None, "[cublas,nvtx]==13.0"),
        ("filelock", "removed", "", None),
        ("nvidia-nccl-cu13", "moved", "==2.28", "==2.29"),
    ]
    assert "==2.28 -> ==2.29" in cli(f"diff {ago(2)} {ago(1)} {TARGET}").out


def test_unread_metadata_is_not_taken_for_no_change(cli):
    line = f"diff {ago(5)} {ago(4)} {TARGET}"
    assert "No pin changed" not in cli(line, code=3).out
    shown = cli(f"{line} --online").out
    assert "nvidia-nccl-cu12" in shown
    assert "colorama" not in shown


def test_a_day_with_no_torch(cli):
    cli(f"diff {ago(3)} {ago(1)} {TARGET}", code=1)
    cli(f"diff {ago(30)} {ago(1)} {TARGET}", code=3)


def test_when_a_pin_changed(cli):
    line = f"diff {ago(5)} {ago(1)} {TARGET} --format json --pin"
    assert cli(f"{line} NCCL", code=3).json["unknown"] == [str(ago(5))]
    history = cli(f"{line} NCCL --online").json["history"]
    assert [(stretch["from"], stretch["pins"]) for stretch in history] == [
        (str(ago(5)), {"nvidia-nccl-cu12": "==2.27"}),
        (str(ago(4)), {"nvidia-nccl-cu13": "==2.28"}),
        (str(ago(1)), {"nvidia-nccl-cu13": "==2.29"}),
    ]
    assert cli(f"{line} cublas").json["history"][-1]["from"] == str(ago(1))
    cli(f"{line} cudnn", code=1)


def test_an_unreadable_pin_is_not_called_removed(cli, index):
    index.add(nightly(ago(3)), requires=["nvidia-nccl-cu13==2.28; bad marker"])
    cli("crawl --probe-budget 0")
    assert "removed" not in cli(f"diff {ago(4)} {ago(3)} {TARGET}", code=3).out


def test_a_day_that_is_not_covered_may_hide_a_change(cli):
    result = cli(f"diff {ago(7)} {ago(4)} {TARGET} --format json --pin nccl", code=3)
    assert result.json["unknown"] == [str(ago(back)) for back in (7, 6, 5)]
    assert f"probe --from {ago(7)} --to {ago(6)}" in result.err


def test_the_library():
    target = {"variant": "cu130", "python": "3.11", "platform": "linux", "packages": "torch"}
    found = Catalog().diff(ago(2), ago(1), **target)
    assert [version.after for version in found.versions] == [f"2.9.0.dev{ago(1):%Y%m%d}+cu130"]
    assert (found.pins[-1].dependency, found.pins[-1].after) == ("nvidia-nccl-cu13", "==2.29")
    with pytest.raises(NotFoundError):
        Catalog().diff(ago(3), ago(1), **target)
    with pytest.raises(CannotTellError):
        Catalog().diff(ago(5), ago(1), **target)
