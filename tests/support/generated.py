"""A made-up history with the habits of the real one."""

import datetime as dt
import random

from tests.support.wheels import nightly

PYTHONS = ("cp310", "cp311", "cp312", "cp313", "cp314")
PLATFORMS = ("manylinux_2_28_x86_64", "manylinux_2_28_aarch64", "win_amd64")
VARIANTS = ("cpu", "cu126", "cu128", "cu130")
_LINUX = 'platform_system == "Linux"'


def days_until(last, number):
    return [last - dt.timedelta(back) for back in reversed(range(number))]


def populate(
    index, last, days, listed=60, variants=VARIANTS, pythons=PYTHONS, platforms=PLATFORMS, seed=1
):
    """Add torch, torchvision and torchaudio. Versions move, builds fail, and cu128 retires."""
    chance = random.Random(seed)
    previous = None
    for number, day in enumerate(days_until(last, days)):
        age = (last - day).days
        if age % 45 in (22, 23):
            continue  # An outage.
        minor = 9 + number // 50
        triton = f"3.{minor - 4}.0+git{minor:07x}"
        torch = f"2.{minor}.0.dev{day:%Y%m%d}"
        pins = {
            "torch": [
                f"triton=={triton}; {_LINUX}",
                f"nvidia-nccl-cu13==2.{minor + 19}.0; {_LINUX}",
            ],
            "torchvision": [f"torch=={previous if previous and age % 11 == 4 else torch}"],
            "torchaudio": [f"torch=={torch}"],
        }
        bases = {"torch": f"2.{minor}.0", "torchvision": f"0.{minor + 15}.0"}
        for variant in variants:
            if variant == "cu128" and age < 18:
                continue
            for package, requires in pins.items():
                if chance.random() < 0.02 and age:
                    continue  # A failed build.
                for python in pythons:
                    for platform in platforms:
                        tags = f"{python}-{python}-{platform}"
                        base = bases.get(package, bases["torch"])
                        own = () if (package, variant) == ("torch", "cpu") else requires
                        path = nightly(day, package, base, variant, tags)
                        index.add(
                            path, requires=own, listed=age < listed, metadata_file=age < listed
                        )
                        if "linux" in platform:
                            index.add(f"triton-{triton}-{tags}.whl")
        previous = torch
