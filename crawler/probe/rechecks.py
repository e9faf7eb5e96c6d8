"""Asking whether known wheels are still there, or are back."""

from __future__ import annotations

from collections.abc import Sequence

from crawler.catalog.probes import (
    Suspect,
    gone_wheels_due,
    hasten_gone_rechecks,
    store_found,
    store_gone,
    take_back_gone,
)
from crawler.crawl.session import Run
from crawler.model.names import WheelPath
from crawler.model.selection import Selection
from crawler.probe.prober import Answers, Prober

_BATCH = 1024
_MANY = 32


async def verify(run: Run, prober: Prober, suspects: Sequence[Suspect]) -> int:
    """Returns how many gone wheels are back."""
    verification, start = _Verification(run, prober), 0
    while start < len(suspects) and await prober.start():
        size = max(1, min(_BATCH, prober.left * 2 // 5 - 1))  # Leaves room to ask twice.
        await verification.ask(suspects[start : start + size])
        start += size
    return verification.returned


async def recheck_gone(run: Run, prober: Prober, selection: Selection, share: int) -> None:
    """Ask again for the gone wheels whose turn it is: beyond its share, while some come back."""
    while await verify(run, prober, gone_wheels_due(run.reader, selection, share)):
        async with run.writer.transaction():
            await hasten_gone_rechecks(run.writer, run.started_at)


class _Verification:
    """A wheel becomes gone only if it is refused twice, with a check for a block after each."""

    def __init__(self, run: Run, prober: Prober) -> None:
        self._run, self._prober = run, prober
        self._suspects: dict[WheelPath, Suspect] = {}
        self._refused_once: list[WheelPath] = []
        self._newly_gone: list[WheelPath] = []
        self._unseen_in_a_row = 0
        self.returned = 0
        prober.if_flaky(self._take_back)

    async def ask(self, suspects: Sequence[Suspect]) -> None:
        self._suspects = {suspect.wheel: suspect for suspect in suspects}
        self._refused_once = []
        await self._prober.ask(list(self._suspects), self._keep_first_answers)
        await self._prober.confirm()
        unseen = {suspect.wheel for suspect in suspects if not suspect.was_seen}
        is_purge = unseen.issubset(self._refused_once) and not self._prober.is_blocked
        self._unseen_in_a_row = self._unseen_in_a_row + len(unseen) if is_purge else 0
        # A fault that strikes at random does not take every one of many.
        if self._unseen_in_a_row > _MANY:
            await self._keep(dict.fromkeys(unseen))
            self._refused_once = [wheel for wheel in self._refused_once if wheel not in unseen]
        await self._prober.ask_again(self._refused_once, self._keep)

    async def _keep_first_answers(self, answers: Answers) -> None:
        doubted = {
            w for w, found in answers.items() if found is None and not self._suspects[w].is_gone
        }
        self._refused_once += sorted(doubted)
        await self._keep({w: found for w, found in answers.items() if w not in doubted})

    async def _keep(self, answers: Answers) -> None:
        found = {wheel: content for wheel, content in answers.items() if content is not None}
        refused = [wheel for wheel in answers if wheel not in found]
        async with self._run.writer.transaction():
            await store_found(self._run.writer, found)
            await store_gone(self._run.writer, refused)
        newly_gone = [wheel for wheel in refused if not self._suspects[wheel].is_gone]
        self._newly_gone += newly_gone
        self._run.report.gone += len(newly_gone)
        self._run.report.confirmed += len(found)
        self.returned += sum(self._suspects[wheel].is_gone for wheel in found)

    async def _take_back(self) -> None:
        await take_back_gone(self._run.writer, self._newly_gone)
        self._run.report.gone -= len(self._newly_gone)
