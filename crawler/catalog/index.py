"""Choose the index to use: the catalog's own, or the one that the user asks for."""

from __future__ import annotations

import os

from crawler.catalog.reader import Reader
from crawler.model.errors import InputError
from crawler.model.settings import Settings
from crawler.model.urls import UPSTREAM_INDEX, IndexAddress, parse_index_url


def index_of(reader: Reader, settings: Settings) -> IndexAddress:
    """Return the catalog's own index. If it has none, the one asked for, or else PyTorch's.

    Asking for the catalog's own adds credentials or a variant. Only a switch replaces it.
    """
    own, asked = reader.index_url(), asked_index(settings)
    if asked and own != asked.root and (not own or settings.switch_index):
        return asked
    # A catalog that has only ever read a flat page may have no root page to go to.
    flat_page = "" if reader.root_links() else reader.setting("flat_page") or ""
    if not asked or asked.root != own:
        asked = parse_index_url((own or UPSTREAM_INDEX) + flat_page)
    return asked._replace(files_root=reader.setting("files_url"))


def index_to_contact(reader: Reader, settings: Settings) -> IndexAddress:
    """Return `index_of`, but raise if the user asked for another index."""
    index, asked = index_of(reader, settings), asked_index(settings)
    if asked and asked.root != index.root:
        raise InputError(
            f"This catalog belongs to {index.root}, not {asked.root}. A partial mirror would mark"
            " real history gone: use another --db, or `crawl --switch-index` if the index has"
            " moved."
        )
    return index


def asked_index(settings: Settings) -> IndexAddress | None:
    given = settings.index_url
    if given is None:
        given = os.environ.get("CRAWLER_INDEX_URL") or None
    return None if given is None else parse_index_url(given)
