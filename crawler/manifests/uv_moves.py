"""Moving the pins of a pyproject.toml, leaving its layout and comments as they are."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import tomlkit

from crawler.manifests.entries import Move, Moves, NightlyIndex, entry_of
from crawler.manifests.rewriting import moved_index, moving, with_day
from crawler.model.names import normalize_name

_DROPPED = "torch-nightlies-drops-this"


def dependency_lists(project: Mapping[str, Any], *, is_root: bool) -> Iterator[tuple[str, Any]]:
    """Each array of requirements that uv reads, after its extra or group."""
    own, uv = project.get("project", {}), project.get("tool", {}).get("uv", {})
    yield "", own.get("dependencies", [])
    for key in ("constraint-dependencies", "override-dependencies") if is_root else ():
        yield "", uv.get(key, [])
    for name, lines in own.get("optional-dependencies", {}).items():
        yield f"extra {name}", lines
    for name, lines in project.get("dependency-groups", {}).items():
        yield f"group {name}", lines
    yield "group dev", uv.get("dev-dependencies", [])


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def moved_project(text: str, moves: Moves, index: NightlyIndex, *, is_root: bool) -> str:
    document = tomlkit.parse(text)
    uv = document.get("tool", {}).get("uv", {})
    _move_indexes(uv, moves, index)
    by_source = _move_sources(uv.get("sources", {}), moves)
    dropped = []
    for _, lines in dependency_lists(document, is_root=is_root):
        for number, line in enumerate(lines):
            if not (isinstance(line, str) and (entry := entry_of(line))):
                continue
            package = entry.limit.package
            move = moves.of(entry) or by_source.get(package)
            if move and not move.to:
                dropped.append(lines[number].as_string())
                lines[number] = f"{_DROPPED}-{len(dropped)}"
            elif move and move.to and (entry.url or entry.limit.version):
                start, end, new = moving(line, entry, move.to, move.url)
                _set(lines, number, line[:start] + new + line[end:])
            elif move and move.to and move.to.package != package:
                _set(lines, number, re.sub(r"[\w.-]+", move.to.package, line, count=1))
    text = tomlkit.dumps(document)
    for number, literal in enumerate(dropped, 1):
        text = _without(text, f'"{_DROPPED}-{number}"', literal)
    return with_day(text, moves.day)


def _move_indexes(uv: Any, moves: Moves, index: NightlyIndex) -> None:
    places: list[tuple[Any, str | int]] = [(table, "url") for table in uv.get("index", [])]
    places += [(uv, "index-url")] if "index-url" in uv else []
    extra = uv.get("extra-index-url", [])
    places += [(extra, number) for number in range(len(extra))]
    for container, key in places:
        _set(container, key, moved_index(container[key], moves, index))


def _move_sources(sources: Any, moves: Moves) -> dict[str, Move]:
    """Returns a move of each package that has URL sources, for the dependency itself."""
    moved: dict[str, Move] = {}
    for name in list(sources):
        package = normalize_name(name)
        for source in as_list(sources[name]):
            if "url" in source and (move := moves.of(entry_of(f"{name} @ {source['url']}"))):
                _set(source, "url", move.url or source["url"])
                if move.to or package not in moved:
                    moved[package] = move
        if package in moved and (to := moved[package].to) and to.package != package:
            sources[to.package] = sources.pop(name)
    return moved


def _set(container: Any, key: str | int, text: str) -> None:
    """Replace a string, keeping its kind of quotes."""
    if container[key] != text:
        is_literal = container[key].as_string().startswith("'") and "'" not in text
        container[key] = tomlkit.value(f"'{text}'" if is_literal else json.dumps(text))


def _without(text: str, placeholder: str, literal: str) -> str:
    """Comment the element out, unless it shares its line with others."""
    alone = re.search(rf"(?m)^[ \t]*({placeholder})[ \t]*,?[ \t]*(#.*)?$", text)
    if alone and "\n" not in literal:
        return f"{text[: alone.start(1)]}# {literal}{text[alone.end(1) :]}"
    return re.sub(rf"{placeholder}(\s*, ?)?", "", text)
