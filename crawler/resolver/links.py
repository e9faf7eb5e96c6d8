"""The URLs of several targets' sets, each once, with the targets that take it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from crawler.manifests.markers import marker_for
from crawler.model.errors import CannotTellError
from crawler.model.target import Target
from crawler.model.wheel import Record
from crawler.resolver.outcomes import Resolution


class MarkedLink(NamedTuple):
    package: str
    url: str
    targets: list[Target]

    @property
    def marker(self) -> str:
        return marker_for(self.targets)


def url_of(record: Record, with_hash: bool) -> str:
    if with_hash and not record.sha256:
        raise CannotTellError(
            f"The hash of {record.wheel.filename} is not known; --online gets it."
        )
    return f"{record.wheel.url}#sha256={record.sha256}" if with_hash else record.wheel.url


def links_of(sets: Iterable[Resolution], with_hashes: bool) -> list[MarkedLink]:
    """By package, in the order of the sets."""
    targets: dict[str, dict[str, list[Target]]] = defaultdict(lambda: defaultdict(list))
    for found in sets:
        for record in found.records:
            targets[record.wheel.package][url_of(record, with_hashes)].append(found.target)
    return [MarkedLink(name, url, own) for name in targets for url, own in targets[name].items()]


def find_links_of(sets: Iterable[Resolution]) -> list[str]:
    return list(dict.fromkeys(page for found in sets for page in found.find_links))
