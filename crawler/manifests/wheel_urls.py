"""Find wheel URLs in whatever people have kept: lists, lock files, logs, spreadsheets."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from urllib.parse import unquote

from crawler.manifests.user_text import clean_pasted
from crawler.model.days import ONE_DAY, utc_today
from crawler.model.names import MAX_PATH_LENGTH, WheelPath, local_version, parse_wheel_path
from crawler.model.packages import CORE_PACKAGES, SOURCE, built_by, other_maker
from crawler.model.urls import UPSTREAM_PATH, LinkScope, path_in_any_channel
from crawler.model.variants import plain_variant

OTHER_INDEX = "on another index"
INVALID = "not a valid wheel name"
FUTURE = "dated in the future"
NO_URL = "a file name with no URL"
RELEASE = "of the stable or test channel"

# Printable ASCII, less whatever quotes, separates or brackets a URL in some format.
_WORD = re.compile(r"""[^\x00-\x20\x7f-\U0010ffff"'`<>,;|\\()\[\]{}]+""")
_LONGEST_WORD = 10 * MAX_PATH_LENGTH


@dataclass
class WheelUrls:
    wheels: list[WheelPath] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)  # By reason.


def parse_wheel_urls(text: str, scope: LinkScope) -> WheelUrls:
    """Find the index's wheels in a text, and count why any others were skipped."""
    text = clean_pasted(text)
    found: dict[WheelPath, None] = {}
    skipped: dict[str, str] = {}
    tomorrow = utc_today() + ONE_DAY
    for word in _wheel_words(text):
        path = _path_below_index(word, scope)
        wheel = parse_wheel_path(unquote(path)) if path is not None else None
        named = wheel or parse_wheel_path(unquote(word.rpartition("/")[2]))
        # The index has a few undated builds from source.
        if named and (maker := other_maker(named.package, named.version)) and maker != SOURCE:
            skipped[named.filename] = built_by(maker)
        elif wheel and (wheel.date or tomorrow) > tomorrow:  # It would be "the latest" for ever.
            skipped[str(wheel)] = FUTURE
        elif wheel:
            found[wheel] = None
        else:
            reason = INVALID if path is not None else OTHER_INDEX if "://" in word else NO_URL
            if reason == OTHER_INDEX and _is_of_release_channel(word, scope):
                reason = RELEASE
            skipped[unquote(word.rpartition("/")[2])] = reason
    # Logs and pages name a file both with and without its URL.
    taken = {str(wheel._replace(folder="")) for wheel in found}
    reasons = (why for name, why in skipped.items() if why != NO_URL or name not in taken)
    return WheelUrls(list(found), Counter(reasons))


def _wheel_words(text: str) -> Iterator[str]:
    """Yield each word that names a wheel, with its index in front where a lock gives that.

    poetry.lock gives bare file names, and the index apart: for each package, or before 1.2 with all
    the files at the end.
    """
    packages, _, old_files = text.partition("[metadata.files]")
    sections = [(section, _poetry_source(section)) for section in packages.split("[[package]]")]
    nightly = next((source for _, source in sections if UPSTREAM_PATH in f"{source}/"), "")
    for section, source in (*sections, (old_files, _split_source(nightly)[0])):
        for match in _WORD.finditer(section):
            if len(match[0]) > _LONGEST_WORD or ".whl" not in match[0]:
                continue
            word = match[0][: match[0].index(".whl") + len(".whl")]
            yield _in_source(word, source) if source and "/" not in word else word


def _poetry_source(section: str) -> str:
    source = section.partition("[package.source]")[2]
    match = re.search(r"""\burl\s{0,9}=\s{0,9}["']+([^\s"']+)""", source)
    return match[1].rstrip("/") if match and ".whl" not in match[1] else ""


def _split_source(source: str) -> tuple[str, str]:
    root, _, last = source.rpartition("/")
    return (root, last) if plain_variant(last) else (source, "")


def _in_source(filename: str, source: str) -> str:
    """Return the file's URL if its folder is certain: a variant also lists top-level files."""
    wheel = parse_wheel_path(unquote(filename))
    if not wheel or not wheel.date:
        return filename
    root, variant = _split_source(source)
    local = local_version(wheel.version)
    if variant and (local or wheel.package in CORE_PACKAGES):
        return f"{source}/{filename}"
    return f"{root}/{local}/{filename}" if plain_variant(local) else filename


def _path_below_index(word: str, scope: LinkScope) -> str | None:
    """Return a wheel's path below its index, which may be someone else's mirror."""
    on_host = re.search(rf"(?:https?://|^[\w-]+\.[a-z][\w.:-]*(?=/)|^(?={UPSTREAM_PATH})).*", word)
    url = on_host[0] if on_host else ""
    _, upstream, path = url.partition(UPSTREAM_PATH)
    if upstream:
        return unquote(path)
    if url and (below := scope.path_below(url)) is not None:
        return below
    parent, _, name = word.rpartition("/")
    _, _, folder = parent.rpartition("/")
    wheel = parse_wheel_path(unquote(unquote(name)))
    if not wheel or not wheel.date:
        return None
    # A nightly's folder is plain from the one above it, or else from its local version.
    local = local_version(wheel.version)
    if plain_variant(folder) or plain_variant(local) == local:
        return f"{folder if plain_variant(folder) else local}/{wheel.filename}"
    return wheel.filename if url and folder == "nightly" else None


def _is_of_release_channel(word: str, scope: LinkScope) -> bool:
    url = re.search(r"https?://.*", word)
    return bool(url and path_in_any_channel(url[0], *scope.roots))


def describe_skipped(reasons: Counter[str]) -> str:
    parts = ", ".join(f"{number:,} {reason}" for reason, number in sorted(reasons.items()))
    return f" (skipped: {parts})" if parts else ""
