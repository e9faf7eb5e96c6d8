"""The GPUs and driver of this machine, or of one that is described."""

from __future__ import annotations

import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from crawler.formats.gpu_facts import parse_driver, parse_gpu, parse_nvidia_smi
from crawler.formats.selectors import Several, parse_several
from crawler.model.gpus import Gpu, Hardware
from crawler.model.text import printable

_SECONDS = 20
_PCI_DEVICES = "/sys/bus/pci/devices"
_INTEL, _DISPLAY = "0x8086", "0x03"


def hardware_of(gpu: Several = None, driver: str | None = None) -> Hardware:
    """Another machine's GPU is never paired with this one's driver."""
    version = () if driver is None else parse_driver(driver)
    if gpu:
        return Hardware(tuple(filter(None, parse_several(gpu, parse_gpu))), version)
    nvidia = _nvidia()
    if version:
        return Hardware(nvidia.gpus or (Gpu("nvidia"),), version)
    return nvidia._replace(gpus=(*nvidia.gpus, *_amd(), *_intel()))


def _nvidia() -> Hardware:
    if not (program := shutil.which("nvidia-smi")):
        return Hardware()
    for fields in ("name,compute_cap,driver_version", "name,driver_version"):  # Or an old driver's.
        works, output = _ask(program, f"--query-gpu={fields}", "--format=csv,noheader")
        found = parse_nvidia_smi(output)
        if (works and found.gpus) or "No devices were found" in output:
            return found
        if "compute_cap" not in output:
            break
    said, _, _ = output.strip().partition("\n")
    return Hardware(failure=printable(said[:200]) or "no output")


def _amd() -> list[Gpu]:
    program = shutil.which("rocm_agent_enumerator")
    _, output = _ask(program) if program else (False, "")
    names = re.findall(r"^gfx[0-9a-f]{3,4}\b", output, re.MULTILINE)
    return [Gpu("amd", name) for name in names if name != "gfx000"]  # That is the processor.


def _intel() -> list[Gpu]:
    for device in Path(_PCI_DEVICES).glob("*"):
        with suppress(OSError):
            is_display = (device / "class").read_text().startswith(_DISPLAY)
            if is_display and (device / "vendor").read_text().strip() == _INTEL:
                return [Gpu("intel")]
    return []


def _ask(*command: str) -> tuple[bool, str]:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS
        )
    except subprocess.TimeoutExpired:
        return False, f"no answer in {_SECONDS} s"
    except OSError as error:
        return False, error.strerror or ""
    return not done.returncode, (done.stdout + done.stderr).decode(errors="replace")
