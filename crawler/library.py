"""The public `Catalog`: offline lookups for programs.

The resolver is imported where it is used, as a lookup must work without `packaging`.
"""

from __future__ import annotations

import datetime as dt
import os

from crawler.lookup.wheels import is_covered, look_up
from crawler.model.builds import Nightly
from crawler.model.errors import InputError
from crawler.model.selection import Selection
from crawler.model.selectors import (
    DateLike,
    Several,
    last_days,
    parse_release,
    parse_selection,
    parse_span,
)
from crawler.model.sets import Diff, WheelSet
from crawler.model.settings import Settings, catalog_path
from crawler.model.target import one_target
from crawler.model.wheel import Wheel
from crawler.request import interpret, resolve_compared, resolve_date
from crawler.request.arguments import RawArguments, is_latest, parse_request


class Catalog:
    """Offline lookups. Values are spelled as on the command line, or are dates and lists.

    Each call opens the file afresh and only reads it, so there is nothing to close, and a
    catalog can be shared between threads or used during a crawl.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        """Name the catalog's file. With no path, it is the one that the commands use."""
        self.path = catalog_path(path)

    def query(
        self,
        *,
        date: DateLike | None = None,
        start: DateLike | None = None,
        end: DateLike | None = None,
        last: int | None = None,
        latest: bool = False,
        package: Several = None,
        variant: Several = None,
        python: Several = None,
        platform: Several = None,
        state: Several = None,
        channel: str | None = None,
    ) -> list[Wheel]:
        """Return the matching wheels, oldest first.

        If there are none, `covers` says what that proves.
        """
        raw = RawArguments(
            latest=latest and date is None,
            date=date,
            start=start,
            end=end,
            last=last,
            package=package,
            variant=variant,
            python=python,
            platform=platform,
            state=state,
            channel=channel,
        )
        request = interpret(Settings(self.path), raw)
        with look_up(Settings(self.path), request.selection, latest=request.latest) as found:
            return list(found.wheels)

    def covers(
        self,
        date: DateLike,
        *,
        package: Several = None,
        variant: Several = None,
        python: Several = None,
        platform: Several = None,
    ) -> bool:
        """Tell whether a listing or a probe has looked for these wheels on that day."""
        selection = _selection(package, variant, python, platform)
        return is_covered(Settings(self.path), selection.on(self._day(date, selection)))

    def resolve(
        self,
        date: DateLike,
        *,
        variant: str,
        packages: Several = None,
        python: str | None = None,
        platform: str | None = None,
        strict: bool = False,
    ) -> WheelSet:
        """Return one day's set.

        Raises NotFoundError if there is none, and CannotTellError if the catalog cannot judge.
        """
        from crawler.resolver.days import resolve_build
        from crawler.resolver.resolution import wheel_set
        from crawler.resolver.unresolvable import require

        selection = _for_one_target(packages, variant, python, platform)
        [found] = resolve_build(
            Settings(self.path), selection, Nightly(self._day(date, selection)), strict=strict
        )
        return wheel_set(require(found))

    def resolve_release(
        self,
        version: str,
        *,
        variant: str,
        packages: Several = None,
        python: str | None = None,
        platform: str | None = None,
        strict: bool = False,
        channel: str | None = None,
    ) -> WheelSet:
        """Return the set of a release such as `2.9.1`, a candidate such as `2.10.0rc`, or `latest`.

        Raises as `resolve` does.
        """
        from crawler.resolver.releases import resolve_release
        from crawler.resolver.resolution import wheel_set
        from crawler.resolver.unresolvable import require

        if not (is_latest(version) or parse_release(version)):
            raise InputError(f"{version!r} is not a release, such as 2.9.1, 2.10.0rc or latest")
        settings = Settings(self.path)
        raw = RawArguments(
            what=[version],
            package=packages,
            variant=variant,
            python=python,
            platform=platform,
            channel=channel or ("stable" if is_latest(version) else None),
        )
        selection = parse_request(settings, raw).selection
        if selection.channel == "nightly":
            raise InputError("a release's channel is stable or test")
        one_target(selection)
        [found] = resolve_release(settings, selection, strict=strict).outcomes
        return wheel_set(require(found))

    def resolve_latest(
        self,
        *,
        variant: str,
        packages: Several = None,
        python: str | None = None,
        platform: str | None = None,
        strict: bool = False,
    ) -> WheelSet:
        """Return the set of the newest day that has one. Raises as `resolve` does."""
        from crawler.resolver.days import resolve_latest
        from crawler.resolver.resolution import wheel_set

        selection = _for_one_target(packages, variant, python, platform)
        [found] = resolve_latest(Settings(self.path), selection, strict=strict).sets
        return wheel_set(found)

    def resolve_range(
        self,
        start: DateLike,
        end: DateLike,
        *,
        variant: str,
        packages: Several = None,
        python: str | None = None,
        platform: str | None = None,
        strict: bool = False,
    ) -> list[WheelSet]:
        """Return the sets from `start` to `end` inclusive, oldest first.

        Days with none, or that the catalog cannot judge, are left out. An empty list is a known
        no: rather than return one in doubt, it raises CannotTellError.
        """
        from crawler.resolver.days import no_day_error, range_notes, resolve_days
        from crawler.resolver.resolution import wheel_set
        from crawler.resolver.unresolvable import in_doubt, resolved

        selection = _for_one_target(packages, variant, python, platform)
        days = selection.between(
            *parse_span(self._day(start, selection), self._day(end, selection))
        )
        outcomes = resolve_days(Settings(self.path), days, strict=strict)
        if not resolved(outcomes) and any(in_doubt(outcomes)):
            raise no_day_error(outcomes, "\n".join(range_notes(outcomes)))
        return list(map(wheel_set, resolved(outcomes)))

    def resolve_last(
        self,
        days: int,
        *,
        variant: str,
        packages: Several = None,
        python: str | None = None,
        platform: str | None = None,
        strict: bool = False,
    ) -> list[WheelSet]:
        """Return the sets of that many days before today."""
        return self.resolve_range(
            *last_days(days),
            variant=variant,
            packages=packages,
            python=python,
            platform=platform,
            strict=strict,
        )

    def diff(
        self,
        before: DateLike,
        after: DateLike,
        *,
        variant: str,
        packages: Several = None,
        python: str | None = None,
        platform: str | None = None,
    ) -> Diff:
        """Compare two days or releases. Raises as `resolve` does if either has no build."""
        from crawler.resolver.diff import diff, unread_error

        selection = _for_one_target(packages, variant, python, platform)
        settings = Settings(self.path)
        old, new = (resolve_compared(settings, side, selection) for side in (before, after))
        found = diff(settings, selection, old, new)
        if found.unread:
            raise unread_error(found.unread)
        return found

    def _day(self, value: DateLike, selection: Selection) -> dt.date:
        return resolve_date(Settings(self.path), value, selection)


def _selection(package: Several, variant: Several, python: Several, platform: Several) -> Selection:
    return parse_selection(package=package, variant=variant, python=python, platform=platform)


def _for_one_target(
    packages: Several, variant: str, python: str | None, platform: str | None
) -> Selection:
    selection = _selection(packages, variant, python, platform)
    return one_target(selection).selection(*selection.packages)
