"""The packages that are treated specially."""

import re

COMPANIONS = ("torchvision", "torchaudio")
CORE_PACKAGES = ("torch", *COMPANIONS)
# Last built only for the CPU, to be installed beside any variant of torch.
VARIANT_NEUTRAL_PACKAGES = ("torchtext", "torchdata")
TORCH_FAMILY = (*CORE_PACKAGES, *VARIANT_NEUTRAL_PACKAGES)


def is_triton(package: str) -> bool:
    """Any of the names that torch's own triton has had."""
    return re.fullmatch(r"(pytorch-|torch)?triton(-rocm|-xpu)?", package) is not None
