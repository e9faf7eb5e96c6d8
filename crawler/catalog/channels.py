"""Store and look up what the catalog holds of the stable and test channels."""

from __future__ import annotations

from collections.abc import Sequence

from crawler.catalog.listings import Listing, forget_pages, store_listings
from crawler.catalog.reader import Reader
from crawler.catalog.writer import Writer
from crawler.model.names import RELEASE_CHANNELS, Channel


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


async def store_release_listings(writer: Writer, listings: Sequence[Listing]) -> None:
    """Store whole pages of a release channel, in the caller's transaction."""
    await store_listings(writer, listings)
    for page in (listing.page for listing in listings if listing.page.kind == "package"):
        # No crawl probes a release, so one that was gone is back as soon as it is listed anew.
        await writer.db.execute(
            """UPDATE files SET answered = NULL, due = 0 WHERE due AND id IN (
                SELECT file_id FROM listings WHERE page_id = (SELECT id FROM pages WHERE path = ?)
            )""",
            (page.path,),
        )
        # The package's own page speaks for its variants' pages, which are not read again.
        pattern = f"{page.place.folder}/*/{page.place.name}/"
        stale = await writer.rows("SELECT path FROM pages WHERE path GLOB ?", (pattern,))
        await forget_pages(writer, [path for (path,) in stale])
