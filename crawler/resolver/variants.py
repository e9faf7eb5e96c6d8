"""Which variants run on a GPU, and choosing one for `--variant auto`."""

from __future__ import annotations

from functools import partial

from crawler.catalog.architectures import known_architectures
from crawler.lookup.answer import Inquiry, answer, need_fresh_pages
from crawler.lookup.wheels import up_to_today
from crawler.model.absence import Absence
from crawler.model.days import ONE_DAY
from crawler.model.errors import CannotTellError, NotFoundError
from crawler.model.gpus import VENDOR_OF_FAMILY, Hardware, VariantFit, fit_of
from crawler.model.names import numbers_in
from crawler.model.notices import NoVariantSuits, VariantChosen
from crawler.model.selection import Selection
from crawler.model.settings import Settings
from crawler.model.target import one_target
from crawler.model.variants import cuda_of, family_of, is_preview, plain_variant, variant_order
from crawler.model.wheel import LIVE
from crawler.resolver.days import resolvers_for
from crawler.resolver.obstacles import LONGEST_LAG

# No reading could settle these doubts, so they are no reason to go without the GPU.
_LASTING_DOUBTS = ("unknown capability", "unknown driver", "compat driver")


def judge_variants(
    settings: Settings, selection: Selection, hardware: Hardware
) -> list[VariantFit] | Absence:
    """Each variant's torch of the selected day, or else its newest. Newest variant first."""
    _, python, platform = one_target(selection._replace(variants=("cpu",)))
    limits = tuple(limit for limit in selection.limits if limit.package == "torch")
    torch = selection.of("torch")._replace(pythons=(python,), platforms=(platform,), limits=limits)
    question = partial(_judge, torch=torch, hardware=hardware)
    return answer(settings, torch, question, needs_crawl=True)


def best_variant(fits: list[VariantFit], hardware: Hardware) -> VariantFit | None:
    return next(iter(_usable(fits, hardware)), None)


def _usable(fits: list[VariantFit], hardware: Hardware) -> list[VariantFit]:
    """Best first. Never cpu where there may be a GPU, nor xpu, as most of those are integrated."""
    family = _family_for(hardware)
    own = [one for one in fits if _is_choosable(one.variant, family) and not one.is_retired]
    sure = (one for one in own if one.fit.runs)
    likely = (
        one
        for one in own
        if one.fit.runs is None and (family == "rocm" or one.fit.why in _LASTING_DOUBTS)
    )
    return [*sure, *likely]


def choose_variant(settings: Settings, selection: Selection, hardware: Hardware) -> str:
    """The newest that runs and has the selected packages: for a range, at both its ends."""
    if (family := _family_for(hardware)) == "cpu":
        settings.notify(VariantChosen(hardware, None))
        return "cpu"
    fits: dict[str, VariantFit] | None = None
    for day in dict.fromkeys(filter(None, (selection.first, selection.last))) or [None]:
        judged = judge_variants(settings, selection.on(day)._replace(variants=()), hardware)
        if isinstance(judged, Absence):
            settings.notify(NoVariantSuits(hardware, [], judged))
            raise (NotFoundError if judged.is_certain else CannotTellError)("No variant is chosen.")
        of_day = {one.variant: one for one in judged if _is_choosable(one.variant, family)}
        fits = _worse(fits or {}, of_day) if fits is not None else of_day
    own = list((fits or {}).values())
    if usable := _usable(own, hardware):
        wanted = selection.or_core_packages()
        best = _first_with_a_set(settings, wanted, usable)
        passed_over = (one.variant for one in usable[: usable.index(best)])
        settings.notify(VariantChosen(hardware, best, passed_over, wanted.packages))
        return best.variant
    settings.notify(NoVariantSuits(hardware, own))
    if any(one.fit.runs is None and not one.is_retired for one in own):
        raise CannotTellError("Cannot tell which variant suits this GPU: give --variant, or --gpu.")
    raise NotFoundError("No build suits this GPU. `--variant cpu` runs without it.")


def _first_with_a_set(
    settings: Settings, wanted: Selection, usable: list[VariantFit]
) -> VariantFit:
    """If none has a set, the first, whose reason the command then gives."""
    if len(usable) == 1 or wanted.packages == ("torch",):
        return usable[0]

    def question(inquiry: Inquiry) -> VariantFit:
        with_other_days = []
        for one in usable:
            own = wanted._replace(variants=(one.variant,))
            [resolver] = resolvers_for(inquiry, own)
            if ends := [day for day in (wanted.first, wanted.last) if day]:
                if all(map(resolver.works, ends)):
                    return one
                with inquiry.gaps.ignoring():
                    day = resolver.first_working(filter(wanted.includes, resolver.days()))
            else:
                need_fresh_pages(inquiry, own)
                day = resolver.first_working(reversed(resolver.days()))
                # A package that stopped being built for this variant still has its old days.
                if day and one.date - day <= LONGEST_LAG * ONE_DAY:
                    return one
            if day:
                with_other_days.append(one)
        return next(iter(with_other_days), usable[0])

    return answer(settings, wanted._replace(variants=()), question)


def _worse(first: dict[str, VariantFit], last: dict[str, VariantFit]) -> dict[str, VariantFit]:
    return {
        name: min(one, last[name], key=lambda one: (False, None, True).index(one.fit.runs))
        for name, one in first.items()
        if name in last
    }


def _family_for(hardware: Hardware) -> str:
    usable = (name for name in ("cu", "rocm") if hardware.made_by(VENDOR_OF_FAMILY[name]))
    return next(usable, "cu" if hardware.failure else "cpu")


def _is_choosable(variant: str, family: str) -> bool:
    is_plain = plain_variant(variant) == variant and not is_preview(variant)
    return is_plain and family_of(variant) == family


def _judge(inquiry: Inquiry, torch: Selection, hardware: Hardware) -> list[VariantFit] | Absence:
    reader, evidence, gaps = inquiry
    if not torch.first:
        need_fresh_pages(inquiry, torch)
    elif doubt := evidence.doubt(torch):
        gaps.need_days(doubt)
    usable = torch._replace(states=(*LIVE, "unchecked") if torch.first else LIVE)
    variants = sorted(reader.variants_with(usable), key=variant_order, reverse=True)
    fits = (_fit(inquiry, usable._replace(variants=(name,)), hardware) for name in variants)
    in_order = sorted(filter(None, fits), key=lambda one: family_of(one.variant) != "cu")
    return in_order or evidence.absence(up_to_today(torch) if torch.first else torch)


def _fit(inquiry: Inquiry, torch: Selection, hardware: Hardware) -> VariantFit | None:
    reader, evidence, gaps = inquiry
    [variant], [platform] = torch.variants, torch.platforms
    day = reader.newest_day(torch)
    records = [r for r in reader.records(torch.on(day)) if r.wheel.variant] if day else []
    if not (day and records):
        return None
    record = max(records, key=lambda one: numbers_in(one.wheel.version))
    known = known_architectures(reader, torch.on(None))
    own = (built for built in known if built.version == record.wheel.version and built.day == day)
    architectures = next((built.architectures for built in own), None)
    if architectures is None and cuda_of(variant):
        gaps.architectures.add(record.path)
    judge = partial(fit_of, variant, hardware=hardware, system=platform.system)
    fit = judge(architectures)
    suited = (built.day for built in known if not fit.runs and judge(built.architectures).runs)
    is_retired = not torch.first and bool(evidence.retirement("torch", variant))
    return VariantFit(variant, day, architectures, fit, is_retired, max(suited, default=None))
