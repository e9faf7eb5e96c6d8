"""Control wheels: those known to exist, whose answers show that a refusal is the index's own."""

from __future__ import annotations

import random
from collections import deque
from collections.abc import Collection, Mapping
from contextlib import suppress

from crawler.catalog.probes import likeliest_wheels, listed_since
from crawler.crawl.session import Run
from crawler.model.names import WheelPath
from crawler.model.packages import CORE_PACKAGES

_FALLBACKS = 5


class Pool:
    """Controls that are alike. A `listed` one was on a page during this run."""

    def __init__(self, wheels: Mapping[WheelPath, bool], *, listed: bool) -> None:
        self.listed = listed
        order = list(wheels)
        if listed:
            random.shuffle(order)
            order.sort(key=lambda wheel: "+" not in wheel.version)  # A proxy may decode the plus.
        self._fresh = deque(wheel for wheel in order if not wheels[wheel])
        self._used = deque(wheel for wheel in order if wheels[wheel])
        self._spare = len(self._fresh) // 2

    def __bool__(self) -> bool:
        return bool(self._fresh or self._used)

    def take(self, asked: Collection[WheelPath]) -> WheelPath:
        """One never asked for, since a cache in front of a block still serves what it has served.

        Half of those are left for the next run.
        """
        while self._fresh and self._fresh[0] in asked:
            self._used.append(self._fresh.popleft())
        is_fresh = len(self._fresh) > self._spare or not self._used
        self._used.append((self._fresh if is_fresh else self._used).popleft())
        return self._used[-1]

    def discard(self, wheel: WheelPath) -> None:
        with suppress(ValueError):
            self._used.remove(wheel)


class Controls:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._listed: dict[str, dict[WheelPath, bool]] = {}
        self._pools: dict[tuple[str, str | None], Pool] = {}
        self._general: Pool | None = None

    async def general(self) -> Pool:
        for package in CORE_PACKAGES:
            if self._general is None and (pool := await self._pool(package, None)):
                self._general = pool
        if not self._general:
            async with self._run.writer.transaction():
                wheels = await likeliest_wheels(self._run.writer, _FALLBACKS)
            self._general = Pool(dict.fromkeys(wheels, True), listed=False)
        return self._general

    async def like(self, package: str, folder: str) -> list[Pool]:
        """Those that a block on this package or this folder would catch too."""
        if own := await self._pool(package, folder):
            return [own]
        return list(
            filter(None, [await self._pool("torch", folder), await self._pool(package, None)])
        )

    async def _pool(self, package: str, folder: str | None) -> Pool:
        if package not in self._listed:
            async with self._run.writer.transaction():
                listed = await listed_since(self._run.writer, package, self._run.started_at)
            self._listed[package] = listed
        if (package, folder) not in self._pools:
            wheels = self._listed[package].items()
            alike = {wheel: asked for wheel, asked in wheels if folder in (None, wheel.folder)}
            self._pools[package, folder] = Pool(alike, listed=True)
        return self._pools[package, folder]
