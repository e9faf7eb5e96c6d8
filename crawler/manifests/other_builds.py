"""The builds from other makers than PyTorch that a text names."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

from crawler.model.names import normalize_name
from crawler.model.packages import describe_other_build, other_maker

# A version with a local part, and the name before it, if any: in a pin, a table or a file name.
_VERSION = re.compile(
    r"(?<![a-z0-9.+])v?([0-9]{1,4}(?:\.[0-9]{1,4}){1,3}(?:(?:a|b|rc|\.dev|\.post)[0-9]{1,8}){0,2}"
    r"\+[a-z0-9]{1,60}(?:[._][a-z0-9]{1,60}){0,9})"
)
_NAME = re.compile(
    r"""(?<![\w.-])([a-z][\w.-]{0,60}?)(?:\[[\w, -]*])?"""
    r"""(?:["']?,?[\s._-]{1,20}["']?(?:__)?version(?:__)?)?[\s"'|:=,(@-]{1,80}v?$"""
)
_LOOK_BACK = 160
_MOST_VERSIONS = 5000


class OtherBuild(NamedTuple):
    package: str
    version: str
    maker: str

    def __str__(self) -> str:
        return describe_other_build(self.package, self.version) or ""


def other_builds_in(text: str, packages: Collection[str]) -> list[OtherBuild]:
    """Those of these packages, outside comments. A version that stands alone is torch's."""
    text = re.sub(r"(?:^|(?<=\s))#.*", "", re.sub("%(25)?2b", "+", text.lower())).strip()
    found = {}
    for match, _ in zip(_VERSION.finditer(text), range(_MOST_VERSIONS), strict=False):
        label = _NAME.search(text[max(0, match.start() - _LOOK_BACK) : match.start()])
        name = "torch" if match[0] == text else normalize_name(label[1]) if label else ""
        name = "torch" if name == "pytorch" else name
        version = match[1].removesuffix(".dist")
        if name in packages and (maker := other_maker(name, version)):
            found[name, version] = OtherBuild(name, version, maker)
    return list(found.values())
