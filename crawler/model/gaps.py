"""What an offline answer lacked."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from crawler.model.absence import Absence
from crawler.model.days import utc_today
from crawler.model.names import Channel, WheelPath
from crawler.model.selection import Selection


class Gaps:
    """What the catalog lacked for an answer, by kind, for `--online` to fetch."""

    def __init__(self, *, were_tried: bool = False) -> None:
        self.were_tried = were_tried  # Whatever is still lacking could not be fetched.
        self.pages: set[Selection] = set()  # The pages of these packages and variants.
        self.release_pages: set[Selection] = set()  # Likewise, in the stable or test channel.
        self.unchecked: set[WheelPath] = set()
        self.names: set[WheelPath] = set()  # Any of these that exists would be a start.
        self.pins: set[Selection] = set()  # Each is one exact version, to be asked for by name.
        self.days: set[Selection] = set()  # To be searched.
        self.metadata: set[WheelPath] = set()
        self.folders: set[str] = set()  # Variants' pages, such as `cpu` or `stable/cpu`.
        self.hashes: set[WheelPath] = set()
        self.architectures: set[WheelPath] = set()
        self.commits: set[tuple[WheelPath, ...]] = set()  # Any one of these wheels would tell.

    def __bool__(self) -> bool:
        return any(self._by_kind().values())

    def need_pages(self, packages: Iterable[str], variants: tuple[str, ...]) -> None:
        self.pages.update(Selection(packages=(name,), variants=variants) for name in packages)

    def need_release_pages(
        self, channel: Channel, packages: Iterable[str], variants: Iterable[str] = ()
    ) -> None:
        """Ask for the pages that list these packages in a channel: of these variants, or of all."""
        wanted = Selection(variants=tuple(variants), channel=channel)
        self.release_pages.update(map(wanted.of, packages))

    def need_days(self, doubt: Absence) -> None:
        """Ask for the uncovered days of a doubt to be probed.

        Today's too, since a wheel can be there before its page lists it.
        """
        selection, today = doubt.selection, utc_today()
        days = [day for day in doubt.uncovered if day <= today]
        if selection.pin and days:
            self.pins.add(selection)
        elif doubt.remedy and doubt.remedy.action in ("probe", "crawl", "wait", "stale"):
            self.days.update(selection.on(day)._replace(constraints=()) for day in days)

    @contextmanager
    def ignoring(self) -> Iterator[None]:
        """Forget whatever is noted meanwhile."""
        before = {kind: set(noted) for kind, noted in self._by_kind().items()}
        yield
        vars(self).update(before)

    def _by_kind(self) -> dict[str, set[object]]:
        return {kind: noted for kind, noted in vars(self).items() if isinstance(noted, set)}
