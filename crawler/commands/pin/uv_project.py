"""Edit a pyproject.toml that uv manages, alone or in a workspace."""

from __future__ import annotations

import fnmatch
import glob
import os
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit
from tomlkit.exceptions import TOMLKitError

from crawler.commands.pin.pin_file import Moves, PinOptions, TargetUrls
from crawler.commands.pin.rewrite_pins import as_list, check_moved, dependency_lists, moved_project
from crawler.commands.pin.uv_arrays import (
    heading_of,
    restore_extended,
    restore_replaced,
    write_array,
)
from crawler.commands.pin.uv_settings import Source, settings_for, sources_for
from crawler.manifests.markers import all_of, ends_with_targets
from crawler.manifests.mentions import find_mentions, index_variants
from crawler.manifests.pin_block import SIGNATURE, NightlyIndex, is_added_url, is_library_page
from crawler.manifests.requirements import ParsedRequirement, parse_requirement
from crawler.model.errors import InputError
from crawler.model.metadata import accepts_python, applies
from crawler.model.names import normalize_name
from crawler.model.target import Target, marker_environment
from crawler.model.text import redact


class _Members(NamedTuple):
    included: list[str]
    excluded: list[str]


class UvProject:
    """The `PinFile` for a pyproject.toml."""

    checks_hashes = False

    def __init__(self, text: str, index: NightlyIndex) -> None:
        self._index = index
        self.options = PinOptions()
        self.workspace: Sequence[UvProject] = (self,)  # The root first. `FileGraph` sets it.
        self._user_lines: dict[
            tuple[str, ...], list[str]
        ] = {}  # Among ours, by the path below tool.uv.
        self._ending = "\r\n" if "\r\n" in text else "\n"
        with _reading():
            self.text = self._without_ours(text.replace("\r\n", "\n")).replace("\n", self._ending)
            self._read(tomllib.loads(self.text))
        is_pinned = any(req.day for req in self._own_requirements())
        if not is_pinned and find_mentions(self.text, index.packages).pins:
            raise InputError("its nightly pins are not among the dependencies that uv reads")

    def _read(self, project: dict[str, Any]) -> None:
        own, uv = project.get("project", {}), project.get("tool", {}).get("uv", {})
        indexes = uv.get("index", [])
        self._indexes = {one["name"]: one["url"].strip() for one in indexes if "name" in one}
        general = [index["url"] for index in indexes if not index.get("explicit")]
        general += [uv.get("index-url", ""), *uv.get("extra-index-url", [])]
        self.index_variants = index_variants("\n".join(general))
        self.is_project = bool(own)
        self._requires_python: str = own.get("requires-python", "").strip()
        self.environments = [marker.strip() for marker in as_list(uv.get("environments", []))]
        self._sources = {
            normalize_name(name): [Source.of(name, one) for one in as_list(sources)]
            for name, sources in uv.get("sources", {}).items()
        }
        self._members = None
        if (workspace := uv.get("workspace")) is not None:
            patterns = (workspace.get(key, []) for key in ("members", "exclude"))
            self._members = _Members(*(list(map(os.path.normpath, one)) for one in patterns))
        self._declared = {
            is_root: [
                req._replace(group=group)
                for group, lines in dependency_lists(project, is_root=is_root)
                for line in lines
                if isinstance(line, str) and (req := parse_requirement(line))
            ]
            for is_root in (True, False)
        }

    def _own_requirements(self) -> Iterator[ParsedRequirement]:
        yield from self._declared[True]
        yield from (s.by_url for own in self._sources.values() for s in own if s.by_url)

    def members(self, folder: Path) -> list[Path] | None:
        """List each member's pyproject.toml, or return None if this is no workspace's root."""
        if self._members is None:
            return None
        included, excluded = self._members
        names = (n for one in included for n in glob.glob(one, root_dir=folder, recursive=True))
        kept = (n for n in names if not any(fnmatch.fnmatch(n, one) for one in excluded))
        return sorted(filter(Path.is_file, (folder / name / "pyproject.toml" for name in kept)))

    @property
    def is_root(self) -> bool:
        return self.workspace[0] is self

    @property
    def declared(self) -> list[ParsedRequirement]:
        """Its requirements as they are written. uv reads constraints only from the root."""
        return self._declared[self.is_root]

    def sources_of(self, req: ParsedRequirement) -> list[Source]:
        """Return the sources of a requirement. A member that gives it none has the root's."""
        package = req.name
        sources = self._sources.get(package, self.workspace[0]._sources.get(package, []))
        return [source for source in sources if source.group in ("", req.group)]

    @property
    def requirements(self) -> list[ParsedRequirement]:
        return [one for req in self.declared for one in self.by_source(req)]

    def by_source(self, req: ParsedRequirement) -> list[ParsedRequirement]:
        """Return the requirement as each of its sources qualifies it."""
        return [self._with_source(req, source) for source in self.sources_of(req)] or [req]

    def _with_source(self, req: ParsedRequirement, source: Source) -> ParsedRequirement:
        marker = all_of(req.marker, source.marker)
        if source.by_url:
            return source.by_url._replace(marker=marker, group=req.group)
        url = {**self.workspace[0]._indexes, **self._indexes}.get(source.fields.get("index"), "")
        variant = req.variant or next(iter(index_variants(url)), None)
        return req._replace(marker=marker, variant=variant)

    def requirements_for(self, target: Target, group: str) -> list[ParsedRequirement] | None:
        environment = marker_environment(target.python, target.platform)
        allowed = self.workspace[0].environments or [""]
        is_allowed = any(applies(marker, environment) for marker in allowed)
        if not (is_allowed and accepts_python(target.python, self._requires_python)):
            return None
        own = (req for req in self.declared if req.group in ("", group))
        return [
            next((one for one in self.by_source(req) if applies(one.marker, environment)), req)
            for req in own
            if applies(req.marker, environment)
        ]

    def moved(self, moves: Moves) -> UvProject:
        text = self.text.replace("\r\n", "\n")
        text = moved_project(text, moves, self._index, is_root=self.is_root)
        project = UvProject(text.replace("\n", self._ending), self._index)
        # A dependency without a version goes where its source goes, which is checked instead.
        before, after = (
            [req for req in one._own_requirements() if req.url or req.day]
            for one in (self, project)
        )
        kept = [e for e in before if not ((move := moves.of(e)) and e.url and not move.to)]
        check_moved(kept, [e for e in after if e in kept or e not in before], moves)
        project.options, project._user_lines = self.options, self._user_lines
        return project

    def mended(self, sets: Sequence[TargetUrls], options: PinOptions) -> str:
        document = tomlkit.parse(self.text.replace("\r\n", "\n"))
        own = document.unwrap().get("tool", {}).get("uv", {})
        arrays: dict[tuple[str, ...], list[str]] = {
            (key,): lines for key, lines in settings_for(self, sets, own).items()
        }
        spelled = {normalize_name(name): name for name in own.get("sources", {})}
        for package, lines in sources_for(self, sets).items():
            arrays["sources", spelled.get(package, package)] = lines
        for path, typed in self._user_lines.items():
            arrays[path] = [*arrays.get(path, ()), *(typed if path in arrays else ())]
            if not arrays[path]:
                raise InputError(
                    f"what pin wrote in tool.uv.{'.'.join(path)} is no longer needed, but"
                    f" {redact(typed[0])[:80]!r} was typed there. Move or delete that line"
                )
        if not arrays:
            return self.text
        uv = _table(_table(document, "tool", is_super=True), "uv")
        for (*parent, key), lines in arrays.items():
            write_array(_table(uv, *parent) if parent else uv, key, f"# {options}", lines)
        text = tomlkit.dumps(document).replace("\n", self._ending)
        self._check_read_back(text)
        return text

    def _check_read_back(self, text: str) -> None:
        again = UvProject(text, self._index)
        said = [(one._declared, one._sources, one.environments) for one in (self, again)]
        if said[0] != said[1] or again._user_lines != self._user_lines:
            raise InputError("the URLs that it needs would not be read back as they were written")

    def _without_ours(self, text: str) -> str:
        """Return the text without what `pin` wrote, noting its options and lines typed there."""
        if f"# {SIGNATURE}" not in text:
            return text
        document = tomlkit.parse(text)
        uv = document.get("tool", {}).get("uv", {})
        sources = uv.get("sources", {})
        replaced: list[tuple[Any, tuple[str, ...], Callable[[Any], bool]]]
        replaced = [(sources, ("sources", k), partial(self._is_our_source, k)) for k in sources]
        replaced.append((uv, ("environments",), ends_with_targets))
        for table, path, is_ours in replaced:
            if heading := heading_of(table.get(path[-1])):
                self.options = PinOptions.parse(heading)
                if typed := restore_replaced(table, path[-1], is_ours):
                    self._user_lines[path] = typed
        for key, is_ours in (
            ("constraint-dependencies", partial(is_added_url, index=self._index)),
            ("find-links", is_library_page),
        ):
            if heading := heading_of(uv.get(key)):
                self.options = PinOptions.parse(heading)
                restore_extended(uv, key, is_ours)
        return tomlkit.dumps(document)

    def _is_our_source(self, name: str, source: Mapping[str, str]) -> bool:
        line = f"{normalize_name(name)} @ {source.get('url')} ; {source.get('marker')}"
        return is_added_url(line, self._index)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (TOMLKitError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"it is not valid TOML: {error}") from None
    except (AttributeError, TypeError, KeyError):
        raise InputError("its dependencies or tool.uv are not laid out as uv expects") from None


def _table(parent: Any, key: str, *, is_super: bool = False) -> Any:
    if key not in parent:
        parent[key] = tomlkit.table(is_super)
    return parent[key]
