import datetime as dt

import pytest
from packaging import tags

from crawler import InputError
from crawler.model import selectors
from crawler.model.tags import Python
from tests.support.days import ago


@pytest.mark.parametrize(
    "text",
    [
        "2023-06-01",
        "20230601",
        "2023/6/1",
        "DEV20230601",
        "2.1.0.dev20230601+cu121",
        "torch-2.1.0.dev20230601+cu121-cp39-cp39-linux_x86_64.whl",
        ' "2023\u201306\u201301"\r\n',
        dt.datetime(2023, 6, 1, 12, tzinfo=dt.UTC),
    ],
)
def test_dates(text):
    assert selectors.parse_date(text) == dt.date(2023, 6, 1)


def test_relative_days():
    assert selectors.parse_date("Yesterday") == ago(1)
    assert selectors.parse_days(last=3) == (ago(3), ago(1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"date": "01/06/2023"}, "ambiguous"),
        ({"date": "2023-02-30"}, "'2023-02-30' is not a date"),
        ({"date": "0001-01-01"}, "outside the years"),
        ({"date": "today", "last": 3}, "only one of"),
        ({"start": "2023-06-02", "end": "2023-06-01"}, "after its end"),
        ({"last": 10**8}, "--last takes"),
        ({"variant": "12"}, "'12' is not a variant"),
        ({"variant": "1.2"}, "'1.2' is not a variant"),
        ({"variant": ""}, "'' is not a variant"),
        ({"python": "3"}, "'3' is not a Python"),
        ({"platform": "linux_x68_64"}, "not a platform"),
        ({"package": "torch==2"}, "not a package"),
        ({"python": 3.10}, "3.1 must be given as text"),
        ({"date": 20230601}, "must be given as text"),
        ({"last": "7"}, "not '7'"),
        ({"state": "dead"}, "listed, unlisted"),
    ],
)
def test_bad_values_are_named(options, message):
    with pytest.raises(InputError, match=message):
        selectors.parse_selection(**options)


@pytest.mark.parametrize(
    ("parse", "expected", "spellings"),
    [
        (selectors.parse_variant, "cu121", "cu121 12.1 121 CUDA12.1 cu12.1 +cu121 12.1.1"),
        (selectors.parse_variant, "cu92", "9.2 92"),
        (selectors.parse_variant, "rocm6.4", "ROCm6.4 rocm-6.4"),
        (selectors.parse_python, "3.9", "3.9 39 cp39 PY39 3.9.18 python3.9"),
        (selectors.parse_python, "3.13t", "3.13t cp313t 3.13.1t"),
        (selectors.parse_platform, "linux_aarch64", "linux-aarch64 Linux_ARM64 linux/arm64"),
        (selectors.parse_platform, "win_amd64", "win_amd64 windows-x86_64 win-64"),
        (selectors.parse_platform, "macos_arm64", "macos-arm64 osx-arm64 darwin_aarch64"),
        (selectors.parse_platform, "manylinux_2_17_x86_64", "manylinux2014_x86_64"),
        (selectors.parse_package, "fbgemm-gpu", "FBGEMM_GPU fbgemm.gpu"),
    ],
)
def test_spellings(parse, expected, spellings):
    assert {str(parse(text)) for text in spellings.split()} == {expected}


def test_lists_are_repeated_or_comma_separated():
    selection = selectors.parse_selection(variant=["12.1, cpu,", "cu121"])
    assert selection.variants == ("cu121", "cpu")


@pytest.mark.parametrize(
    "python", [Python(3, 7), Python(3, 11), Python(3, 13), Python(3, 13, True)]
)
def test_python_tags_agree_with_packaging(python):
    version = python[:2]
    supported = {
        (tag.interpreter, tag.abi)
        for tag in (
            *tags.cpython_tags(version, [python.abi], ["x"]),
            *tags.compatible_tags(version, python.tag, ["x"]),
        )
    }
    for interpreter in ("cp37", "cp39", "cp311", "cp313", "cp314", "py3", "py39", "py2", "pp311"):
        for abi in ("none", "abi3", interpreter, f"{interpreter}t", f"{interpreter}m"):
            assert bool(python.rank(interpreter, abi)) == ((interpreter, abi) in supported)


@pytest.mark.parametrize(
    ("selector", "accepted", "refused"),
    [
        ("linux", "linux_s390x manylinux1_x86_64 any", "win_amd64"),
        ("linux_x86_64", "manylinux_2_28_x86_64 linux_x86_64", "linux_aarch64"),
        (
            "manylinux_2_17_x86_64",
            "manylinux2014_x86_64 linux_x86_64 manylinux_2_28_x86_64.manylinux_2_5_x86_64",
            "manylinux_2_28_x86_64 musllinux_1_1_x86_64",
        ),
        ("macosx_12_0_arm64", "macosx_11_0_arm64 macosx_10_9_universal2", "macosx_14_0_arm64"),
        ("windows", "win32 win_arm64", "macosx_11_0_arm64"),
    ],
)
def test_platforms(selector, accepted, refused):
    platform = selectors.parse_platform(selector)
    assert all(map(platform.rank, accepted.split()))
    assert not any(map(platform.rank, refused.split()))
