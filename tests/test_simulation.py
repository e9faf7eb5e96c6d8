"""A cron job lives through a generated year. `make test` runs eight weeks of it."""

import os
import random
from itertools import chain, product
from typing import NamedTuple

import pytest
from aiohttp import web

from crawler import Catalog
from tests.support import blocks
from tests.support.days import ago
from tests.support.standin import refusal
from tests.support.wheels import nightly

IS_LONG = bool(os.environ.get("CRAWLER_LONG_TESTS"))
DAYS = 365 if IS_LONG else 56
LISTED_DAYS = 9
SERIES = list(product(("torch", "torchvision"), ("cpu", "cu130")))
TROUBLES = (
    *("down", "no cron", "stale pages", "stale mirror", "clock ahead", "clock behind"),
    *("flaky", "cached", "one folder", "refused pages", "purge", "restore"),
)


class Build(NamedTuple):
    path: str
    package: str
    variant: str
    day: int
    arrives: int


class World:
    def __init__(self, seed, index):
        self.chance, self.index = random.Random(seed), index
        self.builds, self.purged, self.ever_purged = list(self._generate()), set(), set()

    def _generate(self):
        outage = range(start := self.chance.randrange(DAYS - 15), start + 6)
        for day in (day for day in range(-25, DAYS + 40) if day not in outage):
            for package, variant in SERIES:
                if self.chance.random() > 0.04:
                    path = nightly(ago(-day), package, f"2.{(day + 500) // 45}.0", variant)
                    delay = self.chance.choices([0, 1, 2], [20, 1, 1])[0]
                    yield Build(path, package, variant, day, day + delay)

    def existing(self, day):
        return [b for b in self.builds if b.arrives <= day and b.path not in self.purged]

    def publish(self, files_of, pages_of):
        self.index.files.clear()
        for build in self.existing(files_of):
            is_listed = build.arrives <= pages_of and build.day > pages_of - LISTED_DAYS
            self.index.add(build.path, listed=is_listed, metadata_file=False)

    def troubles(self):
        """Each kind in turn, for a few days, with a healthy day or two between."""
        while True:
            for trouble in self.chance.sample(TROUBLES, len(TROUBLES)):
                yield from [trouble] * (12 if trouble == "no cron" else self.chance.randint(1, 4))
                yield from [None] * self.chance.randint(0, 3)

    def fault(self, trouble):
        return {
            "down": lambda *_: web.Response(status=503),
            "flaky": blocks.at_random(0.3, self.chance.random()),
            "cached": blocks.behind_a_cache(self.index),
            "one folder": blocks.refusing(lambda path: path.startswith("cu130/")),
            "refused pages": lambda _, path: refusal() if path.endswith("/") else None,
        }.get(trouble, lambda *_: None)


def assert_nothing_false(cli, world, day):
    states = cli.states()
    assert {path for path, state in states.items() if state == "gone"} <= world.ever_purged, day
    assert set(states) <= {build.path for build in world.builds}
    for build in world.builds:
        if build.day <= day + 5 and build.path not in {*states, *world.ever_purged}:
            selection = {"package": build.package, "variant": build.variant}
            assert not Catalog().covers(ago(-build.day), **selection), (day, build)


@pytest.mark.parametrize("seed", range(4 if IS_LONG else 1))
def test_nothing_false_is_ever_said_and_healthy_runs_reach_the_truth(cli, index, clock, seed):
    world, known, fresh, uploaded = World(seed, index), set(), 0, 0
    for day, trouble in zip(range(DAYS), chain([None], world.troubles()), strict=False):
        if trouble == "purge":
            world.purged |= {build.path for build in world.existing(day - 2 * LISTED_DAYS)[:30]}
            world.ever_purged |= world.purged
        elif trouble == "restore":
            world.purged.clear()
        fresh = fresh if trouble in ("stale pages", "stale mirror") else day
        uploaded = uploaded if trouble == "stale mirror" else day
        world.publish(uploaded, fresh)
        index.fault = world.fault(trouble)
        clock.set(day + {"clock ahead": 3000, "clock behind": -500}.get(trouble, 0))
        if trouble != "no cron":
            code = cli("crawl --quiet --retries 1 --probe-budget 1500", code=None).code
            fails = trouble in ("down", "refused pages", "clock behind", "flaky", "one folder")
            assert code == (3 if fails else 0) or (trouble, code) == ("cached", 3), (day, trouble)
        clock.set(day)
        assert_nothing_false(cli, world, day)
        assert known <= (known := set(cli.states()))
    index.fault = lambda *_: None
    # Long enough for every gone wheel's turn to come.
    for day in (DAYS, DAYS + 1, DAYS + 70):
        world.publish(DAYS + 1, DAYS + 1)
        clock.set(day)
        cli("crawl --quiet")
    live = {path for path, state in cli.states().items() if state in ("listed", "unlisted")}
    assert live == {build.path for build in world.existing(DAYS + 1)}
    for (package, variant), day in product(SERIES, range(-20, DAYS - 3)):
        assert Catalog().covers(ago(-day), package=package, variant=variant)
