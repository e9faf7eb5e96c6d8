"""GPUs, drivers and architectures, as people, nvidia-smi and torch's headers write them."""

from __future__ import annotations

import re
from collections.abc import Sequence

from crawler.model.errors import InputError
from crawler.model.gpus import Gpu, Hardware, Numbers
from crawler.model.names import numbers_in
from crawler.model.selectors import tidy_value

CUDA_HEADER = "torch/include/ATen/cuda/CUDAConfig.h"
_DRIVER = r"[0-9]{3,4}(?:\.[0-9]{1,4}){0,2}"
_NOT_GIVEN = r"\[?(?:N/A|Not Supported)]?"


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
    """Lines of a name, perhaps a compute capability, and the driver's version, or N/A on Jetson."""
    capability = rf"(?:([0-9]{{1,2}})\.([0-9])|{_NOT_GIVEN})"
    row = rf"^(.{{1,200}}?), *(?:{capability}, *)?({_DRIVER}|{_NOT_GIVEN})\s*$"
    gpus, driver = [], ""
    for match in re.finditer(row, output, re.MULTILINE):
        name, major, minor, driver = match.groups()
        gpus.append(Gpu("nvidia", name.strip(), (int(major), int(minor)) if major else None))
    return Hardware(tuple(gpus), numbers_in(driver))


def parse_kfd_node(properties: str) -> Gpu | None:
    """From a node of AMD's kernel driver, where 90010 is gfx90a. None for a processor's node."""
    match = re.search(r"^gfx_target_version ([1-9][0-9]?)([0-9]{2})([0-9]{2})$", properties, re.M)
    return Gpu("amd", f"gfx{match[1]}{int(match[2]):x}{int(match[3]):x}") if match else None


def visible_devices(value: str, count: int, uuids: Sequence[str]) -> list[int] | None:
    """The places, among `count` GPUs, that a value of `CUDA_VISIBLE_DEVICES` names.

    As for CUDA, the list ends at the first entry that names no GPU, and a UUID may be cut short.
    None if an entry cannot be matched here, as a MIG instance's own UUID cannot.
    """
    places = []
    for entry in map(str.strip, value.split(",")):
        if re.fullmatch("[0-9]{1,4}", entry):
            named = [int(entry)] if int(entry) < count else []
        elif (start := re.match("(?:MIG-)?(GPU-[^/]*)", entry)) and len(uuids) == count:
            named = [place for place, uuid in enumerate(uuids) if uuid.startswith(start[1])]
        elif entry.startswith(("GPU-", "MIG-")):
            return None
        else:
            named = []
        if len(named) != 1:
            break
        places += named
    return list(dict.fromkeys(places))


def architectures_in(header: str) -> tuple[str, ...]:
    """From the compiler's flags in `CUDA_HEADER`, which mean nothing in a ROCm build."""
    flags = re.search(r"^#define NVCC_FLAGS_EXTRA (.*)", header, re.MULTILINE)
    if not flags or re.search(r"^#define AT_ROCM_ENABLED\(\) 1", header, re.MULTILINE):
        return ()
    codes = " ".join(re.findall(r"\bcode=([^;\s]+)", flags[1]))
    return tuple(dict.fromkeys(re.findall(r"\b(?:sm|compute)_[0-9]{2,3}[af]?\b", codes, re.ASCII)))
