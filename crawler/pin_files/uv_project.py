"""A pyproject.toml that uv manages.

Mending gives each nightly URL sources, constrains what they pin, and names the environments that
can be locked. Each array that it writes keeps, in comments, what the user had there.
"""

from __future__ import annotations

import json
import re
import tomllib
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Array

from crawler.formats.mentions import find_mentions, index_variants
from crawler.formats.pins import accepts_python, applies
from crawler.model.errors import InputError
from crawler.model.names import normalize_name
from crawler.model.target import Target, marker_environment
from crawler.pin_files.entries import (
    SIGNATURE,
    Addition,
    Entry,
    Mending,
    PinOptions,
    both,
    entry_of,
)

_WAS = "# was: "
_SETTINGS = ("environments", "constraint-dependencies", "find-links")


class _Source(NamedTuple):
    marker: str
    group: str
    variant: str | None
    located: Entry | None  # If it gives a URL.


class UvProject:
    checks_hashes = False

    def __init__(self, text: str, nightlies: Collection[str]) -> None:
        self.includes: list[str] = []
        self.options = PinOptions()
        self._ending = "\r\n" if "\r\n" in text else "\n"
        try:
            self.text = self._without_ours(text.replace("\r\n", "\n")).replace("\n", self._ending)
            self._read(tomllib.loads(self.text))
        except (TOMLKitError, tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"it is not valid TOML: {error}") from None
        except (AttributeError, TypeError, KeyError):
            raise InputError("its dependencies or tool.uv are not laid out as uv expects") from None
        if (
            not any(entry.limit.day for entry in self.entries)
            and find_mentions(self.text, nightlies).pins
        ):
            raise InputError("its nightly pins are not among the dependencies that uv reads")

    def _read(self, project: dict[str, Any]) -> None:
        own, uv = project.get("project", {}), project.get("tool", {}).get("uv", {})
        indexes = {index.get("name"): index for index in uv.get("index", [])}
        general = [index["url"] for index in indexes.values() if not index.get("explicit")]
        general += [uv.get("index-url", ""), *uv.get("extra-index-url", [])]
        self.index_variants = index_variants("\n".join(general))
        self._requires_python: str = own.get("requires-python", "")
        self._environments: list[str] = uv.get("environments", [])
        self._sources = {
            normalize_name(name): [_source(name, one, indexes) for one in _as_list(sources)]
            for name, sources in uv.get("sources", {}).items()
        }
        lists = {
            "": [
                *own.get("dependencies", []),
                *uv.get("constraint-dependencies", []),
                *uv.get("override-dependencies", []),
            ],
            **{
                f"extra {name}": lines
                for name, lines in own.get("optional-dependencies", {}).items()
            },
            **{
                f"group {name}": lines
                for name, lines in project.get("dependency-groups", {}).items()
            },
        }
        lists["group dev"] = [*lists.get("group dev", []), *uv.get("dev-dependencies", [])]
        self._declared = [
            entry._replace(group=group)
            for group, lines in lists.items()
            for line in lines
            if isinstance(line, str) and (entry := entry_of(line))
        ]
        self.entries = [one for entry in self._declared for one in self._by_source(entry)]

    def _by_source(self, entry: Entry) -> list[Entry]:
        sources = self._sources.get(entry.limit.package, [])
        return [
            _with_source(entry, source) for source in sources if source.group in ("", entry.group)
        ] or [entry]

    def entries_for(self, target: Target, group: str) -> list[Entry] | None:
        environment = marker_environment(target.python, target.platform)
        is_allowed = any(applies(marker, environment) for marker in self._environments or [""])
        if not (is_allowed and accepts_python(target.python, self._requires_python)):
            return None
        own = (entry for entry in self._declared if entry.group in ("", group))
        return [
            next((one for one in self._by_source(entry) if applies(one.marker, environment)), entry)
            for entry in own
            if applies(entry.marker, environment)
        ]

    def mended(self, mending: Mending) -> str:
        if not (mending.additions or mending.find_links):
            return self.text
        document = tomlkit.parse(self.text.replace("\r\n", "\n"))
        uv = _table(_table(document, "tool", is_super=True), "uv")
        # uv reads a source only for a direct dependency. A constraint's URL holds for any.
        direct = {entry.limit.package for entry in self._declared if not entry.url}
        constraints = [
            f"{a.package} @ {a.url} ; {a.marker}"
            for a in mending.additions
            if a.package not in direct
        ]
        note = f"# {mending.options}"
        _replace(uv, "environments", map(json.dumps, mending.environments), note)
        for key, added in (
            ("constraint-dependencies", constraints),
            ("find-links", mending.find_links),
        ):
            if added:
                _replace(uv, key, map(json.dumps, dict.fromkeys((*uv.get(key, []), *added))), note)
        sources = _table(uv, "sources")
        spelled = {normalize_name(name): name for name in sources}
        for package in dict.fromkeys(a.package for a in mending.additions if a.package in direct):
            own = (
                _inline(addition) for addition in mending.additions if addition.package == package
            )
            _replace(sources, spelled.get(package, package), own, note)
        return tomlkit.dumps(document).replace("\n", self._ending)

    def _without_ours(self, text: str) -> str:
        if f"# {SIGNATURE}" not in text:
            return text
        document = tomlkit.parse(text)
        uv = document.get("tool", {}).get("uv", {})
        for table, keys in ((uv.get("sources", {}), list(uv.get("sources", {}))), (uv, _SETTINGS)):
            for key in keys:
                value = table.get(key)
                lines = (
                    [line.strip() for line in value.as_string().splitlines()]
                    if isinstance(value, Array)
                    else []
                )
                if note := next(
                    (line for line in lines if line.startswith(f"# {SIGNATURE}")), None
                ):
                    self.options = PinOptions.parse(note)
                    _restore(table, key, value.as_string())
        return tomlkit.dumps(document)


def _as_list(sources: Any) -> list[Any]:
    return sources if isinstance(sources, list) else [sources]


def _source(name: str, source: Mapping[str, str], indexes: Mapping[str, Any]) -> _Source:
    group = next((f"{key} {source[key]}" for key in ("extra", "group") if key in source), "")
    variants = (
        index_variants(indexes.get(source["index"], {}).get("url", "")) if "index" in source else []
    )
    located = entry_of(f"{name} @ {source['url']}") if "url" in source else None
    return _Source(source.get("marker", ""), group, next(iter(variants), None), located)


def _with_source(entry: Entry, source: _Source) -> Entry:
    marker = both(entry.marker, source.marker)
    if source.located:
        return source.located._replace(marker=marker, group=entry.group)
    return entry._replace(marker=marker, variant=entry.variant or source.variant)


def _inline(addition: Addition) -> str:
    key, _, name = addition.group.partition(" ")
    fields = {"url": addition.url, "marker": addition.marker, **({key: name} if key else {})}
    return f"{{ {', '.join(f'{field} = {json.dumps(value)}' for field, value in fields.items())} }}"


def _table(parent: Any, key: str, *, is_super: bool = False) -> Any:
    if key not in parent:
        parent[key] = tomlkit.table(is_super)
    return parent[key]


def _replace(table: Any, key: str, values: Iterable[str], note: str) -> None:
    had = table.get(key)
    was = "" if had is None else _one_value(had)
    lines = [note, *(_WAS + line for line in was.splitlines()), *(f"{value}," for value in values)]
    table[key] = tomlkit.array("[\n" + "".join(f"    {line}\n" for line in lines) + "]")


def _one_value(item: Any) -> str:
    """A source can also be written as a table of its own, which has no text as a value."""
    if isinstance(item, Array | tomlkit.items.InlineTable):
        return item.as_string()
    inline = tomlkit.array()
    inline.extend(_as_list(item.unwrap()))
    return inline.as_string()


def _restore(table: Any, key: str, ours: str) -> None:
    if was := re.findall(rf"^ *{_WAS}(.*)$", ours, re.M):
        table[key] = tomlkit.value("\n".join(was))
    else:
        del table[key]
