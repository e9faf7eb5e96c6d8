"""Which pages should be there, so that a refusal of one is a fault and not an absence."""

from collections.abc import Collection, Iterable, Mapping

from crawler.catalog.pages import PagePath, PageRecord, paths_that_list_wheels
from crawler.crawl.session import Run
from crawler.model.packages import CORE_PACKAGES
from crawler.model.variants import plain_variant


class ExpectedPages:
    """`pages` may go on growing as the run reads more."""

    def __init__(
        self, run: Run, pages: Mapping[str, PageRecord], wanted_variants: Collection[str]
    ) -> None:
        self._pages = pages
        self._wanted_variants = wanted_variants
        self._had_wheels = paths_that_list_wheels(run.reader) if run.is_own_index else set()
        self._known_variants = run.reader.variants_with_wheels()

    def among(self, paths: Iterable[str], entry: str) -> list[str]:
        """`entry` is the page that the run began with."""
        return [path for path in paths if self._must_answer(path, entry)]

    def _must_answer(self, path: str, entry: str) -> bool:
        folder, name = PagePath.parse(path)
        before = self._pages.get(path)
        if folder:
            top = self._pages.get(f"{name}/")
            has_wheels = path in self._had_wheels or (top is not None and folder in top.names)
            return has_wheels and folder in self._wanted_variants
        if name in self._wanted_variants:
            return before is not None and before.kind == "folder"
        if name in self._pages[entry].names:
            return path in self._had_wheels or name in CORE_PACKAGES
        return path in self._had_wheels and name == "torch"

    def is_of_new_variant(self, path: str) -> bool:
        """Upstream has put up a variant's page a week before it led anywhere."""
        folder, name = PagePath.parse(path)
        variant = folder or name
        is_new = self._pages[path].kind == "absent" if path in self._pages else True
        is_empty = not folder or variant not in self._known_variants
        return is_new and is_empty and bool(plain_variant(variant))
