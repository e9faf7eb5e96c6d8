"""Store and look up what the catalog holds of the stable and test channels."""

from __future__ import annotations

import datetime as dt
from typing import TYPE_CHECKING, NamedTuple

from crawler.catalog.crawls import count_by_state
from crawler.catalog.pages import known_pages
from crawler.catalog.reader import Reader
from crawler.model.days import moment_of
from crawler.model.names import RELEASE_CHANNELS, Channel
from crawler.model.selection import Selection
from crawler.model.wheel import State

if TYPE_CHECKING:
    from crawler.catalog.writer import Writer


class ChannelSummary(NamedTuple):
    channel: Channel
    states: dict[State, int]
    newest_torch: str | None
    read_at: dt.datetime | None  # When a page that lists its wheels was last read.
    is_followed: bool


def channel_summaries(reader: Reader) -> list[ChannelSummary]:
    """Describe each release channel of which the catalog has any wheel."""
    summaries, followed = [], followed_channels(reader)
    for channel in RELEASE_CHANNELS:
        if not reader.value("SELECT 1 FROM folders WHERE channel = ?", (channel,)):
            continue
        pages = known_pages(reader, channel).values()
        read_at = max((page.read_at for page in pages if page.kind == "package"), default=0)
        versions = reader.release_versions(Selection(channel=channel))
        summaries.append(
            ChannelSummary(
                channel,
                count_by_state(reader, channel),
                versions[-1] if versions else None,
                moment_of(read_at) if read_at else None,
                channel in followed,
            )
        )
    return summaries


def followed_channels(reader: Reader) -> list[Channel]:
    """Return the channels that a crawl was once asked for, which plain crawls keep fresh."""
    return [channel for channel in RELEASE_CHANNELS if reader.setting(f"follows_{channel}")]


async def follow_channel(writer: Writer, channel: Channel) -> None:
    await writer.set(f"follows_{channel}", "yes")


def listed_counts(reader: Reader, channel: Channel) -> dict[str, int]:
    """Count the wheels on each of a channel's pages, by the page's path."""
    sql = """SELECT path, (SELECT count(*) FROM listings WHERE page_id = pages.id)
        FROM pages WHERE path GLOB ?"""
    return dict(reader.rows(sql, (f"{channel}/*",)))
