"""A small index whose older nightlies have left the listing, for tests that install them."""

import platform
import sys
from itertools import product

from tests.support.days import ago
from tests.support.wheels import nightly

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
OWN = f"cp{PYTHON.replace('.', '')}"
MACHINES = (f"linux_{platform.machine()}", "win_amd64")
TAGS = [f"{python}-{python}-{machine}" for python in (OWN, "cp310") for machine in MACHINES]
HERE = TAGS[0]
OLD, NEW = 40, 4
_LINUX = '; platform_system == "Linux"'
NEEDS = {
    OLD: [f"pytorch-triton==3.4.0+gitaaaaaaa1{_LINUX}", f"nvidia-nccl-cu12==2.27{_LINUX}"],
    NEW: [f"triton==3.6.0+gitbbbbbbb2{_LINUX}", f"nvidia-nccl-cu12==2.29{_LINUX}"],
}
LIBRARIES = [f"nvidia_nccl_cu12-{version}-py3-none-any.whl" for version in ("2.27", "2.29")]


def version(back, package="torch", local=""):
    bases = {"torch": ("2.9.0", "2.10.0"), "torchvision": ("0.24.0", "0.25.0")}
    return f"{bases[package][back < 20]}.dev{ago(back):%Y%m%d}{local}"


def path_of(back, package="torch", variant="cu128", tags=HERE):
    base = version(back, package).partition(".dev")[0]
    return nightly(ago(back), package, base, variant, tags)


def publish(index):
    for back, variant, tags in product((*range(1, 9), *range(38, 43)), ("cu128", "cpu"), TAGS):
        needs = NEEDS[NEW if back < 20 else OLD] if variant != "cpu" else []
        index.add(path_of(back, "torch", variant, tags), requires=needs, listed=back < 20)
        vision = path_of(back, "torchvision", variant, tags)
        index.add(vision, requires=[f"torch=={version(back)}"], listed=back < 20)
    for name, tags in product(
        ("pytorch_triton-3.4.0+gitaaaaaaa1", "triton-3.6.0+gitbbbbbbb2"), TAGS
    ):
        if "linux" in tags:
            index.add(f"{name}-{tags}.whl", checksum=False)


# torch's version: its channel, torchvision's version, and triton's.
RELEASES = {
    "2.8.0": ("stable", "0.23.0", "3.4.0"),
    "2.9.0": ("stable", "0.24.0", "3.5.0"),
    "2.9.1": ("stable", "0.24.1", "3.5.1"),
    "2.10.0": ("test", "0.25.0", "3.6.0"),
}


def release_path(release, package="torch", variant="cu128", tags=HERE):
    """The path of the package's wheel that goes with this version of torch."""
    channel, vision, triton = RELEASES[release]
    if package == "triton":
        return f"{channel}/triton-{triton}-{tags}.whl"
    own = vision if package == "torchvision" else release
    return f"{channel}/{variant}/{package}-{own}+{variant}-{tags}.whl"


def publish_releases(index):
    for release, variant, tags in product(RELEASES, ("cu128", "cpu"), TAGS):
        needs = [f"triton=={RELEASES[release][2]}{_LINUX}", f"nvidia-nccl-cu12==2.27{_LINUX}"]
        torch = release_path(release, "torch", variant, tags)
        index.add(torch, requires=needs if variant != "cpu" else [])
        vision = release_path(release, "torchvision", variant, tags)
        index.add(vision, requires=[f"torch=={release}"])
        if "linux" in tags:
            index.add(release_path(release, "triton", tags=tags))
