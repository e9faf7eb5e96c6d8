"""GPUs, drivers and architectures, as people, nvidia-smi and torch's headers write them."""

from __future__ import annotations

import re

from crawler.formats.selectors import tidy_value
from crawler.model.errors import InputError
from crawler.model.gpus import Gpu, Hardware, Numbers
from crawler.model.names import numbers_in

CUDA_HEADER = "torch/include/ATen/cuda/CUDAConfig.h"
_DRIVER = r"[0-9]{3,4}(?:\.[0-9]{1,4}){0,2}"


def parse_gpu(value: str) -> Gpu | None:
    """None for `none`."""
    text = tidy_value(value)
    if match := re.fullmatch(r"(?:sm|compute)?[_ -]?([1-9][0-9]?)\.?([0-9])[af]?", text):
        return Gpu("nvidia", capability=(int(match[1]), int(match[2])))
    if re.fullmatch("gfx[0-9a-f]{3,4}", text):
        return Gpu("amd", text)
    if text != "none":
        raise InputError(f"{value!r} is not a GPU: try sm_86, 8.6, gfx1100 or none")
    return None


def parse_driver(value: str) -> Numbers:
    if not re.fullmatch(rf"[rv]?{_DRIVER}", text := tidy_value(value)):
        raise InputError(f"{value!r} is not an NVIDIA driver's version: try 535.104.05 or 535")
    return numbers_in(text)


def parse_nvidia_smi(output: str) -> Hardware:
    """Lines of a name, perhaps a compute capability, and the driver's version."""
    row = rf"^(.{{1,200}}?), *(?:(?:([0-9]{{1,2}})\.([0-9])|\[?N/A]?), *)?({_DRIVER})\s*$"
    gpus, driver = [], ""
    for match in re.finditer(row, output, re.MULTILINE):
        name, major, minor, driver = match.groups()
        gpus.append(Gpu("nvidia", name.strip(), (int(major), int(minor)) if major else None))
    return Hardware(tuple(gpus), numbers_in(driver))


def architectures_in(header: str) -> tuple[str, ...]:
    """From the compiler's flags in `CUDA_HEADER`, which mean nothing in a ROCm build."""
    flags = re.search(r"^#define NVCC_FLAGS_EXTRA (.*)", header, re.MULTILINE)
    if not flags or re.search(r"^#define AT_ROCM_ENABLED\(\) 1", header, re.MULTILINE):
        return ()
    codes = " ".join(re.findall(r"\bcode=([^;\s]+)", flags[1]))
    return tuple(dict.fromkeys(re.findall(r"\b(?:sm|compute)_[0-9]{2,3}[af]?\b", codes, re.ASCII)))
