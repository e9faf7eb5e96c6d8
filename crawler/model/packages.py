"""The packages that are treated specially."""

import re

COMPANIONS = ("torchvision", "torchaudio")
CORE_PACKAGES = ("torch", *COMPANIONS)
# Last built only for the CPU, to be installed beside any variant of torch.
VARIANT_NEUTRAL_PACKAGES = ("torchtext", "torchdata")
TORCH_FAMILY = (*CORE_PACKAGES, *VARIANT_NEUTRAL_PACKAGES)


# Enough to tell PyTorch's nightlies from others' in a text, before any page has been read.
KNOWN_NIGHTLIES = (
    *TORCH_FAMILY,
    *("executorch", "fbgemm-gpu", "fbgemm-gpu-genai", "mslk", "torch-tensorrt", "torchao"),
    *("torcharrow", "torchcodec", "torchcomms", "torchrec", "torchtitan", "torchtune"),
    "torchvision-extra-decoders",
)


def is_triton(package: str) -> bool:
    """Any of the names that torch's own triton has had."""
    return re.fullmatch(r"(pytorch-|torch)?triton(-rocm|-xpu)?", package) is not None
