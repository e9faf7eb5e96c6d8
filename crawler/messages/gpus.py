"""Why a variant runs on a GPU, or does not."""

from __future__ import annotations

from collections.abc import Sequence

from crawler.messages.absence import absence_error
from crawler.model.gpus import (
    NEWEST_KNOWN_CUDA,
    VENDOR_OF_FAMILY,
    Fit,
    Gpu,
    Hardware,
    Numbers,
    VariantFit,
)
from crawler.model.notices import NoVariantSuits, VariantChosen, WillNotRun
from crawler.model.text import align
from crawler.model.variants import family_of

_VENDORS = {"nvidia": "NVIDIA", "amd": "AMD", "intel": "Intel"}
_ANSWERS = {True: "yes", False: "no", None: "cannot tell"}


def describe_hardware(hardware: Hardware) -> str:
    gpus = " and ".join(dict.fromkeys(map(_gpu, hardware.gpus)))
    if hardware.failure:
        return f"{gpus or 'an unknown GPU'} (nvidia-smi failed: {hardware.failure})"
    if hardware.hidden_by and not gpus:
        return f"no GPU that {hardware.hidden_by} leaves visible"
    return (gpus or "no GPU") + (f", driver {_driver(hardware.driver)}" if hardware.driver else "")


def describe_fit(variant: str, fit: Fit, hardware: Hardware) -> str:
    gpu, least = _gpu(fit.gpu) if fit.gpu else "", _driver(fit.least_driver)
    driver, vendor = _driver(hardware.driver), VENDOR_OF_FAMILY.get(family_of(variant))
    compat = hardware.compat.folder if hardware.compat else ""
    visible = f" that {hardware.hidden_by} leaves visible" if hardware.hidden_by else ""
    reason = {
        "needs no gpu": "it needs no GPU",
        "has code": f"it has code for {gpu}",
        "has ptx": f"its PTX compiles for {gpu}, slowly at first",
        "no such gpu": f"there is no {_VENDORS.get(vendor or '')} GPU{visible}",
        "no code": f"it has no code for {gpu}",
        "old driver": f"it needs driver {least} or later, not {driver}",
        "old driver for ptx": f"it has only PTX for {gpu}, which needs driver {least} or later",
        "undetected": f"nvidia-smi failed: {hardware.failure}",
        "unread": "its architectures have not been read; --online reads them",
        "not in the wheel": "the wheel does not say which GPUs it was built for",
        "unknown capability": "the GPU's compute capability is not known; --gpu gives it",
        "unknown driver": "it is not known which driver this CUDA needs",
        "unknown order": (
            f"it does not run on {gpu}, which CUDA_VISIBLE_DEVICES may or may not name;"
            " use the GPUs' UUIDs there, or set CUDA_DEVICE_ORDER=PCI_BUS_ID"
        ),
        "compat driver": (
            f"it needs driver {least} or later, not {driver}, so it runs only if NVIDIA's"
            f" compat libcuda in {compat} is loaded and supports this GPU"
        ),
    }[fit.why]
    if fit.runs and least and not driver:
        reason += f", given driver {least} or later"
    if fit.is_driver_behind:
        reason += f"; torch.compile may fail, as driver {driver} is older than this CUDA"
    elif fit.runs and fit.is_cuda_unknown:
        reason += "; torch.compile may fail if the driver is older than this CUDA"
    if fit.is_cuda_unknown and (fit.runs or "driver" in fit.why):
        newest = ".".join(map(str, NEWEST_KNOWN_CUDA))
        reason += f" (inferred: the table of drivers ends at CUDA {newest})"
    return reason


def reason_for(one: VariantFit, hardware: Hardware) -> str:
    reason = describe_fit(one.variant, one.fit, hardware)
    if one.is_retired:
        reason += f"; it is retired, and its last known build for this target is from {one.date}"
    if one.last_suited:
        reason += f"; the last day known to suit is {one.last_suited}"
    return reason


def fit_lines(fits: Sequence[VariantFit], hardware: Hardware) -> list[str]:
    rows = [
        (
            one.variant,
            str(one.date),
            _ANSWERS[one.fit.runs],
            " ".join(one.architectures or "-").replace("sm_", ""),
            reason_for(one, hardware),
        )
        for one in fits
    ]
    return align([("VARIANT", "DAY", "RUNS", "ARCHITECTURES", "REASON"), *rows])


def fit_json(one: VariantFit, hardware: Hardware, best: VariantFit | None) -> dict[str, object]:
    return {
        "variant": one.variant,
        "architectures": one.architectures or None,
        "runs": one.fit.runs,
        "reason": reason_for(one, hardware),
        "date": one.date,
        "retired": one.is_retired,
        "last_suited": one.last_suited,
        "auto": one == best,
    }


def describe_choice(notice: VariantChosen | NoVariantSuits | WillNotRun) -> list[str]:
    hardware = notice.hardware
    if isinstance(notice, WillNotRun):
        reason = describe_fit(notice.variant, notice.fit, hardware)
        return [f"Warning: this {notice.variant} torch cannot run on the GPU: {reason}."]
    if isinstance(notice, NoVariantSuits):
        if notice.absence:
            return str(absence_error(notice.absence)).splitlines()
        reasons = [f"  {one.variant}: {reason_for(one, hardware)}" for one in notice.fits]
        return [f"For {describe_hardware(hardware)}:", *(reasons or ["  no such torch was built"])]
    if not (choice := notice.choice):
        intel = " For the Intel GPU, give --variant xpu." if hardware.made_by("intel") else ""
        why = "there is no NVIDIA or AMD GPU"
        if hardware.hidden_by:
            why = f"{hardware.hidden_by} leaves no GPU visible"
        return [f"The variant is cpu, as {why}.{intel}"]
    wanted = ", ".join(notice.packages)
    lacking = [f"Passing over {name}: no set of {wanted} was found." for name in notice.passed_over]
    reason = describe_fit(choice.variant, choice.fit, hardware)
    if choice.fit.runs:
        return [*lacking, f"The variant is {choice.variant}: {reason}."]
    return [*lacking, f"Warning: trying {choice.variant}, but cannot tell that it runs: {reason}."]


def _gpu(gpu: Gpu) -> str:
    capability = "sm_{}{}".format(*gpu.capability) if gpu.capability else ""
    if gpu.name and capability:
        return f"{gpu.name} ({capability})"
    return gpu.name or capability or f"an {_VENDORS[gpu.vendor]} GPU"


def _driver(version: Numbers) -> str:
    return ".".join(f"{part:02}" for part in version)
