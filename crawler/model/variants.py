"""Variants: the index's folders, one for each CUDA, ROCm or other kind of build."""

import re
from functools import lru_cache

from crawler.model.names import numbers_in

_VARIANT = r"(cu\d+|rocm\d+(?:\.\d+)+|cpu|xpu)(?:[-_][a-z0-9][a-z0-9_-]*)?"


def variant_of(folder: str) -> str | None:
    variant, _, _ = folder.strip("/").partition("/")
    return variant or None


@lru_cache(maxsize=4096)
def plain_variant(name: str) -> str | None:
    """`cu128` for `cu128` and `cu128_full`; None for a name that is not shaped like a variant."""
    match = re.fullmatch(_VARIANT, name, re.ASCII)
    return match[1] if match else None


def cuda_of(variant: str | None) -> str | None:
    match = re.match(r"cu([0-9]+)([0-9])(?:$|[-_])", variant or "")
    return f"{match[1]}.{match[2]}" if match else None


def variant_spellings(variant: str) -> tuple[str, ...]:
    """The root page prints `cu128-full` for the folder `cu128_full`, but not every hyphen lies."""
    return tuple(dict.fromkeys((variant, variant.replace("-", "_"), variant.replace("_", "-"))))


@lru_cache(maxsize=4096)
def family_of(variant: str) -> str:
    """`cu`, `rocm`, `cpu` or `xpu`."""
    return (plain_variant(variant) or variant).rstrip("0123456789.")


@lru_cache(maxsize=4096)
def variant_order(variant: str) -> tuple[str, tuple[int, ...], str]:
    """A sort key by family, then release."""
    return family_of(variant), numbers_in(plain_variant(variant) or variant), variant
