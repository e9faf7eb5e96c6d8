"""What an offline answer lacked."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from crawler.model.names import WheelPath
from crawler.model.selection import Selection


class Gaps:
    def __init__(self) -> None:
        self.pages: set[Selection] = set()  # The pages of these packages and variants.
        self.metadata: set[WheelPath] = set()
        self.commits: set[tuple[WheelPath, ...]] = set()  # Any one of these wheels would tell.

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def need_pages(self, packages: Iterable[str], variants: tuple[str, ...]) -> None:
        self.pages.update(Selection(packages=(name,), variants=variants) for name in packages)

    @contextmanager
    def ignoring(self) -> Iterator[None]:
        """Forget whatever is noted meanwhile."""
        before = {kind: set(noted) for kind, noted in vars(self).items()}
        yield
        vars(self).update(before)
