"""Asking whether known wheels are still there."""

from __future__ import annotations

from collections.abc import Sequence

from crawler.catalog import probes
from crawler.catalog.probes import Suspect
from crawler.context import Run
from crawler.model.names import WheelPath
from crawler.probe.prober import Answers, Prober

_BATCH = 1024


async def verify(run: Run, prober: Prober, suspects: Sequence[Suspect]) -> None:
    """Probe known wheels. One that this catalog has seen is called gone only if refused twice,
    with a good control check between, so that a short block cannot erase it.
    """
    was_seen = {suspect.wheel for suspect in suspects if suspect.was_seen}
    refused_once: list[WheelPath] = []

    async def keep(answers: Answers) -> None:
        async with run.writer.transaction():
            await probes.store_answers(run.writer, answers)
        run.report.confirmed += sum(answers.values())
        run.report.gone += len(answers) - sum(answers.values())

    async def keep_unless_in_doubt(answers: Answers) -> None:
        doubted = {wheel for wheel, exists in answers.items() if not exists and wheel in was_seen}
        refused_once.extend(doubted)
        await keep({wheel: exists for wheel, exists in answers.items() if wheel not in doubted})

    start = 0
    while start < len(suspects) and not prober.stopped:
        size = max(1, min(_BATCH, prober.left * 2 // 5))  # Leaves room to ask twice.
        await prober.ask([s.wheel for s in suspects[start : start + size]], keep_unless_in_doubt)
        await prober.confirm()
        await prober.ask(sorted(refused_once), keep)
        await prober.confirm()
        refused_once.clear()
        start += size
