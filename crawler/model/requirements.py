"""A requirement: a package, and the versions of it that will do.

A plain lookup imports this module, so `packaging` is imported only to compare versions.
"""

import datetime as dt
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from crawler.model.names import build_date, exact_version
from crawler.model.packages import other_maker

if TYPE_CHECKING:
    from packaging.specifiers import SpecifierSet


class Requirement(NamedTuple):
    """A requirement whose marker, if it had one, is known to hold."""

    name: str  # Normalized.
    specifier: str = ""  # Such as `==2.29.7`; empty for any version.
    extras: tuple[str, ...] = ()

    def __str__(self) -> str:
        return self.name + self.constraint

    @property
    def constraint(self) -> str:
        """All that follows the name, such as `[cublas]==13.0`."""
        return (f"[{','.join(self.extras)}]" if self.extras else "") + self.specifier

    @property
    def version(self) -> str | None:
        """The version that it pins with `==`, if it does."""
        return exact_version(self.specifier)

    @property
    def day(self) -> dt.date | None:
        """The build date of the PyTorch nightly that it pins, if it pins one."""
        version = self.version or ""
        return None if other_maker(self.name, version) else build_date(self.name, version)

    def accepts(self, version: str) -> bool:
        return satisfies(version, self.specifier)


@lru_cache(maxsize=2**16)
def satisfies(version: str, specifier: str) -> bool:
    """Test a version against a specifier. Pre-releases count, and what is invalid never matches."""
    from packaging.version import Version

    try:
        return _specifier_set(specifier).contains(Version(version), prereleases=True)
    except ValueError:
        return False


@lru_cache(maxsize=8192)
def _specifier_set(specifier: str) -> "SpecifierSet":
    from packaging.specifiers import SpecifierSet

    return SpecifierSet(specifier)
