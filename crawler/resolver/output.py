"""Render sets of wheels in each output format. Several targets share one text, by markers."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

from crawler.manifests.markers import marker_for, platform_markers, told_apart
from crawler.model.builds import BuildId, Release
from crawler.model.errors import InputError
from crawler.model.names import public_version
from crawler.model.packages import is_triton
from crawler.model.sets import comments
from crawler.model.text import plain
from crawler.resolver.resolution import (
    MarkedLink,
    Resolution,
    find_links_of,
    links_of,
    url_of,
    wheel_set,
)
from crawler.resolver.unresolvable import Outcome, Unresolvable, reason_of

SUFFIXES = {"requirements": "txt", "json": "json", "uv": "toml", "pins": "txt"}


def render(sets: Sequence[Resolution], form: str, *, hashes: bool = False) -> str:
    """Return the text of one build's sets, in one of the formats in `SUFFIXES`."""
    if form == "json":
        return json_text(sets, hashes=hashes)
    _check_markers_suffice(sets)
    lines = _pins(sets) if form == "pins" else _heading(sets)
    if form != "pins":
        lines += _uv_fragment(sets) if form == "uv" else _requirements(sets, hashes)
    return "".join(f"{line}\n" for line in lines)


def json_text(outcomes: Sequence[Outcome], *, hashes: bool = False, as_list: bool = False) -> str:
    objects = [as_json(outcome, hashes=hashes) for outcome in outcomes]
    return (
        json.dumps(objects if as_list or len(objects) > 1 else objects[0], indent=2, default=plain)
        + "\n"
    )


def as_json(outcome: Outcome, *, hashes: bool = False) -> dict[str, object]:
    if isinstance(outcome, Unresolvable):
        return {
            **build_json(outcome.build),
            "wheels": [],
            "obstacle": outcome.obstacle,
            "blocker": outcome.package,
            "reason": reason_of(outcome),
        }
    found = wheel_set(outcome)
    return {
        **build_json(outcome.build),
        "variant": found.variant,
        "python": found.python,
        "platform": found.platform,
        "verified": found.verified,
        "warnings": found.warnings,
        "find_links": found.find_links,
        "wheels": [
            {
                **choice.wheel._asdict(),
                "channel": found.channel,
                "url": url_of(record, hashes),
                "reason": choice.reason,
            }
            for choice, record in zip(found.choices, outcome.records, strict=True)
        ],
    }


def build_json(build: BuildId) -> dict[str, object]:
    """Return the fields that say which build it is."""
    if isinstance(build, Release):
        return {"date": None, "channel": build.channel, "release": build.version}
    return {"date": build.day, "channel": "nightly", "release": None}


def _check_markers_suffice(sets: Sequence[Resolution]) -> None:
    for one, other in combinations(sets, 2):
        if not told_apart(one.target, other.target) and one.wheels != other.wheels:
            raise InputError(
                f"No marker tells {one.target} from {other.target}, and their wheels differ."
                " Give one of them, or use --output-dir."
            )


def _heading(sets: Sequence[Resolution]) -> list[str]:
    """Return the comments that open a file: the titles, and then the warnings."""
    titles, warnings = [], []
    for title, *rest in (comments(wheel_set(found)) for found in sets):
        titles.append(title)
        warnings += rest
    return list(dict.fromkeys((*titles, *warnings)))


def _requirements(sets: Sequence[Resolution], hashes: bool) -> list[str]:
    links = [f"--find-links {page}" for page in find_links_of(sets)]
    return links + [
        f"{link.package} @ {link.url}" + (f" ; {link.marker}" if len(sets) > 1 else "")
        for link in links_of(sets, hashes)
    ]


def _pins(sets: Sequence[Resolution]) -> list[str]:
    """Return `name==version` lines.

    Without triton, whose commit is its local part. torch pins that itself.
    """
    targets = defaultdict(list)
    for found in sets:
        is_release = isinstance(found.build, Release)
        for wheel in found.wheels:
            if not (wheel.date or (is_release and not is_triton(wheel.package))):
                continue
            targets[f"{wheel.package}=={public_version(wheel.version)}"].append(found.target)
    return [
        pin if len(own) == len(sets) else f"{pin} ; {marker_for(own)}"
        for pin, own in targets.items()
    ]


def _uv_fragment(sets: Sequence[Resolution]) -> list[str]:
    """Return the lines of a pyproject.toml that has the wheels as uv sources."""
    sources: dict[str, list[MarkedLink]] = defaultdict(list)
    for link in links_of(sets, with_hashes=False):
        url, _, _ = link.url.partition("#")  # uv refuses a hash in a source's URL.
        sources[link.package].append(link._replace(url=url))
    pythons = [found.target.python for found in sets]
    oldest, newest = min(pythons), max(pythons)
    settings = [f"find-links = {json.dumps(pages)}"] if (pages := find_links_of(sets)) else []
    requires = f"=={oldest.major}.{oldest.minor}.*"
    if oldest.minor != newest.minor:
        requires = f">={oldest.major}.{oldest.minor},<{newest.major}.{newest.minor + 1}"
    lines = ["[project]", f'requires-python = "{requires}"', "dependencies = ["]
    for package, links in sources.items():
        targets = [target for link in links for target in link.targets]
        marker = "" if len(targets) == len(sets) else f" ; {marker_for(targets)}"
        lines.append(f'    "{package}{marker}",')
    lines += ["]", "", "[tool.uv.sources]"]
    for package, links in sources.items():
        if len(sets) == 1:
            lines += (f"{package} = {{ url = {json.dumps(link.url)} }}" for link in links)
        else:
            entries = (f'    {{ url = "{link.url}", marker = "{link.marker}" }},' for link in links)
            lines += [f"{package} = [", *entries, "]"]
    if len(sets) > 1:
        markers = platform_markers(found.target for found in sets)
        settings += ["environments = [", *(f'    "{marker}",' for marker in markers), "]"]
    return [*lines, "", "[tool.uv]", *settings] if settings else lines
