"""Variants: the index's folders, one for each CUDA, ROCm or other kind of build."""

import re
from collections.abc import Iterable
from functools import lru_cache

from crawler.model.names import numbers_in, without_channel
from crawler.model.text import suggestion

AUTO = "auto"  # Stands for the newest variant that runs on the GPU.
_VARIANT = r"(cu\d+|rocm\d+(?:\.\d+)+|rocm-?preview|cpu|xpu)(?:[-_][a-z0-9][a-z0-9_-]*)?"


def variant_of(folder: str) -> str | None:
    variant, _, _ = without_channel(folder).strip("/").partition("/")
    return variant or None


@lru_cache(maxsize=4096)
def plain_variant(name: str) -> str | None:
    """Strip a suffix: `cu128` for `cu128_full`. None for a name not shaped like a variant."""
    match = re.fullmatch(_VARIANT, name, re.ASCII)
    return match[1] if match else None


def cuda_of(variant: str | None) -> str | None:
    match = re.match(r"cu([0-9]+)([0-9])(?:$|[-_])", variant or "")
    return f"{match[1]}.{match[2]}" if match else None


def variant_spellings(variant: str) -> tuple[str, ...]:
    """List a variant's name with hyphens and with underscores.

    The root page prints `cu128-full` for the folder `cu128_full`, but not every hyphen lies.
    """
    return tuple(dict.fromkeys((variant, variant.replace("-", "_"), variant.replace("_", "-"))))


@lru_cache(maxsize=4096)
def family_of(variant: str) -> str:
    """Return a variant's family: `cu`, `rocm`, `cpu` or `xpu`."""
    return re.sub(r"(-?preview|[0-9.]+)$", "", plain_variant(variant) or variant)


@lru_cache(maxsize=4096)
def variant_order(variant: str) -> tuple[str, tuple[int, ...], str]:
    """Return a sort key by family, then release."""
    return family_of(variant), numbers_in(plain_variant(variant) or variant), variant


def is_preview(variant: str) -> bool:
    """Return whether a variant holds preview builds.

    Its local versions move, as `+rocm10.2.0a20260916` does, so its names cannot be guessed.
    """
    return "preview" in variant


@lru_cache(maxsize=4096)
def variant_named_by(local: str) -> str | None:
    """Find a local version's variant: `rocm7.0` for `rocm7.0.51831`, `cpu` for `cpu.cxx11.abi`."""
    if re.fullmatch(r"rocm[0-9.]+(a|rc)20[0-9]{6}", local):
        return "rocm-preview"
    # A third number of one digit is a release, as in rocm6.2.4. Any other is a build number.
    match = re.match(r"(rocm[0-9]+\.[0-9]+(\.[0-9])?|cu[0-9]+|cpu|xpu)(\.|$)", local)
    return match[1] if match else None


def is_built_for(variant: str, system: str) -> bool:
    """Return whether a system can have a variant: macOS has no CUDA, ROCm or Intel GPUs."""
    return system != "macos" or family_of(variant) not in ("cu", "rocm", "xpu")


def variant_suggestion(mistyped: str, known: Iterable[str]) -> str:
    """Suggest variants for a mistyped one.

    A driver runs every CUDA of its major version, so those come before ones spelled alike.
    """
    cuda = cuda_of(mistyped)
    alike = [v for v in known if cuda and v == plain_variant(v) and v[:-1] == mistyped[:-1]]
    if not alike:
        return suggestion(mistyped, known)
    return f" Did you mean {' or '.join(sorted(alike, key=variant_order, reverse=True)[:4])}?"


def is_guessable(variant: str, local_versions: Iterable[str]) -> bool:
    """Return whether a variant's names follow from it, with no build number or commit."""
    usual = ("", re.sub("[-_]", ".", variant))
    return not is_preview(variant) and all(
        local in usual or plain_variant(local) == local == variant_named_by(local)
        for local in local_versions
    )
