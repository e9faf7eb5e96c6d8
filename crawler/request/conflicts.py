"""What pip and uv print when a companion needs another torch than the one that was asked for."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

from crawler.manifests.mentions import Mention, Mentions, find_mentions
from crawler.manifests.user_text import tidy
from crawler.model.names import normalize_name, public_version
from crawler.model.selection import Limit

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
    torch: str  # The version that is wanted.
    package: str
    version: str
    needs: str  # The torch that it pins.
    mentions: Mentions  # That torch, and the companions without their versions.


def find_conflict(text: str, nightlies: Collection[str]) -> Conflict | None:
    if not _HEADINGS.search(text):
        return None
    words = " ".join(tidy(text).split())  # uv wraps its lines.
    dependents = [
        (normalize_name(name), version, needs)
        for name, version, needs in _DEPENDS.findall(words)
        if normalize_name(name) in nightlies
    ]
    # With no torch asked for, two companions differ, and the first has its way.
    wanted = [*_ASKED.findall(_DEPENDS.sub("", words)), *(needs for _, _, needs in dependents)]
    torch = next((one for one in wanted if Limit("torch", f"=={one}").day), "")
    clash = next((d for d in dependents if public_version(d[2]) != public_version(torch)), None)
    if not (torch and clash):
        return None
    named = find_mentions(text, nightlies)
    own = Limit("torch", f"=={public_version(torch)}")
    pins = [
        pin
        for pin in named.pins
        if pin.limit.package == "torch" and public_version(pin.limit.version or "") == own.version
    ]
    variants = [*named.variants, *filter(None, (pin.variant for pin in named.pins))]
    companions = dict.fromkeys(Mention(Limit(name, "")) for name, _, _ in dependents)
    mentions = Mentions([*(pins or [Mention(own)]), *companions], list(dict.fromkeys(variants)))
    return Conflict(torch, *clash, mentions)
