"""A wheel's METADATA, cut down to what resolving needs."""

from __future__ import annotations

import re

from packaging.metadata import parse_email

from crawler.model.errors import InputError
from crawler.model.names import normalize_name
from crawler.model.wheel import Dependencies

MAX_METADATA_BYTES = 4 * 2**20
MAX_REQUIREMENTS = 2000
_MAX_REQUIREMENT_LENGTH = 2000


def parse_metadata(data: bytes, package: str) -> Dependencies:
    """Raises InputError unless the text is this package's metadata."""
    headers = data.replace(b"\r\n", b"\n").partition(b"\n\n")[0]
    # Not packaging's validating Metadata class, which rejects real torchvision wheels.
    fields, unparsed = parse_email(headers.decode("utf-8-sig", "replace"))
    if normalize_name(fields.get("name", "").strip()) != package:
        raise InputError(f"it is not the metadata of {package}")
    requires = tuple(" ".join(line.split()) for line in fields.get("requires_dist", []))
    if "requires-dist" in unparsed:
        raise InputError("its requirements cannot be read")
    if len(requires) > MAX_REQUIREMENTS or any(len(r) > _MAX_REQUIREMENT_LENGTH for r in requires):
        raise InputError("it has too many requirements, or too long a one")
    requires_python = " ".join(fields.get("requires_python", "").split())
    return Dependencies(tuple(filter(None, requires)), requires_python[:200] or None)


def is_metadata(member: str) -> bool:
    """Whether that file of a wheel is its METADATA."""
    return re.fullmatch(r"[^/]+\.dist-info/METADATA", member) is not None
