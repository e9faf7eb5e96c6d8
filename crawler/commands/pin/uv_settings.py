"""Work out what a uv project needs in `tool.uv`, to lock its nightlies from their URLs.

uv locks for every machine at once, and fails if one has no source for a pin. So `environments`
leaves out the machines that need a nightly and have none. Those that can do without it stay. An
extra or a group that needs it is locked there with a fallback: another machine's wheel, which uv
will not install.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from crawler.commands.pin.pin_file import AddedUrl, TargetUrls, urls_to_add
from crawler.commands.pin.uv_arrays import ELSEWHERE, element
from crawler.manifests.markers import all_of, marker_for, none_of, platform_markers
from crawler.manifests.requirements import ParsedRequirement, parse_requirement

if TYPE_CHECKING:
    from crawler.commands.pin.uv_project import UvProject


class Source(NamedTuple):
    """One element of `tool.uv.sources`."""

    fields: Mapping[str, Any]  # Those that say where the package comes from.
    marker: str
    group: str
    by_url: ParsedRequirement | None  # If it gives a URL.

    @classmethod
    def of(cls, name: str, source: Mapping[str, Any]) -> Source:
        group = next((f"{key} {source[key]}" for key in ("extra", "group") if key in source), "")
        fields = {k: v for k, v in source.items() if k not in ("marker", "extra", "group")}
        by_url = parse_requirement(f"{name} @ {source['url']}") if "url" in source else None
        return cls(fields, source.get("marker", "").strip(), group, by_url)

    def line(self, comment: str = "") -> str:
        key, _, name = self.group.partition(" ")
        conditions = {"marker": self.marker, key: name}
        fields = dict(self.fields)
        if "url" in fields:  # uv refuses a fragment here, and keeps the hash in its lock.
            fields["url"], _, _ = fields["url"].partition("#")
        return element({**fields, **{k: v for k, v in conditions.items() if v}}, comment)


def settings_for(
    project: UvProject, sets: Sequence[TargetUrls], own: Mapping[str, Any]
) -> dict[str, list[str]]:
    """Return the arrays to write, by key. uv reads them only from the root of a workspace."""
    if not (project.is_root and sets):
        return {}
    workspace = project.workspace
    # uv reads a source only for a direct dependency. A constraint's URL holds for any.
    declared = {req.name for member in workspace for req in member.declared}
    indirect = [one for one in urls_to_add(project, sets) if one.package not in declared]
    pages = [page for one in sets for page in one.find_links]
    if not (indirect or pages or any(sources_for(member, sets) for member in workspace)):
        return {}
    constraints = [element(f"{one.package} @ {one.url} ; {one.marker}") for one in indirect]
    if _needs_fallback_urls(workspace):
        unserved = none_of(marker_for(one.target for one in sets))
        for package, url in _fallback_urls(sets).items():
            if package not in declared:
                constraints.append(element(f"{package} @ {url} ; {unserved}", ELSEWHERE))
    arrays = {"environments": list(_environments(project, sets))}
    for key, added in (
        ("constraint-dependencies", constraints),
        ("find-links", list(map(element, pages))),
    ):
        if added:
            arrays[key] = list(dict.fromkeys((*map(element, own.get(key, [])), *added)))
    return {key: lines for key, lines in arrays.items() if lines}


def _environments(root: UvProject, sets: Sequence[TargetUrls]) -> Iterator[str]:
    if not (needed := _markers_needing_nightly(root.workspace)):
        return
    served = platform_markers(one.target for one in sets)
    yield from map(element, served)
    if "" not in needed:
        # uv refuses environments unless it sees that they do not overlap.
        is_plain = not re.search("machine|os_name|full|implementation| in ", " ".join(needed))
        is_apart = is_plain and not _needs_fallback_urls(root.workspace)
        rest = none_of(*needed, *([] if is_apart else served))
        yield from (element(all_of(own, rest), ELSEWHERE) for own in root.environments or [""])


def _nightlies(project: UvProject) -> Iterator[ParsedRequirement]:
    """Yield the requirements that need a nightly, each with the marker for where it does.

    A pin needs it wherever the pin applies, and a URL source only where that source does.
    """
    for req in project.declared:
        sourced = [one for one in project.by_source(req) if one.day]
        yield from [req] if req.day else sourced


def _markers_needing_nightly(workspace: Sequence[UvProject]) -> list[str]:
    """Return markers for the machines on which nothing can be synced without a nightly."""
    markers = [
        [req.marker for req in _nightlies(member) if not req.group]
        for member in workspace
        if member.is_project
    ]
    if not all(markers):  # That member syncs anywhere.
        return []
    conditional = [marker for own in markers if "" not in own for marker in own]
    return conditional or [""] if markers else []


def _needs_fallback_urls(workspace: Sequence[UvProject]) -> bool:
    """Tell whether a machine that stays in the lock may be asked for a nightly."""
    needed = _markers_needing_nightly(workspace)
    markers = (req.marker for member in workspace for req in _nightlies(member))
    return "" not in needed and any(marker not in needed for marker in markers)


def _fallback_urls(sets: Sequence[TargetUrls]) -> Mapping[str, str]:
    """Return the URLs of the fullest set, as it has whatever its wheels need on any machine."""
    return max((one.urls for one in sets), key=len, default={})


def sources_for(project: UvProject, sets: Sequence[TargetUrls]) -> dict[str, list[str]]:
    """Return the elements of `tool.uv.sources`, for each direct dependency that needs a URL."""
    direct = {req.name for req in project.declared if not req.url}
    additions = [one for one in urls_to_add(project, sets) if one.package in direct]
    return {
        package: list(_sources(project, sets, [one for one in additions if one.package == package]))
        for package in dict.fromkeys(one.package for one in additions)
    }


def _sources(
    project: UvProject, sets: Sequence[TargetUrls], additions: list[AddedUrl]
) -> Iterator[str]:
    """Yield our URLs, and then what holds on the other machines and in the other groups."""
    package = additions[0].package
    yield from (Source({"url": one.url}, one.marker, one.group, None).line() for one in additions)
    requirements = [req for req in project.declared if req.name == package]
    is_everywhere = "" in _markers_needing_nightly(project.workspace)
    for group in dict.fromkeys(req.group for req in requirements):
        own = [req for req in requirements if req.group == group]
        served = [one.marker for one in additions if one.group == group]
        pinned = [e.marker for e in own if served and (e.day or not e.version)]
        if pinned and _needs_fallback_urls(project.workspace):
            url = _fallback_urls([one for one in sets if one.group == group] or sets).get(package)
            where = "" if "" in pinned else " or ".join(pinned)
            marker = all_of(where, none_of(*served))
            yield Source({"url": url or additions[0].url}, marker, group, None).line(ELSEWHERE)
        is_covered = "" in pinned or (is_everywhere and len(pinned) == len(own))
        if not is_covered and (served or group) and all(one.group for one in additions if group):
            for source in project.sources_of(own[0]):
                marker = all_of(source.marker, none_of(*pinned) if pinned else "")
                yield source._replace(marker=marker, group=group).line(ELSEWHERE)
