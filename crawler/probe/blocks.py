"""Tell a missing file from a blocked client, since both get 403.

A refusal is believed only if a control, which is a wheel known to exist, answers after it.
"""

from __future__ import annotations

import random
from collections import deque
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from crawler.catalog.probes import likeliest_wheels, listed_since
from crawler.crawl.session import Session
from crawler.index.client import Client
from crawler.index.retries import Budget, FetchError
from crawler.model.names import WheelPath
from crawler.model.packages import CORE_PACKAGES
from crawler.model.wheel import Content
from crawler.workers import for_each

_FALLBACKS = 5
_REFUSALS = (403, 404, 410)
SURVEY_SIZE = 20  # A block that drops three requests in ten passes so many once in 1,000 runs.
_TRIES = 5
_FOLDER_CHECK_LASTS = 8  # Checks after which each package and folder is tried anew.
_series_of = attrgetter("folder", "spelling", "python", "abi", "platform")


class ControlPool:
    """Hold the control wheels of one package or folder.

    A `listed` pool's wheels were on a page during this run.
    """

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
        """Return the next control, if possible one that was never requested.

        A cache in front of a block still serves what it has served. Half of the unrequested
        controls are left for the next run.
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
    """Choose control wheels from the catalog."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._listed: dict[str, dict[WheelPath, bool]] = {}
        self._pools: dict[tuple[str, str | None], ControlPool] = {}
        self._general: ControlPool | None = None

    async def general(self) -> ControlPool:
        for package in CORE_PACKAGES:
            if self._general is None and (pool := await self._pool(package, None)):
                self._general = pool
        if not self._general:
            async with self._session.writer.transaction():
                wheels = await likeliest_wheels(self._session.writer, _FALLBACKS)
            self._general = ControlPool(dict.fromkeys(wheels, True), listed=False)
        return self._general

    async def like(self, package: str, folder: str) -> list[ControlPool]:
        """Return the pools that a block on this package or this folder would catch too."""
        if own := await self._pool(package, folder):
            return [own]
        return list(
            filter(None, [await self._pool("torch", folder), await self._pool(package, None)])
        )

    async def _pool(self, package: str, folder: str | None) -> ControlPool:
        if package not in self._listed:
            async with self._session.writer.transaction():
                listed = await listed_since(self._session.writer, package, self._session.started_at)
            self._listed[package] = listed
        if (package, folder) not in self._pools:
            wheels = self._listed[package].items()
            alike = {wheel: asked for wheel, asked in wheels if folder in (None, wheel.folder)}
            self._pools[package, folder] = ControlPool(alike, listed=True)
        return self._pools[package, folder]


class Refusal(NamedTuple):
    """How a refusal looks, which can tell a proxy's from the index's own."""

    status: int
    server: str | None
    content_type: str | None
    was_redirected: bool

    def resembles(self, missing: Refusal) -> bool:
        """Return whether this looks like the refusal of a missing file.

        A block says 403. The other refusals are about the file, whoever gives them.
        """
        return self == missing or (
            self.status != 403 and self.was_redirected == missing.was_redirected
        )


class Host:
    """Request single wheels from the file host, without downloading them."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._head_fails = False

    async def ask(self, wheel: WheelPath, budget: Budget) -> Content | Refusal:
        """Request a wheel, and return its hash and size or the refusal.

        Raises FetchError for any answer that is neither.
        """
        path = str(wheel)
        reply = await (self._client.peek if self._head_fails else self._client.head)(path, budget)
        if reply.was_redirected and reply.status in _REFUSALS and not self._head_fails:
            # A redirect can lead to a URL that is signed for GET alone.
            reply = await self._client.peek(path, budget)
            self._head_fails = self._head_fails or reply.status not in _REFUSALS
        content_type = reply.headers.get("Content-Type")
        if reply.status in _REFUSALS:
            return Refusal(
                reply.status, reply.headers.get("Server"), content_type, reply.was_redirected
            )
        if reply.status not in (200, 206):
            raise FetchError(f"HTTP {reply.status}")
        if (content_type or "").startswith("text/html"):
            raise FetchError("a web page answered, not a wheel")
        return reply.content


class BlockedError(Exception):
    def __init__(self, reason: str, *, is_flaky: bool = False) -> None:
        super().__init__(reason)
        self.is_flaky = is_flaky  # Then earlier refusals that passed the checks are suspect too.


def flaky_block(wheel: WheelPath) -> BlockedError:
    return BlockedError(f"{wheel} was refused, and then answered", is_flaky=True)


class BlockChecks:
    """Check with control wheels that refusals do not come from a block.

    Each method raises BlockedError, or BudgetSpent if it could not finish.
    """

    def __init__(self, session: Session, host: Host, survey_size: int) -> None:
        self._session, self._host = session, host
        self._controls = Controls(session)
        self._survey_size = survey_size
        self._owed = self._survey_size
        self._missing: Refusal | None = None
        self._open: set[tuple[str, str]] = set()
        self._rounds = 0
        self._live_series: set[object] = set()
        self._holes_owed = self._survey_size // 2
        self._dead_links: set[WheelPath] = set()
        self.answered: dict[WheelPath, Content] = {}

    async def calibrate(self, budget: Budget) -> None:
        """Learn that the host tells a wheel that exists from one that cannot, and how."""
        control = await self._check(await self._controls.general(), budget)
        with suppress(FetchError):  # No false yes, at least.
            answer = await self._host.ask(control._replace(version="0.0.0.dev19700101"), budget)
            if isinstance(answer, Content):
                raise BlockedError("the host answers even for wheels that cannot exist")
            self._missing = answer

    def inspect(self, wheel: WheelPath, refusal: Refusal) -> None:
        if self._missing and not refusal.resembles(self._missing):
            raise BlockedError(f"{wheel} was not refused in the way that a missing file is")

    async def recheck_gaps(
        self, refused: Iterable[WheelPath], found: Iterable[WheelPath], budget: Budget
    ) -> None:
        """Request a sample of the refused wheels again, where their series exists.

        A rare fault slips past the controls, but it leaves holes in such series.
        """
        self._live_series.update(map(_series_of, found))
        holes = [wheel for wheel in refused if _series_of(wheel) in self._live_series]
        sample = random.sample(holes, min(len(holes), self._holes_owed, budget.left // 10))
        self._holes_owed -= len(sample)

        async def ask(wheel: WheelPath) -> None:
            with suppress(FetchError):
                if isinstance(await self._host.ask(wheel, budget), Content):
                    raise flaky_block(wheel)

        await for_each(sample, ask, self._session.workers)
        if self._rounds % 2:
            self._holes_owed = max(self._holes_owed, 1)

    @property
    def owed(self) -> int:
        """The checks that the next refusals will cost, beside one for each package and folder."""
        return max(1, self._owed)

    def forget_checked_folders(self) -> None:
        self._open.clear()

    async def confirm_refusals(
        self, refused: Iterable[WheelPath], found: Iterable[WheelPath], budget: Budget
    ) -> None:
        """Check that controls still answer after these refusals.

        It requests one for each package and folder, and once a run a wider sample.
        """
        self._rounds += 1
        if self._rounds % _FOLDER_CHECK_LASTS == 0:
            self.forget_checked_folders()
        self._open.update((wheel.package, wheel.folder) for wheel in found)
        kinds = sorted({(wheel.package, wheel.folder) for wheel in refused} - self._open)
        pools = dict.fromkeys(chain(*[await self._controls.like(*kind) for kind in kinds]))

        async def check_like(pool: ControlPool) -> None:
            await self._check(pool, budget)

        async def check_any(_: int) -> None:
            await self._check(await self._controls.general(), budget)

        await for_each(pools, check_like, self._session.workers)
        self._open.update(kinds)
        self._owed = max(self._owed, 0 if pools else 1)
        while self._owed > 0:
            await for_each(range(self._owed), check_any, self._session.workers)

    async def _check(self, pool: ControlPool, budget: Budget) -> WheelPath:
        reason = "the catalog has none"
        for _ in range(_TRIES):
            if not pool:
                break
            control = pool.take(self.answered)
            try:
                if await self._answers(control, budget):
                    self._owed -= 1
                    return control
            except FetchError as error:
                reason = f"{control}: {error}"
                break
            reason = f"{control} was refused"
            pool.discard(control)
            if pool.listed:  # One can be a dead link, which calls for a wider survey.
                self._dead_links.add(control)
                self._owed = 2 * self._survey_size
            if len(self._dead_links) > 1:
                break
        raise BlockedError(f"no control wheel answers ({reason})")

    async def _answers(self, control: WheelPath, budget: Budget) -> bool:
        answer = await self._host.ask(control, budget)
        if isinstance(answer, Content):
            self.answered[control] = answer
            return True
        if isinstance(await self._host.ask(control, budget), Content):
            raise flaky_block(control)
        return False
