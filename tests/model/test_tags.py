"""Our tag rules exist so that a lookup needs no `packaging`, and must agree with it."""

from itertools import product

import pytest
from packaging import tags

from crawler.model.selectors import parse_platform, parse_python, parse_selection
from crawler.model.target import marker_environment, one_target, running_platform

PYTHON_TAGS = ["cp38", "cp39", "cp311", "cp313", "cp314", "py2", "py3", "py39", "py312"]
ABI_TAGS = ["cp38", "cp39", "cp311", "cp313", "cp313t", "cp314", "abi3", "none"]


def our_order(rank, candidates):
    return sorted(filter(rank, candidates), key=rank, reverse=True)


@pytest.mark.parametrize("version", ["3.8", "3.9", "3.11", "3.13", "3.13t", "3.14"])
def test_pythons_take_the_same_tags_in_the_same_order(version):
    python = parse_python(version)
    numbers = python.major, python.minor
    supported = [
        (tag.interpreter, tag.abi)
        for tag in (
            *tags.cpython_tags(numbers, [python.abi], ["x"]),
            *tags.compatible_tags(numbers, python.tag, ["x"]),
        )
        if tag.platform == "x"
    ]
    candidates = set(product(PYTHON_TAGS, ABI_TAGS))
    ours = our_order(lambda pair: python.rank(*pair), candidates)
    assert set(ours) == candidates & set(supported)
    # packaging puts an older Python's abi3 after this one's `none`. No release has both.
    with_abi = [pair for pair in supported if pair in candidates and pair != (python.tag, "none")]
    assert [p for p in ours if p[0].startswith("cp") and p in with_abi] == [
        p for p in with_abi if p[0].startswith("cp")
    ]


@pytest.mark.parametrize(("release", "processor"), [((11, 0), "arm64"), ((14, 0), "x86_64")])
def test_macos(release, processor):
    candidates = {
        f"macosx_{built}_{kind}"
        for built in ("11_0", "12_0", "14_0", "15_0")
        for kind in ("arm64", "x86_64", "universal2")
    }
    machine = parse_platform("macosx_{}_{}_{}".format(*release, processor))
    assert set(filter(machine.rank, candidates)) == candidates & set(
        tags.mac_platforms(release, processor)
    )


def test_this_machine():
    supported = set(tags.platform_tags())
    others = {"win32", "macosx_99_0_arm64", "manylinux_2_999_x86_64", "linux_s390x"} - supported
    assert set(filter(running_platform().rank, supported | others)) == supported


@pytest.mark.parametrize(
    ("platform", "machine", "system"),
    [
        ("linux", "x86_64", "linux"),
        ("linux-arm64", "aarch64", "linux"),
        ("windows", "AMD64", "win32"),
        ("win_arm64", "ARM64", "win32"),
        ("macos", "arm64", "darwin"),
    ],
)
def test_markers_are_spelled_as_each_system_reports_them(platform, machine, system):
    target = one_target(parse_selection(variant="cpu", python="3.12", platform=platform))
    markers = marker_environment(target.python, target.platform)
    assert (markers["platform_machine"], markers["sys_platform"]) == (machine, system)


def test_an_emulated_python_on_windows_gets_its_own_wheels(monkeypatch):
    monkeypatch.setattr("platform.system", lambda: "Windows")
    monkeypatch.setattr("platform.machine", lambda: "ARM64")
    monkeypatch.setattr("sysconfig.get_platform", lambda: "win-amd64")
    assert str(running_platform()) == "win_amd64"
