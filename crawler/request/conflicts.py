"""Read a conflict between torch and a companion out of an installer's error message."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

from crawler.manifests.mentions import Mentions, find_mentions
from crawler.manifests.requirements import ParsedRequirement
from crawler.manifests.user_text import clean_pasted
from crawler.model.names import normalize_name, public_version
from crawler.model.requirements import Requirement
from crawler.model.selectors import parse_release

_VERSION = r"\d[\w.+!]{0,80}\w"
_DEPENDS = re.compile(
    rf"(?<![\w.-])([\w.-]{{1,60}})(?: |==)({_VERSION})"
    rf" (?:depends on|requires) torch ?==({_VERSION})"
)
_ASKED = re.compile(
    rf"(?:user requested(?: \(constraint\))?|you require|depends on|you have)"
    rf" torch(?: ?==| )({_VERSION})"
)
_HEADINGS = re.compile(r"conflict|No solution found|which is incompatible")


class Conflict(NamedTuple):
    """A companion that pins another torch than the one wanted, as an installer reported it."""

    torch: str  # The version that is wanted.
    package: str
    version: str
    needs: str  # The torch that it pins.
    mentions: Mentions  # That torch, and the companions without their versions.

    def __str__(self) -> str:
        return (
            f"The conflict: {self.package} {self.version} pins torch=={self.needs}, not"
            f" {self.torch}. Keeping that torch, with the {self.package} that was built for it."
        )


def find_conflict(
    text: str, nightlies: Collection[str], *, of_release: bool = False
) -> Conflict | None:
    """Read a conflict out of pip's or uv's error message, if it is about that kind of torch."""
    if not _HEADINGS.search(text):
        return None
    unwrapped = " ".join(clean_pasted(text).split())  # uv wraps its lines.
    dependents = [
        (normalize_name(name), version, needs)
        for name, version, needs in _DEPENDS.findall(unwrapped)
        if normalize_name(name) in nightlies
    ]
    # With no torch asked for, two companions differ, and the first has its way.
    wanted = [*_ASKED.findall(_DEPENDS.sub("", unwrapped)), *(needs for _, _, needs in dependents)]
    dated = (one for one in wanted if Requirement("torch", f"=={one}").day)
    torch = next(filter(parse_release, wanted) if of_release else dated, "")
    clash = next((d for d in dependents if public_version(d[2]) != public_version(torch)), None)
    if not (torch and clash):
        return None
    mentioned = find_mentions(text, nightlies)
    own = Requirement("torch", f"=={public_version(torch)}")
    pins = [
        pin
        for pin in mentioned.pins
        if pin.name == "torch" and public_version(pin.version or "") == own.version
    ]
    variants = [*mentioned.variants, *filter(None, (pin.variant for pin in mentioned.pins))]
    companions = dict.fromkeys(ParsedRequirement(name) for name, _, _ in dependents)
    mentions = Mentions(
        [*(pins or [ParsedRequirement(own.name, own.specifier)]), *companions],
        list(dict.fromkeys(variants)),
    )
    return Conflict(torch, *clash, mentions)
