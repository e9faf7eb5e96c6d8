"""Asking for exact versions by name, which needs no search."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from crawler.catalog.evidence import Evidence
from crawler.catalog.leads import close_leads, open_leads, store_missing
from crawler.catalog.pages import variant_folders
from crawler.catalog.probes import store_found
from crawler.catalog.refusals import store_refusals
from crawler.crawl.session import Run
from crawler.model.names import WheelPath
from crawler.model.selection import Selection
from crawler.model.variants import is_guessable
from crawler.model.wheel import LIVE
from crawler.probe.discovery import load_history
from crawler.probe.planner.exact import names_of_pin
from crawler.probe.prober import Answers, Prober

_WAVES = (1, 3, 100)  # Names at a time, since the first that answers makes the rest needless.


async def ask_for_pins(run: Run, prober: Prober, pins: Sequence[Selection]) -> list[Selection]:
    """Returns those that are settled: found, or refused under every likely name."""
    settled_day, variants = Evidence(run.reader).settled_day, variant_folders(run.reader)
    packages = {"torch", *(pin.first_package for pin in pins)}
    histories = {name: load_history(run, Selection(), name, settled_day) for name in packages}
    names = {
        pin: names_of_pin(
            histories[pin.first_package].narrowed(pin), variants, histories["torch"].known
        )
        for pin in pins
    }
    found: set[WheelPath] = set()
    refused: set[WheelPath] = set()

    async def keep(answers: Answers) -> None:
        refused.update(wheel for wheel, content in answers.items() if content is None)
        await keep_found(run, answers)

    def is_found(pin: Selection) -> bool:
        return not found.isdisjoint(names[pin])

    asked: set[WheelPath] = set()
    for size in _WAVES:
        unasked = (
            [name for name in names[pin] if name not in asked] for pin in pins if not is_found(pin)
        )
        wave = list(dict.fromkeys(name for some in unasked for name in some[:size]))
        asked.update(wave)
        found.update(
            w for w, content in (await prober.ask(wave, keep)).items() if content is not None
        )
    if all(map(is_found, pins)):
        prober.drop_refusals()  # Vouching for them would cost more than the finds did.
    await prober.confirm()
    missing = [
        p for p in pins if names[p] and refused.issuperset(names[p]) and p.days()[0] <= settled_day
    ]
    certain = [pin for pin in missing if _is_whole_name(run, pin)]
    async with run.writer.transaction():
        await store_refusals(run.writer, (name for pin in missing for name in names[pin]))
        for pin in certain:
            await store_missing(run.writer, pin)
    return [*filter(is_found, pins), *missing]


def _is_whole_name(run: Run, selection: Selection) -> bool:
    """False if the pin leaves out a build number that the name would have."""
    known = partial(run.reader.local_versions, selection.first_package)
    return any("+" in limit.specifier for limit in selection.limits) or all(
        is_guessable(variant, known(variant)) for variant in selection.variants
    )


async def follow_leads(run: Run, prober: Prober, selection: Selection) -> set[str]:
    """Ask for the versions that imports have named. Returns their packages, to search on from."""
    leads = {
        lead.selection: lead
        for lead in open_leads(run.reader)
        if lead.package in (selection.packages or (lead.package,))
        and selection.accepts_variant(lead.variant or None)
    }
    if not leads:
        return set()
    known = [pin for pin in leads if run.reader.newest_day(pin._replace(states=LIVE))]
    settled = known + await ask_for_pins(run, prober, [pin for pin in leads if pin not in known])
    async with run.writer.transaction():
        await close_leads(run.writer, [leads[pin] for pin in settled])
    return {pin.first_package for pin in settled}


async def keep_found(run: Run, answers: Answers) -> None:
    found = {wheel: content for wheel, content in answers.items() if content is not None}
    async with run.writer.transaction():
        await store_found(run.writer, found)
    run.report.found += len(found)
