"""The page's words, for someone who has only the page and not our commands."""

from __future__ import annotations

from collections.abc import Iterator

from crawler.model.tags import Platform, Python
from crawler.model.text import printable
from crawler.model.variants import cuda_of, family_of, plain_variant
from crawler.resolver.explain import reason_of
from crawler.resolver.outcomes import NoSet, Resolution

# Each state has a symbol of its own, so that colour is never needed.
STATES = {
    "complete": ("\N{CHECK MARK}", "Installs"),
    "unverified": ("~", "Should install"),
    "doubtful": ("*", "May be dead"),
    "partial": ("!", "Incomplete"),
    "gone": ("\N{MULTIPLICATION SIGN}", "Removed"),
    "none": ("\N{EN DASH}", "None found"),
    "uncovered": ("?", "Not known"),
}
_SYSTEMS = {"linux": "Linux", "windows": "Windows", "macos": "macOS"}
_PROCESSORS = {"x86_64": "x86-64", "amd64": "x86-64", "aarch64": "ARM64", "arm64": "ARM64"}


def variant_name(variant: str) -> str:
    if cuda := cuda_of(variant):
        return f"CUDA {cuda} ({variant})"
    family, plain = family_of(variant), plain_variant(variant) or ""
    names = {"cpu": "CPU only", "xpu": "Intel GPU", "rocm": f"ROCm {plain[4:].strip('-')}"}
    return f"{names[family]} ({variant})" if family in names else variant


def python_name(python: Python) -> str:
    return f"Python {python}{' (free-threaded)' if python.free_threaded else ''}"


def platform_name(platform: Platform) -> str:
    if platform.release:
        return str(platform)
    if (platform.system, platform.processor) == ("macos", "arm64"):
        return "macOS Apple silicon"
    return f"{_SYSTEMS[platform.system]} {_PROCESSORS.get(platform.processor, platform.processor)}"


def why_not(no_set: NoSet) -> str:
    verdict = (
        "This day does not install"
        if no_set.is_certain
        else "It is not known whether this day installs"
    )
    return printable(f"{verdict}: {reason_of(no_set)}.")


def caveats(found: Resolution) -> Iterator[str]:
    if found.unverified:
        yield (
            "These wheels are matched by date, as not all that they depend on is known."
            " The install may ask for one more, such as triton."
        )
    for pick in found.picks:
        record, name = pick.record, pick.record.wheel.package
        if record.wheel.state == "unchecked":
            yield f"Nobody has checked lately that this {name} still downloads."
        if record.yanked:
            yield f"This {name} was yanked from the index, which usually means that it is broken."
        if record.reuploaded:
            yield f"This {name} was uploaded again under the same name, so older copies may differ."
        if record.wheel.date not in (None, found.date):
            yield f"The {name} that fits was built on {record.wheel.date}."
